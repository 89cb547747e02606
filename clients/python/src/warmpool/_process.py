"""A background process."""

from collections.abc import AsyncGenerator
from signal import Signals

from ._errors import NotFoundError, OutputGapError
from ._http import Connection
from ._results import Output, ProcessInfo, parse, parse_bytes


async def list_processes(connection: Connection, sandbox_path: str) -> list[ProcessInfo]:
    return [
        parse(ProcessInfo, each) for each in (await connection.call("GET", f"{sandbox_path}/processes"))["processes"]
    ]


class AsyncProcess:
    """A background process. Its stdout and stderr are one stream, of which the container holds the last MiB."""

    def __init__(self, connection: Connection, sandbox_path: str, info: ProcessInfo) -> None:
        self._connection, self._sandbox_path = connection, sandbox_path
        self.info = info
        """As of its start, or of the last `wait` or finished `follow`."""

    async def output(self, offset: int = 0) -> Output:
        """Returns what is still held of its output from `offset` on, without waiting for more."""
        page = await self._connection.call("GET", await self._route("output"), query={"offset": offset})
        return parse(Output, page, data=parse_bytes(page["data"]))

    async def follow(self, offset: int = 0) -> AsyncGenerator[bytes]:
        """Yields its output as it comes, until it has ended. To stop early leaves it running.

        Raises `OutputGapError` if the container has dropped a part that was not yet read.
        """
        async with self._connection.events("GET", await self._route("output"), None, {"offset": offset}) as events:
            async for event in events:
                if event["type"] == "output":
                    if event["offset"] > offset:
                        raise _gap(offset, event["offset"])
                    data = parse_bytes(event["data"])
                    offset = event["offset"] + len(data)
                    yield data
        self.info = parse(ProcessInfo, event["result"])

    async def write(self, data: str | bytes, *, end: bool = False) -> None:
        """Writes to its stdin, and with `end` closes that."""
        await self._connection.call("POST", await self._route("stdin"), {"data": data, "end": end})

    async def signal(self, signal: str | Signals = "TERM") -> None:
        """Signals it and all that it started."""
        name = signal.name if isinstance(signal, Signals) else signal
        await self._connection.call("POST", await self._route("signal"), {"signal": name})

    async def wait(self) -> ProcessInfo:
        """Waits until it has ended."""
        self.info = parse(ProcessInfo, await self._connection.call("GET", await self._route("wait")))
        return self.info

    async def _route(self, action: str) -> str:
        """A workspace never reuses an id, but one that is deleted and made again under its name counts from 1."""
        known = {(each.id, each.started_at) for each in await list_processes(self._connection, self._sandbox_path)}
        if (self.info.id, self.info.started_at) not in known:
            raise NotFoundError(f"process {self.info.id} was deleted with its workspace, or has been forgotten")
        return f"{self._sandbox_path}/processes/{self.info.id}/{action}"


def _gap(start: int, end: int) -> OutputGapError:
    error = OutputGapError(
        f"{end - start} bytes of output are gone: the process printed faster than it was read, and only its last MiB "
        f"is held. follow({end}) goes on after them; to have it all, send the output to a file"
    )
    error.missed, error.offset = end - start, end
    return error
