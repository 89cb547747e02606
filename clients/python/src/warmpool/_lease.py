"""Borrowing a clean container."""

import threading
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

from ._errors import Error
from ._http import Connection, segment
from ._runtime import Blocking, finish
from ._sandbox import AsyncSandbox


def _path(answer: Mapping[str, Any]) -> str:
    return f"/v1/leases/{segment(answer['id'])}"


class AsyncLease(AsyncSandbox):
    """A clean container that is the caller's alone, until its `with` block ends."""

    def __init__(self, connection: Connection, answer: Mapping[str, Any]) -> None:
        super().__init__(connection, _path(answer))
        self.container: str = answer["container"]
        self.workdir: str = answer["workdir"]
        self._answer = answer


@asynccontextmanager
async def borrow(connection: Connection, source: Mapping[str, Any]) -> AsyncIterator[AsyncLease]:
    async def release(answer: Mapping[str, Any]) -> None:
        with suppress(Error):  # then it has ended already, or will by its idle timeout
            await connection.call("DELETE", _path(answer))

    runtime = connection.runtime
    async with connection.turn():
        answer = await runtime.surely(partial(connection.call, "POST", "/v1/leases", source), undo=release)
    lease = AsyncLease(connection, answer)
    released = threading.Event()
    try:
        if idle_ms := answer.get("idle_timeout_ms"):
            arguments = (connection, lease._path, idle_ms / 4000, released)
            threading.Thread(target=_keep_alive, args=arguments, name="warmpool-lease", daemon=True).start()
        yield lease
    finally:
        released.set()
        with runtime.shield():
            await runtime.surely(partial(release, answer))


def _keep_alive(shared: Connection, path: str, interval: float, released: threading.Event) -> None:
    """Runs on a thread, so that a busy event loop does not lose its leases."""
    connection = Connection(Blocking(), shared.server, shared.token)
    while not released.wait(interval):
        with suppress(Error):  # the holder's next call reports it
            finish(connection.call("POST", f"{path}/keepalive"))
    finish(connection.close())
