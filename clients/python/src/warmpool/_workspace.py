"""A named container whose files outlast it."""

from collections.abc import Mapping
from contextlib import suppress
from typing import IO, Any, Self

from ._errors import NotFoundError
from ._http import Connection, workspace_path
from ._results import Change, Snapshot, WorkspaceInfo, parse
from ._sandbox import AsyncSandbox
from ._temporary import TemporaryWorkspaces


class AsyncWorkspace(AsyncSandbox):
    """A named container. Its files are saved when it goes idle, and come back with the next call.

    The end of a `with` block deletes one that this client made with no name, and leaves any other as it is.
    """

    def __init__(self, connection: Connection, temporaries: TemporaryWorkspaces, answer: Mapping[str, Any]) -> None:
        self._temporaries = temporaries
        self.info = self._parse(answer)
        """As of the last call that returned one."""
        super().__init__(connection, workspace_path(self.info.name))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self.info.name in self._temporaries:
            runtime = self._connection.runtime
            with runtime.shield(), suppress(NotFoundError):
                await runtime.surely(self.delete)

    async def refresh(self) -> WorkspaceInfo:
        """Describes it as it is now."""
        return await self._update("GET", "")

    async def keep_alive(self) -> WorkspaceInfo:
        """Puts off its idle timeout, as any call on its container does."""
        return await self._update("POST", "/keepalive")

    async def checkpoint(self) -> WorkspaceInfo:
        """Saves its files now."""
        return await self._update("POST", "/checkpoint")

    async def stop(self) -> WorkspaceInfo:
        """Saves its files, and gives up its container."""
        return await self._update("POST", "/stop")

    async def resume(self, force: bool = False) -> WorkspaceInfo:
        """Starts it now, and not with the next call. A paused one is unpaused, and a lost one goes back to its last save.

        With `force`, a container that stays out of reach is removed, as if it had been killed.
        """
        return await self._update("POST", "/resume", {"force": force})

    async def fork(self, name: str) -> "AsyncWorkspace":
        """Copies its files, its variables and its shell state to a new workspace, which is not temporary."""
        answer = await self._connection.call("POST", f"{self._path}/fork", {"name": name})
        return AsyncWorkspace(self._connection, self._temporaries, answer)

    async def snapshot(self, name: str, *, with_env: bool = False) -> Snapshot:
        """Copies its files to a snapshot, from which workspaces can be made.

        Its variables and its shell state, which may hold keys, are copied only `with_env`.
        """
        answer = await self._connection.call("POST", f"{self._path}/snapshot", {"name": name, "with_env": with_env})
        return parse(Snapshot, answer)

    async def diff(self, snapshot: str) -> list[Change]:
        """Saves its files, and lists what has changed since a snapshot."""
        answer = await self._connection.call("GET", f"{self._path}/diff", query={"snapshot": snapshot})
        return [parse(Change, each) for each in answer["changes"]]

    async def restore(self, snapshot: str) -> Snapshot:
        """Ends its processes, and puts a snapshot's files back. It keeps its variables.

        Returns a new snapshot of the files that it had, whose restore undoes this one. That of a temporary
        workspace is deleted with it.
        """
        answer = await self._connection.call("POST", f"{self._path}/restore", {"snapshot": snapshot})
        self.info, undo = self._parse(answer["workspace"]), parse(Snapshot, answer["undo"])
        self._temporaries.add_undo(self.info.name, undo.name)
        return undo

    async def restore_without_undo(self, snapshot: str) -> None:
        """As `restore`, but the files that it had are gone for good. Those may be too large to save, or damaged."""
        answer = await self._connection.call("POST", f"{self._path}/restore", {"snapshot": snapshot, "no_undo": True})
        self.info = self._parse(answer["workspace"])

    async def export(self, file: IO[bytes]) -> None:
        """Saves its files, and copies them into an open file as a tar archive, below workdir/ and home/.

        After an error, what was written is not whole. Unpack it as you would a stranger's.
        """
        await self._connection.download(f"{self._path}/export", None, file.write)

    async def delete(self) -> None:
        """Removes it with its files."""
        await self._connection.call("DELETE", self._path)
        await self._temporaries.delete_undos(self._connection, self.info.name)
        self._temporaries.discard(self.info.name)

    async def _update(self, method: str, action: str, body: Mapping[str, Any] | None = None) -> WorkspaceInfo:
        self.info = self._parse(await self._connection.call(method, self._path + action, body))
        return self.info

    def _parse(self, answer: Mapping[str, Any]) -> WorkspaceInfo:
        return parse(WorkspaceInfo, answer, temporary=answer.get("temporary") or answer["name"] in self._temporaries)
