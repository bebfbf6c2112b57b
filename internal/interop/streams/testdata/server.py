"""A healthy server on the Python SDK, with a slow tool."""
import asyncio
import socket

import uvicorn
from mcp.server.fastmcp import Context, FastMCP

server = FastMCP("test", log_level="ERROR")


@server.tool()
async def slow(ctx: Context) -> str:
    for step in range(8):
        await ctx.report_progress(step + 1)
        await asyncio.sleep(0.2)
    return "done"


listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True)
uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error")).run([listener])
