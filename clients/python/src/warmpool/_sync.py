"""The blocking classes. Each holds its asynchronous twin, on a runtime that never suspends."""

import functools
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator, Iterable, Iterator
from contextlib import contextmanager
from typing import IO, Any, Concatenate, ParamSpec, Self, TypeVar, Unpack

from ._client import AsyncClient
from ._lease import AsyncLease
from ._private import Private
from ._process import AsyncProcess
from ._requests import Cmd, Duration, ExecOptions, Job, Source, WorkspaceOptions
from ._results import ProcessInfo, Result, WorkspaceInfo
from ._runtime import Blocking, finish
from ._sandbox import AsyncSandbox
from ._workspace import AsyncWorkspace

P = ParamSpec("P")
T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])


def _blocking(method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]) -> Callable[Concatenate[Any, P], T]:
    @functools.wraps(method)
    def blocking(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return finish(method(self._twin, *args, **kwargs))

    return blocking


def _documented_as(twin: object) -> Callable[[F], F]:
    def document(method: F) -> F:
        method.__doc__ = twin.__doc__
        return method

    return document


def _iterate(source: AsyncGenerator[T]) -> Generator[T]:
    try:
        while True:
            try:
                item = finish(anext(source))
            except StopAsyncIteration:
                return
            yield item
    finally:
        finish(source.aclose())


class Process:
    __doc__ = AsyncProcess.__doc__

    def __init__(self, twin: AsyncProcess) -> None:
        self._twin = twin

    @property
    def info(self) -> ProcessInfo:
        """As of its start, or of the last `wait` or finished `follow`."""
        return self._twin.info

    output = _blocking(AsyncProcess.output)
    write = _blocking(AsyncProcess.write)
    signal = _blocking(AsyncProcess.signal)
    wait = _blocking(AsyncProcess.wait)

    @_documented_as(AsyncProcess.follow)
    def follow(self, offset: int = 0) -> Generator[bytes]:
        return _iterate(self._twin.follow(offset))


class Sandbox:
    __doc__ = AsyncSandbox.__doc__

    _twin: AsyncSandbox

    exec = _blocking(AsyncSandbox.exec)
    run_script = _blocking(AsyncSandbox.run_script)
    run_code = _blocking(AsyncSandbox.run_code)
    interpreters = _blocking(AsyncSandbox.interpreters)
    interrupt_cell = _blocking(AsyncSandbox.interrupt_cell)
    restart_interpreter = _blocking(AsyncSandbox.restart_interpreter)
    remove_interpreter = _blocking(AsyncSandbox.remove_interpreter)
    read = _blocking(AsyncSandbox.read)
    read_range = _blocking(AsyncSandbox.read_range)
    read_to = _blocking(AsyncSandbox.read_to)
    write = _blocking(AsyncSandbox.write)
    stat = _blocking(AsyncSandbox.stat)
    lstat = _blocking(AsyncSandbox.lstat)
    readlink = _blocking(AsyncSandbox.readlink)
    rename = _blocking(AsyncSandbox.rename)
    listdir = _blocking(AsyncSandbox.listdir)
    remove = _blocking(AsyncSandbox.remove)
    read_tar = _blocking(AsyncSandbox.read_tar)
    write_tar = _blocking(AsyncSandbox.write_tar)

    @_documented_as(AsyncSandbox.start)
    def start(self, cmd: Cmd, **options: Unpack[ExecOptions]) -> Process:
        return Process(finish(self._twin.start(cmd, **options)))

    @_documented_as(AsyncSandbox.processes)
    def processes(self) -> list[Process]:
        return [Process(each) for each in finish(self._twin.processes())]


class Lease(Sandbox):
    __doc__ = AsyncLease.__doc__

    def __init__(self, twin: AsyncLease) -> None:
        self._twin, self.container, self.workdir = twin, twin.container, twin.workdir


class Workspace(Sandbox):
    __doc__ = AsyncWorkspace.__doc__

    _twin: AsyncWorkspace

    def __init__(self, twin: AsyncWorkspace) -> None:
        self._twin = twin

    @property
    def info(self) -> WorkspaceInfo:
        """As of the last call that returned one."""
        return self._twin.info

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        finish(self._twin.__aexit__())

    refresh = _blocking(AsyncWorkspace.refresh)
    keep_alive = _blocking(AsyncWorkspace.keep_alive)
    checkpoint = _blocking(AsyncWorkspace.checkpoint)
    stop = _blocking(AsyncWorkspace.stop)
    resume = _blocking(AsyncWorkspace.resume)
    snapshot = _blocking(AsyncWorkspace.snapshot)
    diff = _blocking(AsyncWorkspace.diff)
    restore = _blocking(AsyncWorkspace.restore)
    restore_without_undo = _blocking(AsyncWorkspace.restore_without_undo)
    export = _blocking(AsyncWorkspace.export)
    delete = _blocking(AsyncWorkspace.delete)

    @_documented_as(AsyncWorkspace.fork)
    def fork(self, name: str) -> "Workspace":
        return Workspace(finish(self._twin.fork(name)))


class _BlockingClient(AsyncClient):
    _runtime = Blocking()


class Client:
    """Runs jobs, and lends containers. Threads may share one, and it can be pickled for a worker process.

    Args:
        server: A server's host, or the settings of a private one, which starts with the first call and ends with the
            client or this process. The default is `WARMPOOL_HOST`, or else `Private()`.
        image: For jobs, leases and new workspaces that name none. The default is `WARMPOOL_IMAGE`, or else the server's.
        token: The server's. The default is `WARMPOOL_TOKEN`.
        queue_timeout: A call waits for a container while the calls ahead of it get theirs, and raises `ExhaustedError`
            once none has for this long. The default is 5 minutes on a private server. Any other server by default
            gives a call its `--acquire-timeout` in all.
    """

    def __init__(
        self,
        server: str | Private | None = None,
        *,
        image: str | None = None,
        token: str | None = None,
        queue_timeout: Duration | None = None,
    ):
        self._twin = _BlockingClient(server, image=image, token=token, queue_timeout=queue_timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    close = _blocking(AsyncClient.close)
    run = _blocking(AsyncClient.run)
    run_script = _blocking(AsyncClient.run_script)
    snapshots = _blocking(AsyncClient.snapshots)
    delete_snapshot = _blocking(AsyncClient.delete_snapshot)
    export_snapshot = _blocking(AsyncClient.export_snapshot)
    check = _blocking(AsyncClient.check)
    status = _blocking(AsyncClient.status)

    @_documented_as(AsyncClient.map)
    def map(self, jobs: Iterable[Job | Cmd], *, concurrency: int | None = None) -> Generator[Result]:
        return _iterate(self._twin.map(jobs, concurrency=concurrency))

    @_documented_as(AsyncClient.lease)
    @contextmanager
    def lease(self, **source: Unpack[Source]) -> Iterator[Lease]:
        borrowed = self._twin.lease(**source)
        lease = finish(borrowed.__aenter__())
        try:
            yield Lease(lease)
        finally:
            finish(borrowed.__aexit__(None, None, None))

    @_documented_as(AsyncClient.workspace)
    def workspace(
        self,
        name: str | None = None,
        *,
        snapshot: str | None = None,
        archive: bytes | IO[bytes] | None = None,
        **options: Unpack[WorkspaceOptions],
    ) -> Workspace:
        return Workspace(finish(self._twin.workspace(name, snapshot=snapshot, archive=archive, **options)))

    @_documented_as(AsyncClient.workspaces)
    def workspaces(self) -> list[Workspace]:
        return [Workspace(each) for each in finish(self._twin.workspaces())]
