"""mcpdiag for MCP servers on ASGI and asyncio. It needs Python 3.10, and only its standard library.

    import mcpdiag

    diag = mcpdiag.Observer()
    store = diag.wrap(redis.asyncio.Redis(), session_prefix="session:")  # use it in your tools
    app = diag.middleware(mcp.http_app())  # with the official SDK: mcp.streamable_http_app()

That only observes. The options are in docs/other-languages.md of the mcpdiag repository.
"""

from __future__ import annotations

import asyncio
import collections
import contextlib
import contextvars
import dataclasses
import datetime
import hashlib
import hmac
import itertools
import json
import logging
import math
import os
import queue
import random
import re
import secrets
import sys
import threading
import time
import urllib.request

__all__ = ["LockError", "Observer", "RedisLock", "Store"]

_log = logging.getLogger("mcpdiag")


class Observer:
    """Records what each request does to its stores.

    lock lets one request of a session run at a time.
    collector is where `mcpdiag collect` listens; the default is MCPDIAG_COLLECTOR.
    sse_comment ends an event stream with a comment that lists the calls, if some came after the header.
    """

    def __init__(self, *, lock: RedisLock | None = None, collector: str | None = None, sse_comment: bool = False):
        collector = os.environ.get("MCPDIAG_COLLECTOR") if collector is None else collector
        self._lock = lock
        self._sse_comment = sse_comment
        self._exporter = _Exporter(collector) if collector else None
        self._token = _to_bytes(os.environ.get("MCPDIAG_TOKEN", ""))
        self._secret = _to_bytes(os.environ.get("MCPDIAG_SECRET", ""))
        self._store_numbers = itertools.count()

    def wrap(self, client, *, read_from=None, session_prefix: str = "", read_your_writes: bool = False) -> Store:
        """Returns the store for your tools to use. Wrap each store once, at start-up.

        client is a redis.asyncio client, or anything else with its get, set, delete and exists.
        read_from is a second client for get and exists, if those go to a replica.
        session_prefix is what stands before the id in a session's key.
        read_your_writes keeps a lagging replica from undoing a request's own write.
        """
        reader = client if read_from is None else read_from
        return Store(self, client, reader, next(self._store_numbers), session_prefix, read_your_writes)

    def middleware(self, app):
        """Returns app with the diagnostic headers, the request's span and the lock."""

        async def observed(scope, receive, send):
            if scope["type"] == "http":
                await _Exchange(self, scope, receive, send).serve(app)
            else:
                await app(scope, receive, send)

        return observed


@dataclasses.dataclass(frozen=True)
class RedisLock:
    """A lock for each session, which holds across workers and hosts.

    redis is a redis.asyncio client of the primary.
    wait is the seconds that a request waits before it gets a 503.
    lease is the seconds after which a holder that does not use a wrapped store loses the lock.
    """

    redis: object = dataclasses.field(repr=False)
    wait: float = 10
    lease: float = 30

    def __post_init__(self):
        if self.wait < 0 or self.lease < 0.001:
            raise ValueError("mcpdiag: the lock needs a wait of 0 or more, and a lease of at least 0.001 seconds")


class LockError(Exception):
    """The request could not take or keep its session's lock. The call that raises this changed nothing."""


class Store:
    """A store whose calls are recorded. Observer.wrap makes one."""

    # An old value after a write means either that a replica lags, or that another request has put the value
    # back. With read_from, the primary settles that. Otherwise the buffer reads each write back, and overrules
    # the store only until the store has shown the write.

    _BUFFER_SECONDS = 1
    _PATIENCE_SECONDS = 0.025
    _LOOK_SECONDS = 0.002
    _MAX_BUFFERED_BYTES = 32 << 20
    _MAX_REREADS = 8  # another writer's value stays when it is asked for again; a slow replica's is one of several
    _MAX_WRITERS = 4096

    def __init__(self, observer, client, reader, number, session_prefix, read_your_writes):
        self._observer = observer
        self._client = client
        self._reader = reader
        self._number = number
        self._prefix = _to_bytes(session_prefix)
        self._asks_primary = read_your_writes and reader is not client
        self._reads_back = read_your_writes and reader is client
        # This process's latest write of each recent key, or None if two writes crossed.
        self._last_write: collections.OrderedDict[bytes, _Call | None] = collections.OrderedDict()

    async def get(self, key):
        """Returns the key's value, or None."""
        async with self._calling("read", key) as (call, known):
            with self._recording(call):
                value = await self._resolve(call, known, await self._reader.get(key))
                call.miss = value is None
                call.describe(value)
                known.note_read(call)
                return value

    async def exists(self, key):
        """Returns 1 if the key has a value, or 0."""
        async with self._calling("exists", key) as (call, known):
            with self._recording(call):
                found = await self._reader.exists(key)
                # Only the value shows whether a surprising answer is old or new.
                if self._guards(known) and bool(found) != (known.written.op == "write"):
                    with contextlib.suppress(Exception):
                        found = int(await self._resolve(call, known, await self._reader.get(key)) is not None)
                call.miss = not found
                return found

    async def set(self, key, value, ex: int | datetime.timedelta | None = None):
        """Saves a value, for ex seconds if that is given."""
        async with self._calling("write", key) as (call, known):
            call.describe(value)
            seconds = ex.total_seconds() if isinstance(ex, datetime.timedelta) else ex
            call.ttl_ms = int(seconds * 1000) if isinstance(seconds, (int, float)) else None
            if known.overtakable(call) and call.key.fingerprint(await self._client.get(key)) != known.last.fingerprint:
                raise LockError("Another request changed the value while this one was without the session lock")
            return await self._save(call, known, value, lambda: self._client.set(key, value, ex=ex))

    async def delete(self, key):
        """Removes a key."""
        async with self._calling("delete", key) as (call, known):
            return await self._save(call, known, None, lambda: self._client.delete(key))

    @contextlib.asynccontextmanager
    async def _calling(self, op, key):
        """Gives a new call and what its request knows of the key, under the session's lock."""
        exchange = _Exchange.current()
        call = _Call(op, _Key(key, self._number, self._prefix, self._observer._secret), exchange)
        if exchange is None:
            yield call, _Knowledge()
            return
        async with exchange.locked(call):
            yield call, exchange.knowledge(call.key)

    @contextlib.contextmanager
    def _recording(self, call):
        exporter = self._observer._exporter
        call.seq, call.start = _process.next_seq(), time.time_ns()
        try:
            yield
        except BaseException as error:
            call.error = _error_type(error)
            raise
        finally:
            call.end = time.time_ns()
            parent = call.exchange if call.exchange and not call.exchange.ended else None
            if parent:
                parent.note(call)
            if exporter:
                exporter.add(call.span(parent))
            call.exchange = None  # _last_write must not keep the request in memory

    async def _save(self, call, known, value, write):
        buffered = self._reads_back and call.exchange is not None and call.exchange.has_room(self._MAX_BUFFERED_BYTES, call)
        if buffered and not known.seen:
            # A request that has not read the key could not tell an old value when it met one.
            with contextlib.suppress(Exception):
                known.remember(call.key.fingerprint(await self._reader.get(call.key.name)))

        deadline = time.monotonic() + (call.ttl_ms or math.inf) / 1000
        with self._recording(call), self._writing(call), known.writing(call):
            result = await write()
        if buffered and known.written is call:
            await self._read_back(call, known, value, min(deadline, time.monotonic() + self._BUFFER_SECONDS))
        return result

    @contextlib.contextmanager
    def _writing(self, call):
        if not self._reads_back:
            yield
            return
        self._last_write[call.key.raw] = call
        self._last_write.move_to_end(call.key.raw)
        if len(self._last_write) > self._MAX_WRITERS:
            self._last_write.popitem(last=False)
        try:
            yield
        finally:
            if self._last_write.get(call.key.raw, call) is not call:
                self._last_write[call.key.raw] = None

    async def _read_back(self, call, known, value, until):
        was_lagging, known.lagging = known.lagging, False
        with contextlib.suppress(Exception):
            behind = await self._is_behind(call, known)
            if known.written is not call:
                return
            known.value = self._as_read(value) if behind else None
            known.lagging, known.buffered_until = behind, until
        if known.lagging:
            await asyncio.wait([_spawn(self._watch(call, known))], timeout=0 if was_lagging else self._PATIENCE_SECONDS)

    async def _is_behind(self, write, known):
        return known.predates_write(write.key.fingerprint(await self._reader.get(write.key.name)))

    async def _watch(self, write, known):
        """Looks for a write until the store shows it. From then on, an old value is another writer's."""
        with contextlib.suppress(Exception):
            while known.written is write and known.lagging and self._guards(known) and await self._is_behind(write, known):
                await asyncio.sleep(self._LOOK_SECONDS)
        if known.written is write:
            known.lagging, known.value = False, None

    def _as_read(self, value):
        """Returns a written value as the client's get would: bytes, or text under decode_responses."""
        if value is None or not hasattr(self._reader, "get_encoder"):
            return value
        encoder = self._reader.get_encoder()
        return encoder.decode(bytes(encoder.encode(value)))

    def _guards(self, known):
        """Reports whether reads must be checked against the request's last write."""
        write = known.written
        if write is None or self._asks_primary:
            return write is not None
        return time.monotonic() < known.buffered_until and self._last_write.get(write.key.raw) is write

    async def _resolve(self, call, known, stored):
        """Returns what a read should answer, given what the store did."""
        if not self._guards(known):
            return stored
        write, fingerprint = known.written, call.key.fingerprint
        if self._asks_primary:
            if fingerprint(stored) != write.fingerprint:
                stored = await self._client.get(call.key.name)
            call.buffered = fingerprint(stored) == write.fingerprint
            return stored
        if known.lagging and known.predates_write(fingerprint(stored)):
            call.buffered = True
            return known.value
        with contextlib.suppress(Exception):
            for _ in range(self._MAX_REREADS):
                if not known.predates_write(fingerprint(stored)):
                    break
                stored = await self._reader.get(call.key.name)
        if known.written is write:
            call.buffered = fingerprint(stored) == write.fingerprint
            known.lagging = False
            if not call.buffered:
                known.buffered_until = 0
        return stored


# Everything below is internal.


class _Process:
    """The id, the counter and the fallback secret of this process."""

    def __init__(self):
        self.reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self.reset)

    def reset(self):
        self.instance = secrets.token_hex(4)
        self.next_seq = itertools.count(1).__next__
        self.secret = secrets.token_bytes(32)


_process = _Process()


_tasks = set()  # asyncio keeps only weak references to them


def _spawn(coroutine) -> asyncio.Task:
    task = asyncio.create_task(coroutine)
    _tasks.add(task)
    task.add_done_callback(_tasks.discard)
    return task


def _to_bytes(value) -> bytes:
    if isinstance(value, (bytes, bytearray, memoryview)):
        return bytes(value)
    return (value if isinstance(value, str) else repr(value)).encode("utf-8", "surrogatepass")


def _pseudonym(secret: bytes) -> str | None:
    return hashlib.sha256(secret).hexdigest()[:16] if secret else None


def _error_type(error: BaseException) -> str:
    """Names an error without its text, which may quote a key."""
    if isinstance(error, asyncio.CancelledError):
        return "canceled"
    return "timeout" if "Timeout" in type(error).__name__ else type(error).__name__


_RANDOM_ID = rb"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{32}"
_KEY_WITH_RANDOM_ID = re.compile(rb"(" + _RANDOM_ID + rb")(?:[^0-9a-z]+[0-9a-z]*)?\Z", re.IGNORECASE)


def _is_guessable(key: bytes) -> bool:
    """A key is safe from a dictionary if it ends in a UUID or 32 hex digits, or has them before its last field."""
    match = _KEY_WITH_RANDOM_ID.search(key[-256:])
    if match is None:
        return True
    digits = match[1].replace(b"-", b"")
    return digits.isdigit() or digits.count(b"0") > 16 or len(set(digits)) < 6  # a number, or a padded counter


class _Key:
    """A key of one store. Only its pseudonym and fingerprints may leave the process."""

    def __init__(self, name, store: int, session_prefix: bytes, secret: bytes):
        self.name = name
        self.raw = _to_bytes(name)
        self.store = store
        self.slot = (store, self.raw)
        self._session_prefix = session_prefix
        self._guessable = _is_guessable(self.raw)
        self.is_local = self._guessable and not secret
        if self._guessable:
            self._seed = hmac.digest(secret or _process.secret, self.raw, "sha256")
            self.pseudonym = self._seed.hex()[:16]
        else:
            self._seed, self.pseudonym = self.raw, _pseudonym(self.raw)

    def fingerprint(self, value) -> str | None:
        return None if value is None else hmac.digest(self._seed, _to_bytes(value), "sha256").hex()[:16]

    def belongs_to(self, session: bytes) -> bool:
        # A client can send any id, such as "user:alice", to pass another key off as its session's.
        if self.raw != self._session_prefix + session or not re.fullmatch(rb"[\w-]{16,}", session):
            return False
        return bool(self._session_prefix) or not self._guessable


@dataclasses.dataclass(eq=False)
class _Call:
    """One call to a store."""

    op: str
    key: _Key
    exchange: _Exchange | None
    seq: int = 0
    start: int = 0
    end: int = 0
    term: int = 0  # of the request's lease
    size: int | None = None
    fingerprint: str | None = None  # None for a key that is absent
    ttl_ms: int | None = None
    wait_ms: int | None = None
    error: str | None = None
    miss: bool = False
    buffered: bool = False
    surprise: str | None = None  # "stale", "changed" or "overlap", if a read did not return the request's own write

    def describe(self, value):
        if value is not None:
            data = _to_bytes(value)
            self.size, self.fingerprint = len(data), self.key.fingerprint(data)

    def is_suspicious(self):
        return self.surprise in ("stale", "changed") or self.error not in (None, "canceled")

    def entry(self, alias: str) -> str:
        flags = [
            self.buffered and "buf",
            self.miss and "miss",
            self.error and "err",
            self.error in ("canceled", "timeout") and self.error,
            self.surprise,
            self.wait_ms and f"wait:{self.wait_ms}ms",
        ]
        size = "" if self.size is None else f"={self.size}B"
        listed = ",".join(filter(None, flags))
        return f"{self.op}({alias}){size}" + (listed and f"[{listed}]")

    def span(self, parent: _Exchange | None) -> _Span:
        attributes = {
            "mcpdiag.seq": self.seq,
            "mcp.session.id": _pseudonym(self.exchange.session) if self.exchange else None,
            "mcpdiag.op": self.op,
            "mcpdiag.key": self.key.pseudonym,
            "mcpdiag.local_key": self.key.is_local or None,
            "mcpdiag.store": self.key.store or None,
            "mcpdiag.size": self.size,
            "mcpdiag.fp": self.fingerprint,
            "mcpdiag.ttl_ms": self.ttl_ms,
            "mcpdiag.lock_wait_ms": self.wait_ms,
            "mcpdiag.miss": self.miss or None,
            "mcpdiag.buffered": self.buffered or None,
            "error.type": self.error,
        }
        trace_id, _, parent_id = parent.trace_ids() if parent else (secrets.token_hex(16), "", "")
        return _Span(f"store {self.op}", _Span.CLIENT, trace_id, parent_id, secrets.token_hex(8), self.start, self.end, attributes)


class _Knowledge:
    """What one request knows of one key."""

    def __init__(self):
        self.seen = collections.deque(maxlen=16)  # the fingerprints that the request has read or written
        self.replaced = ()  # those from before its last write
        self.written: _Call | None = None  # its last write or delete, if that was acknowledged and crossed no other
        self.last: _Call | None = None  # its last read, or a write that followed one
        self.lagging = False  # the store has yet to catch up with the request's writes
        self.value = None  # what was written, kept only while the store lags
        self.buffered_until = 0.0
        self._writes_begun = 0
        self._writes_running = 0

    def remember(self, fingerprint):
        if fingerprint not in self.seen:
            self.seen.append(fingerprint)

    def predates_write(self, fingerprint):
        return self.written is not None and fingerprint != self.written.fingerprint and fingerprint in self.replaced

    def overtakable(self, call):
        """Reports whether the request has been without its lock since it last saw the key."""
        return self.last is not None and self.last.term != call.term

    @contextlib.contextmanager
    def writing(self, call):
        self.written, self.value, self.buffered_until = None, None, 0.0
        self._writes_begun += 1
        self._writes_running += 1
        turn, alone = self._writes_begun, self._writes_running == 1
        try:
            yield
        finally:
            self._writes_running -= 1
        self.replaced = tuple(self.seen)
        self.remember(call.fingerprint)
        if alone and turn == self._writes_begun:
            self.written = call
        if self.last is not None:
            self.last = call

    def note_read(self, call):
        write = self.written
        if self._writes_running or (write is not None and write.end > call.start):
            call.surprise = "overlap"
        elif write is not None and not call.miss and call.fingerprint != write.fingerprint:
            call.surprise = "stale" if self.predates_write(call.fingerprint) else "changed"
        self.remember(call.fingerprint)
        self.last = call


class _Lease:
    """One request's claim on its session's lock."""

    _BUSY, _TAKEN = 0, 1
    _TAKE = """
        local holder = redis.call('GET', KEYS[1])
        if holder and holder ~= ARGV[1] then return 0 end
        redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
        return holder and 2 or 1"""
    _RELEASE = "return redis.call('GET', KEYS[1]) == ARGV[1] and redis.call('DEL', KEYS[1]) or 0"
    _MIN_PATIENCE = 1  # seconds, for an answer from Redis

    def __init__(self, lock: RedisLock, session: bytes):
        self.term = 0  # counts the times that the lock was taken; within one term, nobody else has had it
        self._lock = lock
        self._key = "mcpdiag:lock:" + hashlib.sha256(session).hexdigest()
        self._token = secrets.token_hex(16)
        self._one_command = asyncio.Lock()
        self._claimed = False
        self._renew_at = 0.0
        self._users = 0
        self._kept = False

    @contextlib.asynccontextmanager
    async def held(self, keep: bool):
        """Takes or renews the lock, and gives the seconds that it waited. With keep, the lock stays until let_go."""
        self._users += 1
        self._kept = self._kept or keep
        try:
            yield await self._take()
        finally:
            self._users -= 1
            await self._release_if_unused()

    async def let_go(self):
        self._kept = False
        await self._release_if_unused()

    async def _take(self) -> float:
        start = attempt = time.monotonic()
        while attempt >= self._renew_at:
            self._claimed = True  # an attempt whose answer is lost may still have taken the lock
            state = await self._run(self._TAKE)
            if state is None:
                raise LockError("The session lock is unavailable")
            if state != self._BUSY:
                self.term += state == self._TAKEN
                self._renew_at = attempt + self._lock.lease / 10
                break
            if time.monotonic() - start >= self._lock.wait:
                raise LockError("Another request of this session is still running")
            await asyncio.sleep(random.uniform(0.001, 0.005))
            attempt = time.monotonic()
        return attempt - start

    async def _release_if_unused(self):
        if self._claimed and not self._kept and not self._users:
            self._claimed, self._renew_at = False, 0.0
            await self._run(self._RELEASE)  # if this fails, the lease runs out

    async def _run(self, script: str) -> int | None:
        """Runs scripts in order, and to their end even if the request is cancelled. None means that Redis failed."""

        async def run():
            async with self._one_command:
                try:
                    reply = self._lock.redis.eval(script, 1, self._key, self._token, int(self._lock.lease * 1000))
                    return await asyncio.wait_for(reply, max(self._lock.wait, self._MIN_PATIENCE))
                except Exception as error:
                    _log.warning("the session lock is unavailable: %s", _error_type(error))
                    return None

        return await asyncio.shield(_spawn(run()))


class _Body:
    """What matters in a body of JSON-RPC, plain or as events. A batch is described by its first call."""

    MAX_BYTES = 4 << 20

    def __init__(self, is_stream=False):
        self.is_stream = is_stream
        self.size = 0
        self.head = b""
        self.ended = False
        self.unseen = False  # some of it was too large to read
        self.is_json = False
        self.is_json_rpc = False
        self.resumable = False
        self.method = self.id = self.tool = self.traceparent = self.error_code = None
        self.calls, self.answers = set(), set()  # the ids of requests and of responses
        self.tool_failed = False
        self._pending = bytearray()  # the whole body so far, or a stream's unfinished line
        self._event = bytearray()

    def feed(self, chunk: bytes, more: bool):
        self.size += len(chunk)
        self.head += chunk[: 1024 - len(self.head)]
        self.ended = not more
        if len(self._pending) + len(self._event) + len(chunk) > self.MAX_BYTES:
            self.unseen = True
            self._pending, self._event = bytearray(), bytearray()
            return
        unscanned = max(len(self._pending) - 1, 0)  # only the last byte of what waits can end a line
        self._pending += chunk
        if self.is_stream:
            self._read_lines(unscanned)
        elif self.ended and not self.unseen:
            self._parse(self._pending)
            self._pending = bytearray()

    def _read_lines(self, unscanned: int):
        if self._pending.find(b"\n", unscanned) < 0 and self._pending.find(b"\r", unscanned) < 0:
            return
        lines = self._pending.splitlines(keepends=True)
        # A last "\r" waits too, since it may be half of "\r\n".
        self._pending = bytearray() if lines[-1].endswith(b"\n") else lines.pop()
        for line in lines:
            self._read_line(line.rstrip(b"\r\n"))

    def _read_line(self, line):
        if line.startswith(b"data:"):
            self._event += line[len(b"data:") :] + b"\n"
        elif line.startswith(b"id:"):
            self.resumable = True
        elif not line and self._event:
            self._parse(self._event)
            self._event = bytearray()

    def _parse(self, text):
        try:
            parsed = json.loads(text)
        except (ValueError, RecursionError):
            return
        self.is_json = True
        for message in parsed if isinstance(parsed, list) else [parsed]:
            if isinstance(message, dict) and "jsonrpc" in message:
                self._note(message)

    def _note(self, message):
        self.is_json_rpc = True
        method, message_id = _field(message, str, "method"), _field(message, (str, int, float), "id")
        if isinstance(message_id, float):
            message_id = int(message_id) if message_id.is_integer() else None
        if message_id is not None:
            (self.answers if method is None else self.calls).add(str(message_id))
        if method is None:
            if self.error_code is None and message.get("error") is not None:
                self.error_code = _field(message, int, "error", "code") or 0
            self.tool_failed = self.tool_failed or bool(_field(message, bool, "result", "isError"))
        elif self.method is None or (self.id is None and message_id is not None):
            self.method, self.id = method, message_id
            self.tool = _field(message, str, "params", "name") if method == "tools/call" else None
            self.traceparent = _field(message, str, "params", "_meta", "traceparent")


def _field(value, kind, *path):
    """Returns the member at path if it is of that kind, and None otherwise."""
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value if isinstance(value, kind) else None


def _header(headers, name: bytes) -> bytes:
    return next((bytes(value) for key, value in headers if key.lower() == name), b"")


_current = contextvars.ContextVar("mcpdiag.exchange", default=None)


class _Exchange:
    """One HTTP request and its response."""

    _MAX_KEYS = 256
    _HEADER_SECONDS = 0.25
    _METHOD_NOT_FOUND = -32601
    _TRACEPARENT = re.compile(r"00-(?!0{32})([0-9a-f]{32})-([0-9a-f]{16})-")
    _UNKNOWN_SESSION = re.compile(rb"session (not found|has been terminated)|(invalid or expired|no valid) session id", re.IGNORECASE)

    @staticmethod
    def current() -> _Exchange | None:
        """Returns the MCP request that the running code works for."""
        # On a stateful server of the SDK's version 1, every handler inherits the context of the session's
        # initialize. Only the SDK's own variable leads to the handler's request.
        sdk_variable = getattr(sys.modules.get("mcp.server.lowlevel.server"), "request_ctx", None)
        request = getattr(sdk_variable.get(None), "request", None) if sdk_variable else None
        exchange = getattr(request, "scope", {}).get("mcpdiag.exchange") or _current.get()
        return exchange if exchange and exchange._seq else None

    def __init__(self, observer: Observer, scope, receive, send):
        self._observer = observer
        self._scope = scope
        self._server_receive = receive
        self._server_send = send
        self._verb = scope["method"]
        self._start = time.time_ns()
        self._seq = 0  # until the request is known to be MCP
        self._ids = None
        self.session = self._sent_session = self._request_header(b"mcp-session-id")
        self.ended = False
        self._lease = None
        self._waited = 0.0
        self._knowledge = {}
        self._line = _Line()
        self._sent_line = ""

        self._request, self._reply = _Body(), _Body()
        self._read_ahead = collections.deque()
        self._status = None
        self._content_type = b""
        self._blind = None  # why the response may hold more than was seen
        self._crashed = False
        self._held_start = None
        self._header_timer = None
        self._sending_start = asyncio.Lock()

    async def serve(self, app):
        if self._has_mcp_headers():
            self._seq = _process.next_seq()
        token = _current.set(self)
        try:
            await self._take_lock()
        except LockError as error:
            await self._refuse(error)
        else:
            await self._run(app)
        finally:
            _current.reset(token)
            self._end()
            if self._lease:
                await self._lease.let_go()

    async def _run(self, app):
        self._scope["mcpdiag.exchange"] = self
        try:
            await app(self._scope, self._receive, self._send)
        except Exception:
            self._crashed = True
            raise
        finally:
            with contextlib.suppress(Exception):
                await self._send_start()

    def _end(self):
        self.ended = True
        for known in self._knowledge.values():
            known.value, known.buffered_until = None, 0.0
        if self._header_timer:
            self._header_timer.cancel()
        if self._seq and self._observer._exporter:
            self._observer._exporter.add(self._span())

    def _request_header(self, name: bytes) -> bytes:
        return _header(self._scope["headers"], name)

    def _has_mcp_headers(self):
        if not self.session and not self._request_header(b"mcp-protocol-version"):
            return False
        return self._verb in ("POST", "DELETE") or (self._verb == "GET" and b"text/event-stream" in self._request_header(b"accept"))

    # The lock.

    async def _take_lock(self):
        """Streams, notifications and the client's answers get no lease, because the holder may be waiting for them."""
        lock, request = self._observer._lock, self._request
        if lock is None or not self.session or self._verb not in ("POST", "DELETE"):
            return
        while self._verb == "POST" and not (request.ended or request.unseen or self._blind):
            self._read_ahead.append(await self._receive_new())
        is_call = bool(request.calls or request.unseen) and request.method != "subscriptions/listen"
        if is_call or self._verb == "DELETE":
            self._lease = _Lease(lock, self.session)
        # A ping or a DELETE must not queue behind a slow tool, so it locks only if it uses a store.
        if is_call and request.method != "ping":
            async with self._lease.held(keep=True) as waited:
                self._waited = waited

    @contextlib.asynccontextmanager
    async def locked(self, call: _Call):
        if self._lease is None:
            yield
            return
        # A handler can outlive a request whose client has left. It then locks for one call at a time.
        async with self._lease.held(keep=not self.ended) as waited:
            self._waited += waited
            call.term = self._lease.term
            if call.op == "read" and self._waited:
                call.wait_ms, self._waited = math.ceil(self._waited * 1000), 0.0
            yield

    async def _refuse(self, error: LockError):
        message = {"jsonrpc": "2.0", "id": self._request.id, "error": {"code": -32603, "message": str(error)}}
        await self._send({"type": "http.response.start", "status": 503, "headers": [(b"content-type", b"application/json")]})
        await self._send({"type": "http.response.body", "body": json.dumps(message).encode()})

    # The calls.

    def knowledge(self, key: _Key) -> _Knowledge:
        if key.slot not in self._knowledge and len(self._knowledge) >= self._MAX_KEYS and not key.belongs_to(self.session):
            return _Knowledge()
        return self._knowledge.setdefault(key.slot, _Knowledge())

    def has_room(self, limit: int, write: _Call) -> bool:
        """Reports whether the buffer can take a write."""
        others = (known.written for slot, known in self._knowledge.items() if slot != write.key.slot and known.value is not None)
        used = sum(other.size or 0 for other in others)
        return not self.ended and write.key.slot in self._knowledge and used + (write.size or 0) <= limit

    def note(self, call: _Call):
        self._line.add(call, self.session)

    def _is_operator(self):
        token = self._observer._token
        return bool(token) and hmac.compare_digest(token, self._request_header(b"x-mcp-diag-token"))

    # The messages.

    async def _receive(self):
        return self._read_ahead.popleft() if self._read_ahead else await self._receive_new()

    async def _receive_new(self):
        message = await self._server_receive()
        if message["type"] == "http.disconnect" and not self._reply.ended:
            self._blind = "client-left"
        elif message["type"] == "http.request" and self._verb == "POST" and not self._request.ended:
            self._request.feed(message.get("body", b""), message.get("more_body", False))
            if not self._seq and self._request.is_json_rpc:
                self._seq = _process.next_seq()
        return message

    async def _send(self, message):
        if self._seq and message["type"] == "http.response.start":
            await self._start_response(message)
            return
        await self._send_start()
        if self._status and message["type"] == "http.response.body":
            message = await self._pass_body(message)
        await self._server_send(message)

    async def _start_response(self, message):
        headers = list(message.get("headers", ()))
        self._status, self._content_type = message["status"], _header(headers, b"content-type")
        if not self.session or self._request.method == "initialize":
            self.session = _header(headers, b"mcp-session-id")
        if _header(headers, b"content-encoding"):
            self._blind = "compressed"
        self._reply = _Body(is_stream=self._content_type.lower().startswith(b"text/event-stream"))
        self._held_start = {**message, "headers": headers}
        if self._reply.is_stream and self._verb == "POST":
            # The SDKs start a stream before the tool runs. Its header waits a moment for the first event.
            self._header_timer = asyncio.create_task(self._send_start_later())
        else:
            await self._send_start()

    async def _send_start_later(self):
        await asyncio.sleep(self._HEADER_SECONDS)
        with contextlib.suppress(Exception):  # the app meets the same error at its next send
            await self._send_start()

    async def _send_start(self):
        async with self._sending_start:
            message, self._held_start = self._held_start, None
            if message is None:
                return
            self._sent_line = self._line.text(self.session, self._is_operator())
            if self._sent_line:
                message["headers"].append((b"x-mcp-diag", self._sent_line.encode()))
            message["headers"].append((b"x-mcp-diag-instance", _process.instance.encode()))
            await self._server_send(message)

    async def _pass_body(self, message):
        reply, body, more = self._reply, message.get("body", b""), message.get("more_body", False)
        is_event_reply = reply.is_stream and self._verb == "POST"
        if (self._observer._exporter and (is_event_reply or not reply.is_stream)) or (self._lease and is_event_reply):
            reply.feed(body, more)
        else:
            reply.size, reply.ended = reply.size + len(body), not more
        if self._lease and (reply.calls or reply.unseen):
            # The server asks the client, or may have. The client can take minutes, or make another call first.
            reply.calls.clear()
            await self._lease.let_go()
        if not more and reply.is_stream and self._observer._sse_comment and self._blind is None:
            line = self._line.text(self.session, self._is_operator())
            if line != self._sent_line:
                return {**message, "body": body + f": X-Mcp-Diag: {line}\n\n".encode()}
        return message

    # The span, as docs/spans.md describes it.

    def trace_ids(self) -> tuple[str, str, str]:
        """Returns the ids of the trace, of the caller's span and of the request's."""
        if self._ids is None:
            match = self._TRACEPARENT.match(self._request.traceparent or self._request_header(b"traceparent").decode("latin-1"))
            self._ids = (*(match.groups() if match else (secrets.token_hex(16), "")), secrets.token_hex(8))
        return self._ids

    def _span(self) -> _Span:
        request, reply = self._request, self._reply
        outcome, reason = self._judge()
        code = None if reply.error_code is None else str(reply.error_code)
        if reason in ("tool-error", "not-json", "panic"):
            error_type = "tool_error" if reason == "tool-error" else reason
        elif outcome in ("dropped", "misrouted"):
            error_type = outcome
        else:
            error_type = None if outcome in (None, "ok") else code or str(self._status)
        attributes = {
            "mcpdiag.seq": self._seq,
            "mcp.session.id": _pseudonym(self.session),
            "mcp.method.name": request.method,
            "jsonrpc.request.id": None if request.id is None else str(request.id),
            "gen_ai.tool.name": request.tool,
            "http.request.method": self._verb,
            "http.response.status_code": self._status or (500 if self._crashed else None),
            "http.response.body.size": reply.size,
            "mcpdiag.content_type": self._content_type.decode("latin-1"),
            "mcpdiag.outcome": outcome,
            "mcpdiag.reason": reason,
            "rpc.response.status_code": code,
            "error.type": error_type,
        }
        return _Span(request.method or self._verb, _Span.SERVER, *self.trace_ids(), self._start, time.time_ns(), attributes)

    def _judge(self) -> tuple[str | None, str | None]:
        if self._crashed and not self._reply.ended and self._blind != "client-left":
            return "error", "panic"
        if self._status is None:
            return None, self._blind or "unseen"
        if self._status >= 400:
            return self._judge_refusal()
        if self._verb != "POST":
            return "ok", None
        return ("error", None) if self._status >= 300 else self._judge_success()

    def _judge_refusal(self):
        status, reply = self._status, self._reply
        if status >= 500 and self._blind == "client-left":
            return "error", "client-left"
        if status == 405 and self._verb != "POST":
            return "ok", "unsupported"
        if reply.error_code == self._METHOD_NOT_FOUND:
            return "error", "unsupported"
        if self._sent_session:
            return ("session-not-found" if self._UNKNOWN_SESSION.search(reply.head) else "error"), None
        # The SDKs may refuse a request without reading it, and then only its header names the method.
        if status in (400, 404) and "server/discover" in (self._request.method, self._request_header(b"mcp-method").decode("latin-1")):
            return "error", "unsupported"
        return "error", "session-required" if b"missing session id" in reply.head.lower() else None

    def _judge_success(self):
        request, reply = self._request, self._reply
        if not request.is_json_rpc:
            return None, "unseen"
        failed = reply.error_code is not None
        # A server may refuse a client's answer under that answer's id.
        if reply.answers - request.calls - (request.answers if failed else set()):
            return "misrouted", None
        if failed:
            return "error", "unsupported" if reply.error_code == self._METHOD_NOT_FOUND else None
        if request.calls <= reply.answers or (reply.is_stream and request.method == "subscriptions/listen"):
            return "ok", "tool-error" if reply.tool_failed else None
        if self._blind or reply.unseen or (not reply.ended and not reply.is_stream):
            return None, self._blind or "unseen"
        if reply.resumable:
            return None, "resumable"
        if reply.size and not reply.is_stream and not reply.is_json:
            return "error", "not-json"
        return "dropped", None


class _Line:
    """The calls for X-Mcp-Diag, as docs/header.md describes it."""

    _MAX_BYTES = 1000
    _MAX_ENTRIES = 64
    _MAX_CALLS = 1024

    def __init__(self):
        # The session's calls are kept apart, so that nothing a client sees depends on the others.
        self._own = collections.deque(maxlen=self._MAX_CALLS)
        self._others = collections.deque(maxlen=self._MAX_CALLS)
        self._own_count = self._count = 0

    def add(self, call: _Call, session: bytes):
        is_own = call.key.belongs_to(session)
        (self._own if is_own else self._others).append(call)
        self._own_count += is_own
        self._count += 1

    def text(self, session: bytes, show_all: bool) -> str:
        # An initialize learns its session only after its calls.
        calls = [*self._own, *(call for call in self._others if show_all or call.key.belongs_to(session))]
        if not calls:
            return ""
        calls.sort(key=lambda call: call.seq)
        forgotten = self._count - len(calls) if show_all else self._own_count - len(self._own)
        kept = self._by_importance(calls)[: self._MAX_ENTRIES]
        while len(line := self._join(calls, sorted(kept), forgotten, session)) > self._MAX_BYTES:
            kept.pop()
        return line

    @staticmethod
    def _by_importance(calls) -> list[int]:
        """Returns the calls' positions: the last, the suspicious ones with the write and read before each, then both ends."""
        last = len(calls) - 1
        ranked, last_read, evidence = [last], {}, {}
        for i, call in enumerate(calls):
            if call.op == "read":
                last_read[call.key.slot] = i
            elif call.op != "exists":
                evidence[call.key.slot] = (i, last_read.get(call.key.slot, i))
            if call.is_suspicious():
                ranked += (i, *evidence.get(call.key.slot, ()))
        for i in range(len(calls)):
            ranked += (i, last - i)
        return list(dict.fromkeys(ranked))

    @staticmethod
    def _join(calls, kept, forgotten, session) -> str:
        entries, aliases, numbers, expected = [], {}, itertools.count(1), -forgotten
        for i in kept:
            key = calls[i].key
            if key.slot not in aliases:
                aliases[key.slot] = "id" if "id" not in aliases.values() and key.belongs_to(session) else f"k{next(numbers)}"
            if i > expected:
                entries.append(f"+{i - expected}-more")
            entries.append(calls[i].entry(aliases[key.slot]))
            expected = i + 1
        return " ".join(entries)


@dataclasses.dataclass
class _Span:
    SERVER, CLIENT = 2, 3
    STATUS_ERROR = 2

    name: str
    kind: int
    trace_id: str
    parent_id: str
    span_id: str
    start: int
    end: int
    attributes: dict

    def to_otlp(self) -> dict:
        return {
            "traceId": self.trace_id,
            "spanId": self.span_id,
            "parentSpanId": self.parent_id,
            "name": _printable(self.name),
            "kind": self.kind,
            "startTimeUnixNano": str(self.start),
            "endTimeUnixNano": str(self.end),
            "attributes": _otlp_attributes({"mcpdiag.instance": _process.instance, **self.attributes}),
            "status": {"code": self.STATUS_ERROR if self.attributes.get("error.type") else 0},
        }


def _printable(text: str) -> str:
    """Makes a client's text short and valid UTF-8, without which a collector refuses the whole batch."""
    return text[:128].encode("utf-8", "replace")[:128].decode("utf-8", "ignore")


def _otlp_attributes(attributes: dict) -> list:
    def encode(value):
        if isinstance(value, bool):
            return {"boolValue": value}
        return {"intValue": str(int(value))} if isinstance(value, int) else {"stringValue": _printable(value)}

    return [{"key": key, "value": encode(value)} for key, value in attributes.items() if value not in (None, "")]


class _Exporter:
    """Sends spans from a thread of its own. Those that it cannot send leave a gap in the sequence numbers."""

    _MAX_QUEUED = 4096
    _MAX_BATCH = 512
    _PAUSE_SECONDS = 0.05
    _TIMEOUT_SECONDS = 5

    def __init__(self, url: str):
        if not url.startswith(("http://", "https://")):
            raise ValueError("mcpdiag: the collector must be a URL such as http://127.0.0.1:4318")
        self._url = url.rstrip("/").removesuffix("/v1/traces") + "/v1/traces"
        self._pid = self._queue = None

    def add(self, span: _Span):
        with contextlib.suppress(queue.Full, RuntimeError):  # RuntimeError: no thread could be started
            if self._pid != os.getpid():  # a thread does not survive a fork
                self._queue = queue.Queue(self._MAX_QUEUED)
                threading.Thread(target=self._run, args=(self._queue,), name="mcpdiag", daemon=True).start()
                self._pid = os.getpid()
            self._queue.put_nowait(span)

    def _run(self, spans: queue.Queue):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        failing = False
        while True:
            batch = [spans.get()]
            while len(batch) < self._MAX_BATCH and not spans.empty():
                batch.append(spans.get())
            try:
                request = urllib.request.Request(self._url, self._encode(batch), {"Content-Type": "application/json"})
                opener.open(request, timeout=self._TIMEOUT_SECONDS).close()
                failing = False
            except Exception as error:
                if not failing:
                    _log.warning("spans are dropped until the collector takes them: %s", error)
                failing = True
            if len(batch) < self._MAX_BATCH:
                time.sleep(self._PAUSE_SECONDS)

    @staticmethod
    def _encode(batch) -> bytes:
        resource = {"attributes": _otlp_attributes({"service.name": os.environ.get("OTEL_SERVICE_NAME") or "mcp-server"})}
        scope = {"scope": {"name": "mcpdiag"}, "spans": [span.to_otlp() for span in batch]}
        return json.dumps({"resourceSpans": [{"resource": resource, "scopeSpans": [scope]}]}).encode()
