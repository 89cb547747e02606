"""The HTTP API's three forms of answer: JSON, events and frames."""

import json
import os
import struct
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from typing import Any
from urllib.parse import quote

import httpx

from ._errors import Error, InvalidError, UnavailableError, from_problem
from ._private import Server
from ._requests import Sink, encode
from ._results import parse_bytes
from ._runtime import Runtime

_UNIX = "unix://"
_JSON = {"Content-Type": "application/json"}
_FRAME = struct.Struct(">BxxxI")  # the stream, and the size
_LIMITS = httpx.Limits(max_connections=None, max_keepalive_connections=64)

Query = Mapping[str, str | int | bool] | None


def segment(name: str) -> str:
    """Makes a name one segment of a path. Dots are escaped too, or ".." would be resolved."""
    if not name:
        raise InvalidError("the name is empty")
    return quote(name, safe="").replace(".", "%2E")


def workspace_path(name: str) -> str:
    return f"/v1/workspaces/{segment(name)}"


def snapshot_path(name: str) -> str:
    return f"/v1/snapshots/{segment(name)}"


@contextmanager
def running_a_command() -> Iterator[None]:
    """Has the error of a lost connection say that the command may have run."""
    try:
        yield
    except UnavailableError as error:
        if error.kind == "unknown" and not error.code:
            error.args = (f"the command may have run: {error}",)
        raise


def _is_host(text: str) -> bool:
    try:
        return text.startswith(_UNIX) or text.startswith(("http://", "https://")) and bool(httpx.URL(text).host)
    except httpx.InvalidURL:
        return False


def is_elsewhere(host: str) -> bool:
    """Says whether a host is a socket that this machine does not have."""
    return host.startswith(_UNIX) and not os.path.exists(host.removeprefix(_UNIX))


class Connection:
    def __init__(
        self,
        runtime: Runtime,
        server: str | Server,
        token: str | None,
        timeout: float | None = None,
        queue_timeout: str | None = None,
    ) -> None:
        """A command may be silent for as long as it likes, so by default only connecting has a timeout."""
        if isinstance(server, str) and not _is_host(server):
            raise InvalidError(f"host {server!r}: want unix://PATH, http://HOST:PORT or https://HOST:PORT")
        if token and not (token.isascii() and token.isprintable()):
            raise InvalidError("the token holds a line break or another character that is not printable ASCII")
        self.runtime, self.server, self.token = runtime, server, token
        self._host = server if isinstance(server, str) else ""
        self._timeouts = httpx.Timeout(timeout, connect=10).as_dict()
        self.queue_timeout = queue_timeout
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        if queue_timeout:
            self._headers["Warmpool-Queue-Timeout"] = queue_timeout
        self._transports: dict[tuple[int, object], Any] = {}
        self._closed = False

    @asynccontextmanager
    async def aside(self) -> AsyncIterator["Connection"]:
        """Gives another connection to the same server, whose calls end with the block."""
        await self._connect()
        other = Connection(self.runtime, self.server, self.token, queue_timeout=self.queue_timeout)
        other._host = self._host
        try:
            await other._connect()
            yield other
        finally:
            await other.close()

    async def close(self) -> None:
        self._closed = True
        if transport := self._transports.pop(self._scope(), None):  # another loop's ends with that loop
            await self.runtime.close(transport)

    def _scope(self) -> tuple[int, object]:
        """Neither a forked child nor another event loop can share sockets."""
        return os.getpid(), self.runtime.scope()

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Encloses a call that may wait for a container."""
        async with self.runtime.turn(await self._connect()):
            yield

    async def call(self, method: str, path: str, body: Mapping[str, Any] | None = None, query: Query = None) -> Any:
        async with self._open(method, path, query, None if body is None else encode(body)) as chunks:
            return json.loads(b"".join([chunk async for chunk in chunks]) or b"null")

    async def upload(self, path: str, query: Query, content: bytes | Iterable[bytes], method: str = "PUT") -> Any:
        async with self._open(method, path, query, content, {"Content-Type": "application/octet-stream"}) as chunks:
            return json.loads(b"".join([chunk async for chunk in chunks]) or b"null")

    async def download(self, path: str, query: Query, write: Callable[[bytes], object]) -> None:
        async with self._open("GET", path, query, None, {"Accept": "application/vnd.warmpool.frames"}) as chunks:
            buffer = bytearray()
            async for chunk in chunks:
                buffer += chunk
                while len(buffer) >= _FRAME.size:
                    stream, size = _FRAME.unpack_from(buffer)
                    if len(buffer) < (end := _FRAME.size + size):
                        break
                    data = bytes(buffer[_FRAME.size : end])
                    del buffer[:end]
                    if stream != 1:
                        raise from_problem(json.loads(data))
                    if data:  # or else it is a heartbeat
                        write(data)
            if buffer:
                raise _unknown_outcome("the server's answer ended within the file")

    @asynccontextmanager
    async def events(
        self, method: str, path: str, body: Mapping[str, Any] | None, query: Query
    ) -> AsyncIterator[AsyncIterator[Any]]:
        """Gives the events up to the result. To leave early ends the command."""
        content = None if body is None else encode(body)
        async with self._open(method, path, query, content, {"Accept": "application/x-ndjson"}) as chunks:
            yield _events(chunks)

    async def run(
        self,
        path: str,
        body: Mapping[str, Any],
        on_stdout: Sink | None,
        on_stderr: Sink | None,
        on_call: Callable[[Any], Awaitable[None]] | None = None,
    ) -> Any:
        """Runs a job, a command or a script. The result keeps each stream that has no sink."""
        await self._connect()
        sinks = {"stdout": on_stdout, "stderr": on_stderr}
        kept = [name for name, sink in sinks.items() if sink is None]
        query = {"capture": "both" if len(kept) == 2 else kept[0]} if kept else {}
        with running_a_command():
            # Only events have a heartbeat, without which a proxy would cut a silent command.
            if not (on_stdout or on_stderr or on_call) and self._host.startswith(_UNIX):
                return await self.call("POST", path, body)
            async with self.events("POST", path, body, query) as events:
                async for event in events:
                    if sink := sinks.get(event["type"]):
                        await self.runtime.call_back(sink, parse_bytes(event["data"]))
                    elif on_call and event["type"] == "call":
                        await on_call(event["call"])
        return event["result"]

    @asynccontextmanager
    async def _open(
        self,
        method: str,
        path: str,
        query: Query,
        content: bytes | Iterable[bytes] | None,
        headers: Mapping[str, str] = _JSON,
    ) -> AsyncIterator[AsyncIterator[bytes]]:
        transport = await self._connect()
        request = httpx.Request(
            method,
            ("http://localhost" if self._host.startswith(_UNIX) else self._host.rstrip("/")) + path,
            params=query or None,
            headers={**headers, **self._headers},
            content=content if isinstance(content, bytes | None) else self.runtime.body(content),
            extensions={"timeout": self._timeouts},
        )
        try:
            response = await self.runtime.send(transport, request)
        except httpx.TransportError as error:
            raise self._broken(error) from error
        try:
            if not response.is_success:
                raise _failure(response, b"".join([chunk async for chunk in self._receive(response)]))
            yield self._receive(response)
        finally:
            await self.runtime.close(response)

    async def _receive(self, response: httpx.Response) -> AsyncIterator[bytes]:
        try:
            async for chunk in self.runtime.receive(response):
                yield chunk
        except httpx.TransportError as error:
            raise self._broken(error) from error

    async def _connect(self) -> Any:
        """Returns the transport to use."""
        if self._closed:
            raise Error("the client is closed")
        if not self._host and isinstance(self.server, Server):
            self._host = await self.runtime.block(self.server.start)
        if (scope := self._scope()) not in self._transports:
            for old in list(self._transports):
                if self.runtime.has_ended(old[1]):  # a loop that was closed by hand has not told us
                    self._transports.pop(old, None)
            # Only TLS needs the authorities, which are slow to load.
            options = {"verify": self._host.startswith("https:"), "limits": _LIMITS}
            socket = self._host.removeprefix(_UNIX) if self._host.startswith(_UNIX) else None
            forget = partial(self._transports.pop, scope, None)
            self._transports.setdefault(scope, await self.runtime.transport(forget, uds=socket, **options))
        return self._transports[scope]

    def _broken(self, cause: httpx.TransportError) -> UnavailableError:
        unsent = isinstance(cause, httpx.ConnectError | httpx.ConnectTimeout)
        message = f"{'cannot reach' if unsent else 'lost'} the server at {self._host}: {str(cause) or repr(cause)}"
        if isinstance(self.server, Server) and (log := self.server.log()):
            message += f"\n{log}"
        error = UnavailableError(message)
        error.kind = "not_run" if unsent else "unknown"
        return error


async def _events(chunks: AsyncIterator[bytes]) -> AsyncIterator[Any]:
    # httpx's own lines would also end at U+2028 and others, which JSON leaves unescaped.
    pending: list[bytes] = []
    ended = False
    async for chunk in chunks:
        *lines, rest = chunk.split(b"\n")
        for line in lines:
            event = json.loads(b"".join([*pending, line]))
            pending.clear()
            if event["type"] == "error":
                raise from_problem(event["error"])
            ended = event["type"] == "result"
            yield event
        pending.append(rest)
    if not ended:
        raise _unknown_outcome("the server's answer ended before its result")


def _failure(response: httpx.Response, body: bytes) -> Exception:
    try:
        return from_problem(json.loads(body))
    except (ValueError, KeyError, TypeError):  # a proxy's answer, or another program's
        return _unknown_outcome(f"HTTP {response.status_code}, not from a warmpool server: {body[:200]!r}")


def _unknown_outcome(message: str) -> UnavailableError:
    error = UnavailableError(message)
    error.kind = "unknown"
    return error
