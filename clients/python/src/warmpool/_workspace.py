"""A named container whose files outlast it."""

from collections.abc import Mapping
from typing import Any

from ._http import Connection, segment
from ._place import AsyncPlace
from ._results import Snapshot, WorkspaceInfo, parse


def workspace_path(name: str) -> str:
    return f"/v1/workspaces/{segment(name)}"


class AsyncWorkspace(AsyncPlace):
    """A named container. Its files are saved when it goes idle, and come back with the next call."""

    def __init__(self, connection: Connection, answer: Mapping[str, Any]) -> None:
        self.info = parse(WorkspaceInfo, answer)
        """As of the last call that returned one."""
        super().__init__(connection, workspace_path(self.info.name))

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

    async def resume(self) -> WorkspaceInfo:
        """Restores it now, and not with the next call. A lost workspace goes back to its last save."""
        return await self._update("POST", "/resume")

    async def fork(self, name: str) -> "AsyncWorkspace":
        """Copies its files, its variables and its shell state to a new workspace."""
        answer = await self._connection.call("POST", f"{self._path}/fork", {"name": name})
        return AsyncWorkspace(self._connection, answer)

    async def snapshot(self, name: str, *, with_env: bool = False) -> Snapshot:
        """Copies its files to a snapshot, from which workspaces can be made.

        Its variables and its shell state, which may hold keys, are copied only `with_env`.
        """
        answer = await self._connection.call("POST", f"{self._path}/snapshot", {"name": name, "with_env": with_env})
        return parse(Snapshot, answer)

    async def delete(self) -> None:
        """Removes it with its files."""
        await self._connection.call("DELETE", self._path)

    async def _update(self, method: str, action: str) -> WorkspaceInfo:
        self.info = parse(WorkspaceInfo, await self._connection.call(method, self._path + action))
        return self.info
