"""An MCP server on FastMCP or the official SDK, whose tools keep a list for each session in Redis."""

import asyncio
import json
import os
import random
import secrets
import sys

import pydantic
import redis.asyncio
import uvicorn

import mcpdiag

if sys.argv[1] == "fastmcp":
    from fastmcp import Context, FastMCP

    server = FastMCP("python")
    make_app = server.http_app
else:
    from mcp.server.fastmcp import Context, FastMCP

    server = FastMCP("python", json_response=sys.argv[1] == "sdk-json", log_level="WARNING")
    make_app = server.streamable_http_app


def connect(variable):
    return redis.asyncio.from_url("redis://" + os.environ[variable], decode_responses=True) if os.getenv(variable) else None


class Router:
    """A client that sends reads to the replica by itself."""

    def __getattr__(self, name):
        return getattr(primary if name in ("set", "delete") else replica, name)


primary, replica = connect("PRIMARY"), connect("REPLICA")
lock = mcpdiag.RedisLock(primary, **json.loads(os.environ["LOCK"])) if os.getenv("LOCK") else None
diag = mcpdiag.Observer(lock=lock, sse_comment=True)
options = {"session_prefix": "session:", "read_your_writes": bool(os.getenv("BUFFER"))}
if os.getenv("HIDE_PRIMARY"):
    store = diag.wrap(Router(), **options)
else:
    store = diag.wrap(primary, read_from=replica, **options)


def key_of(ctx):
    return "session:" + ctx.request_context.request.headers["mcp-session-id"]


async def replicate():
    """The test's replica lags until somebody waits for it."""
    if replica:
        await primary.pipeline(transaction=False).set("marker", "").execute_command("WAIT", 1, 0).execute()


async def add_item(ctx, meanwhile):
    items = json.loads(await store.get(key_of(ctx)) or '["private-value"]')
    await meanwhile()
    items.append(secrets.token_hex(4))
    try:
        await store.set(key_of(ctx), json.dumps(items), ex=3600)
        if items[-1] not in (await store.get(key_of(ctx)) or ""):
            raise RuntimeError("the item is gone")
    finally:
        await replicate()
    return str(len(items) - 1)


@server.tool()
async def add(ctx: Context) -> str:
    return await add_item(ctx, lambda: asyncio.sleep(0.002))


@server.tool()
async def hold(ctx: Context) -> str:
    async def wait_at_gate():
        await primary.rpush("entered", "")
        await primary.blpop(["gate"], 50)

    try:
        return await add_item(ctx, wait_at_gate)
    finally:
        await primary.rpush("left", "")


class Confirmation(pydantic.BaseModel):
    sure: bool


@server.tool()
async def ask(ctx: Context) -> str:
    await store.get(key_of(ctx))
    return (await ctx.elicit("Sure?", Confirmation)).action


@server.tool()
async def peek(ctx: Context, session: str) -> str:
    await store.get(key_of(ctx))
    await store.set("otp:user:734112", "private-value")
    return "found" if await store.get("session:" + session) else "missing"


@server.tool()
async def restore(ctx: Context) -> str:
    old = await store.get(key_of(ctx))
    await store.set(key_of(ctx), "[]")
    if replica:
        await replicate()
        await asyncio.sleep(0.5)  # the other writer's turn comes
    await primary.set(key_of(ctx), old)
    await replicate()
    return "restored" if await store.get(key_of(ctx)) == old else "hidden"


@server.tool()
async def chatter(ctx: Context) -> str:
    for i in range(200):
        await (restore(ctx) if i == 100 else store.exists(key_of(ctx)))
    return "done"


@server.tool()
async def shuffle(ctx: Context, seed: int) -> str:
    choices, key = random.Random(seed), key_of(ctx)
    for step in range(30):
        writer = store if replica else choices.choice([store, primary])
        action = choices.choice(["get", "get", "exists", "set", "set", "delete"])
        if action == "set":
            await writer.set(key, choices.choice([1, "two", b"three"]))
        elif action == "delete":
            await writer.delete(key)
        elif await getattr(store, action)(key) != await getattr(primary, action)(key):
            return f"differs at step {step}"
    await replicate()
    return "agreed"


@server.tool()
async def throw(ctx: Context) -> str:
    await store.set(key_of(ctx), object())  # redis-py refuses the value


uvicorn.run(diag.middleware(make_app()), host="127.0.0.1", port=0, access_log=False)
