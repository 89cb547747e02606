"""What a lease and a workspace have in common."""

import errno
import io
import os
from collections.abc import AsyncGenerator, Iterable
from functools import partial
from typing import IO, Unpack

from ._http import Connection
from ._requests import Cmd, ExecOptions, Path, ScriptOptions, Sink
from ._results import FileInfo, ProcessInfo, Result, ScriptResult, parse, parse_bytes, parse_file, parse_result
from ._scripts import run_script

_CHUNK = 256 * 1024


class AsyncProcess:
    """A background process. Its stdout and stderr are one stream."""

    def __init__(self, connection: Connection, place: str, info: ProcessInfo) -> None:
        self._connection, self._path = connection, f"{place}/processes/{info.id}"
        self.info = info
        """As of its start, or of the last `wait` or finished `follow`."""

    async def output(self, offset: int = 0) -> bytes:
        """Returns what the container still holds of its output from `offset` on, without waiting for more."""
        page = await self._connection.call("GET", f"{self._path}/output", query={"offset": offset})
        return parse_bytes(page["data"])

    async def follow(self, offset: int = 0) -> AsyncGenerator[bytes]:
        """Yields its output as it comes, until it has ended. To stop early leaves it running."""
        async with self._connection.events("GET", f"{self._path}/output", None, {"offset": offset}) as events:
            async for event in events:
                if event["type"] == "output":
                    yield parse_bytes(event["data"])
        self.info = parse(ProcessInfo, event["result"])

    async def write(self, data: str | bytes, *, end: bool = False) -> None:
        """Writes to its stdin, and with `end` closes that."""
        await self._connection.call("POST", f"{self._path}/stdin", {"data": data, "end": end})

    async def signal(self, name: str = "TERM") -> None:
        """Signals it and all that it started."""
        await self._connection.call("POST", f"{self._path}/signal", {"signal": name})

    async def wait(self) -> ProcessInfo:
        """Waits until it has ended."""
        self.info = parse(ProcessInfo, await self._connection.call("GET", f"{self._path}/wait"))
        return self.info


class AsyncPlace:
    """A container that lasts for several calls. A relative path starts at its workdir."""

    def __init__(self, connection: Connection, path: str) -> None:
        self._connection, self._path = connection, path

    async def exec(
        self, cmd: Cmd, *, on_stdout: Sink | None = None, on_stderr: Sink | None = None, **options: Unpack[ExecOptions]
    ) -> Result:
        """Runs a command. A stream that has a callback goes there as it comes, and not into the result."""
        answer = await self._connection.run(f"{self._path}/exec", {"cmd": cmd, **options}, on_stdout, on_stderr)
        return parse_result(answer)

    async def run_script(self, source: str, **options: Unpack[ScriptOptions]) -> ScriptResult:
        """Runs a script here. Raises `ScriptError` unless it returns a value."""
        return await run_script(self._connection, f"{self._path}/scripts", source, options)

    async def start(self, cmd: Cmd, **options: Unpack[ExecOptions]) -> AsyncProcess:
        """Starts a background process."""
        answer = await self._connection.call("POST", f"{self._path}/processes", {"cmd": cmd, **options})
        return AsyncProcess(self._connection, self._path, parse(ProcessInfo, answer))

    async def processes(self) -> list[AsyncProcess]:
        """Lists the background processes, running or ended."""
        answer = await self._connection.call("GET", f"{self._path}/processes")
        return [AsyncProcess(self._connection, self._path, parse(ProcessInfo, each)) for each in answer["processes"]]

    async def read(self, path: Path, *, limit: int = 64 << 20) -> bytes:
        """Returns a file's contents. Raises an `OSError` with `EFBIG` if it has more than `limit` bytes."""
        contents = io.BytesIO()

        def keep(data: bytes) -> None:
            if contents.tell() + len(data) > limit:
                raise OSError(errno.EFBIG, f"File larger than the limit of {limit} bytes", os.fspath(path))
            contents.write(data)

        await self._connection.download(f"{self._path}/file", _at(path), keep)
        return contents.getvalue()

    async def read_to(self, path: Path, file: IO[bytes]) -> None:
        """Copies a file of any size into an open one."""
        await self._connection.download(f"{self._path}/file", _at(path), file.write)

    async def write(self, path: Path, contents: str | bytes | IO[bytes], *, mode: int | None = None) -> None:
        """Writes a file, and makes the folders above it."""
        query = _at(path) if mode is None else _at(path) | {"mode": f"{mode:03o}"}
        await self._connection.upload(f"{self._path}/file", query, _content(contents))

    async def stat(self, path: Path) -> FileInfo:
        """Describes a file."""
        return parse_file(await self._connection.call("GET", f"{self._path}/stat", query=_at(path)))

    async def listdir(self, path: Path = ".") -> list[FileInfo]:
        """Describes each entry of a folder."""
        answer = await self._connection.call("GET", f"{self._path}/dir", query=_at(path))
        return [parse_file(each) for each in answer["files"]]

    async def remove(self, path: Path, *, recursive: bool = False) -> None:
        """Removes a file or an empty folder, or with `recursive` any."""
        await self._connection.call("DELETE", f"{self._path}/file", query={**_at(path), "recursive": recursive})

    async def read_tar(self, path: Path, file: IO[bytes]) -> None:
        """Copies a folder's contents into an open file, as a tar archive. Unpack it as you would a stranger's."""
        await self._connection.download(f"{self._path}/tar", _at(path), file.write)

    async def write_tar(self, path: Path, archive: bytes | IO[bytes]) -> None:
        """Unpacks a tar archive into a folder."""
        await self._connection.upload(f"{self._path}/tar", _at(path), _content(archive))


def _at(path: Path) -> dict[str, str]:
    return {"path": os.fspath(path)}


def _content(contents: str | bytes | IO[bytes]) -> bytes | Iterable[bytes]:
    if isinstance(contents, str):
        return contents.encode()
    if isinstance(contents, bytes | bytearray | memoryview):
        return bytes(contents)
    if isinstance(contents, io.TextIOBase):
        raise TypeError('the file is open for text; open it with "rb"')
    return iter(partial(contents.read, _CHUNK), b"")
