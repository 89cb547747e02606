"""What a lease and a workspace have in common."""

import errno
import io
import os
from typing import IO, Unpack

from ._cells import CellResult, InterpreterInfo, parse_cell
from ._http import Connection, running_a_command, segment
from ._names import escape
from ._process import AsyncProcess, list_processes
from ._requests import Cmd, CodeOptions, ExecOptions, Path, ScriptOptions, Sink, as_body
from ._results import FileInfo, ProcessInfo, Result, ScriptResult, parse, parse_file, parse_result
from ._scripts import run_script


class AsyncSandbox:
    """A container that lasts for several calls. A relative path starts at its workdir."""

    def __init__(self, connection: Connection, path: str) -> None:
        self._connection, self._path = connection, path

    async def exec(
        self, cmd: Cmd, *, on_stdout: Sink | None = None, on_stderr: Sink | None = None, **options: Unpack[ExecOptions]
    ) -> Result:
        """Runs a command. A stream that has a callback goes there as it comes, and not into the result."""
        answer = await self._connection.run(f"{self._path}/exec", {"cmd": cmd, **options}, on_stdout, on_stderr)
        return parse_result(answer, options)

    async def run_script(self, source: str, **options: Unpack[ScriptOptions]) -> ScriptResult:
        """Runs a script here. Raises `ScriptError` unless it returns a value."""
        return await run_script(self._connection, f"{self._path}/scripts", source, options)

    async def run_code(
        self, code: str, *, on_stdout: Sink | None = None, on_stderr: Sink | None = None, **options: Unpack[CodeOptions]
    ) -> CellResult:
        """Runs Python in an interpreter that keeps its variables. A timeout or a cancellation interrupts it."""
        return parse_cell(
            await self._connection.run(f"{self._path}/code", {"code": code, **options}, on_stdout, on_stderr)
        )

    async def interpreters(self) -> list[InterpreterInfo]:
        """Lists those that run."""
        answer = await self._connection.call("GET", f"{self._path}/interpreters")
        return [parse(InterpreterInfo, each) for each in answer["interpreters"]]

    async def interrupt_cell(self, interpreter: str = "default") -> None:
        """Interrupts the cell that runs there, if any. Its `run_code` returns what it has, with the status "canceled"."""
        await self._connection.call("POST", f"{self._path}/interpreters/{segment(interpreter)}/interrupt")

    async def restart_interpreter(self, name: str = "default") -> None:
        """Starts an interpreter anew, with no variables."""
        await self._connection.call("POST", f"{self._path}/interpreters/{segment(name)}/restart")

    async def remove_interpreter(self, name: str = "default") -> None:
        """Ends an interpreter, with all that it has started. Raises `NotFoundError` if there is none."""
        await self._connection.call("DELETE", f"{self._path}/interpreters/{segment(name)}")

    async def start(self, cmd: Cmd, **options: Unpack[ExecOptions]) -> AsyncProcess:
        """Starts a background process."""
        with running_a_command():
            answer = await self._connection.call("POST", f"{self._path}/processes", {"cmd": cmd, **options})
        return AsyncProcess(self._connection, self._path, parse(ProcessInfo, answer))

    async def processes(self) -> list[AsyncProcess]:
        """Lists the background processes, running or ended."""
        listed = await list_processes(self._connection, self._path)
        return [AsyncProcess(self._connection, self._path, each) for each in listed]

    async def read(self, path: Path, *, limit: int = 64 << 20) -> bytes:
        """Returns a file's contents. Raises an `OSError` with `EFBIG` if it has more than `limit` bytes."""
        contents = io.BytesIO()

        def keep(data: bytes) -> None:
            if contents.tell() + len(data) > limit:
                raise OSError(errno.EFBIG, f"File larger than the limit of {limit} bytes", os.fspath(path))
            contents.write(data)

        await self._connection.download(f"{self._path}/file", _at(path), keep)
        return contents.getvalue()

    async def read_range(self, path: Path, offset: int, length: int) -> bytes:
        """Returns up to `length` bytes of a file, from `offset` on."""
        contents = io.BytesIO()
        part = {"offset": offset, "length": length or 1}  # to the server, 0 is all
        await self._connection.download(f"{self._path}/file", {**_at(path), **part}, contents.write)
        return contents.getvalue()[:length]

    async def read_to(self, path: Path, file: IO[bytes]) -> None:
        """Copies a file of any size into an open one."""
        await self._connection.download(f"{self._path}/file", _at(path), file.write)

    async def write(self, path: Path, contents: str | bytes | IO[bytes], *, mode: int | None = None) -> None:
        """Writes a file, and makes the folders above it. A failure leaves the file as it was."""
        query = _at(path) if mode is None else _at(path) | {"mode": f"{mode:03o}"}
        await self._connection.upload(f"{self._path}/file", query, as_body(contents))

    async def stat(self, path: Path) -> FileInfo:
        """Describes a file."""
        return parse_file(await self._connection.call("GET", f"{self._path}/stat", query=_at(path)))

    async def lstat(self, path: Path) -> FileInfo:
        """Describes a file, or a symbolic link itself."""
        return parse_file(await self._connection.call("GET", f"{self._path}/lstat", query=_at(path)))

    async def readlink(self, path: Path) -> str:
        """Returns the target of a symbolic link."""
        return str((await self._connection.call("GET", f"{self._path}/link", query=_at(path)))["target"])

    async def rename(self, path: Path, to: Path) -> None:
        """Moves a file or a folder, as `os.rename` does."""
        await self._connection.call("POST", f"{self._path}/rename", query={**_at(path), "to": escape(to)})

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
        await self._connection.upload(f"{self._path}/tar", _at(path), as_body(archive))


def _at(path: Path) -> dict[str, str]:
    return {"path": escape(path)}
