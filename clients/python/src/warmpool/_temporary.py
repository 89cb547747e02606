"""The workspaces that a client made with no name."""

import atexit
import logging
import os
import secrets
from contextlib import suppress

from ._errors import Error, NotFoundError
from ._http import Connection, snapshot_path, workspace_path
from ._runtime import Blocking, finish

logger = logging.getLogger("warmpool")

_DELETE_TIMEOUT = 30  # seconds


class TemporaryWorkspaces:
    """Names them, and on a shared server deletes them when the client or the interpreter ends.

    A private server does that itself. A shared one is not asked to, since it would do so at its own restart.
    """

    def __init__(self, connection: Connection) -> None:
        self._server, self._token = connection.server, connection.token
        self._makers: dict[str, int] = {}  # process ids: a forked child leaves its parent's alone
        self._undos: dict[str, list[str]] = {}  # by workspace, the snapshots that its restores made
        self._registered = False
        self.end_with_server = not isinstance(self._server, str)

    def __contains__(self, name: str) -> bool:
        return name in self._makers

    def __len__(self) -> int:
        return len(self._makers)

    def add(self) -> str:
        """Returns a new name. Call it before the request, whose answer may never come."""
        if not (self.end_with_server or self._registered):
            self._registered = True
            atexit.register(self.delete_all)
        name = f"temporary-{secrets.token_hex(8)}"
        self._makers[name] = os.getpid()
        return name

    def add_undo(self, name: str, snapshot: str) -> None:
        """Has a snapshot that nobody asked for go with its workspace, if that is one of these."""
        if name in self:
            self._undos.setdefault(name, []).append(snapshot)

    async def delete_undos(self, connection: Connection, name: str) -> None:
        for snapshot in self._undos.get(name, ()):
            with suppress(NotFoundError):
                await connection.call("DELETE", snapshot_path(snapshot))
        self._undos.pop(name, None)

    async def delete_all_undos(self, connection: Connection) -> None:
        """Is for a private server, which removes only the workspaces by itself. A failure is logged."""
        try:
            for name in self._own():
                await self.delete_undos(connection, name)
        except Error as error:
            logger.warning("could not delete the snapshots of the temporary workspaces: %s", error)

    def _own(self) -> list[str]:
        return [name for name, maker in self._makers.copy().items() if maker == os.getpid()]

    def discard(self, name: str) -> None:
        self._makers.pop(name, None)
        self._undos.pop(name, None)

    def delete_all(self) -> None:
        """Blocks, on a connection of its own: at exit there is no event loop. A failure is logged."""
        connection = Connection(Blocking(), self._server, self._token, timeout=_DELETE_TIMEOUT)
        failure: Error | None = None
        left = []
        for name in self._own():
            try:
                if failure and not failure.code:  # a silent server is waited for only once
                    raise failure
                with suppress(NotFoundError):
                    finish(connection.call("DELETE", workspace_path(name)))
                finish(self.delete_undos(connection, name))
            except Error as error:
                failure = error
                left.append(name)
            self.discard(name)
        finish(connection.close())
        atexit.unregister(self.delete_all)
        if left:
            logger.warning("could not delete the temporary workspaces %s: %s", ", ".join(left), failure)
