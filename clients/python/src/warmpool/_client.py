"""The client."""

import os
from collections import deque
from collections.abc import AsyncGenerator, Iterable, Mapping
from contextlib import AbstractAsyncContextManager, suppress
from functools import partial
from typing import IO, Any, ClassVar, Self, Unpack

from ._errors import Error, ExhaustedError, ExistsError, InvalidError, UnavailableError
from ._http import Connection, is_elsewhere, snapshot_path, workspace_path
from ._lease import AsyncLease, borrow
from ._private import Private, Server
from ._requests import (
    Cmd,
    Duration,
    Job,
    JobOptions,
    PooledScriptOptions,
    Sink,
    Source,
    WorkspaceOptions,
    as_body,
    as_query,
    spell_duration,
)
from ._results import CheckReport, Damage, Result, ScriptResult, Snapshot, parse, parse_result
from ._runtime import Asyncio, Pending, Runtime
from ._scripts import run_script
from ._temporary import TemporaryWorkspaces
from ._workspace import AsyncWorkspace

# How many jobs `map` takes for each that runs, so that one slow job does not idle the other containers.
_LOOKAHEAD = 16


class AsyncClient:
    """`Client`, for asyncio. Several event loops may share one."""

    _runtime: ClassVar[Runtime] = Asyncio()

    def __init__(
        self,
        server: str | Private | None = None,
        *,
        image: str | None = None,
        token: str | None = None,
        queue_timeout: Duration | None = None,
    ):
        server = server or os.environ.get("WARMPOOL_HOST") or Private()
        waiting = None if queue_timeout is None else spell_duration(queue_timeout)
        if isinstance(server, Private):
            self._image = None
            self._connection = Connection(self._runtime, Server(server, image), None, queue_timeout=waiting)
        else:
            self._image = image or os.environ.get("WARMPOOL_IMAGE") or None
            token = token or os.environ.get("WARMPOOL_TOKEN")
            self._connection = Connection(self._runtime, server, token, queue_timeout=waiting)
        self._temporaries = TemporaryWorkspaces(self._connection)

    def __getstate__(self) -> dict[str, Any]:
        """A private server is started, so that the workers of this machine share its containers."""
        connection = self._connection
        state: dict[str, Any] = {"server": connection.server, "image": self._image, "token": connection.token}
        if isinstance(own := connection.server, Server):
            state = {"server": own.share(), "private": (own.settings, own.image)}
        return state | {"queue_timeout": connection.queue_timeout}

    def __setstate__(self, state: dict[str, Any]) -> None:
        settings, image = state.pop("private", (None, None))
        if settings and is_elsewhere(state["server"]):
            state |= {"server": settings, "image": image}
        AsyncClient.__init__(self, **state)
        if isinstance(state["server"], str):
            self._image = state.get("image")  # and not the worker's own WARMPOOL_IMAGE

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Closes the connections, and deletes the temporary workspaces. A private server saves the others, and ends."""
        with self._runtime.shield():
            if self._temporaries.end_with_server:
                await self._temporaries.delete_all_undos(self._connection)
            await self._connection.close()
            if isinstance(self._connection.server, Server):
                await self._runtime.block(self._connection.server.close)
            elif self._temporaries:
                await self._runtime.block(self._temporaries.delete_all)

    async def run(
        self, cmd: Cmd, *, on_stdout: Sink | None = None, on_stderr: Sink | None = None, **options: Unpack[JobOptions]
    ) -> Result:
        """Runs a job in a clean container. A stream that has a callback goes there, and not into the result."""
        job = self._with_image({"cmd": cmd, **options})
        async with self._connection.turn():
            return parse_result(await self._connection.run("/v1/jobs", job, on_stdout, on_stderr), job)

    async def map(self, jobs: Iterable[Job | Cmd], *, concurrency: int | None = None) -> AsyncGenerator[Result]:
        """Runs each job in a clean container, and yields the results in the jobs' order.

        `jobs` is read as it is needed, and may be endless. `concurrency` defaults to the server's CPUs. A job that
        is refused or loses its container yields the status "error"; only a server that cannot be used raises.
        """
        if isinstance(jobs, str | Mapping):
            raise TypeError("map takes many jobs; run takes one")
        if concurrency is None:
            status = await self.status()
            concurrency = int(status["cpus"] or max(status["max_containers"], 1))  # a cluster counts no CPUs
        if concurrency < 1:
            raise InvalidError(f"concurrency {concurrency}: want at least 1")
        pending: deque[Pending] = deque()
        failure = None
        async with self._connection.aside() as connection, self._runtime.workers(concurrency) as start:
            source = iter(jobs)
            while True:
                try:
                    job = next(source)
                except Exception as error:  # noqa: BLE001 - it is raised after the results that are due
                    failure = None if isinstance(error, StopIteration) else error
                    break
                request = self._with_image(job if isinstance(job, Mapping) else {"cmd": job})
                pending.append(start(partial(_attempt, connection, request)))
                while pending and (pending[0].done() or len(pending) >= concurrency * _LOOKAHEAD):
                    yield await self._runtime.wait(pending.popleft())
            while pending:
                yield await self._runtime.wait(pending.popleft())
        if failure:
            raise failure

    async def run_script(self, source: str, **options: Unpack[PooledScriptOptions]) -> ScriptResult:
        """Runs a script in a clean container. Raises `ScriptError` unless it returns a value."""
        async with self._connection.turn():
            return await run_script(self._connection, "/v1/scripts", source, self._with_image(options))

    def lease(self, **source: Unpack[Source]) -> AbstractAsyncContextManager[AsyncLease]:
        """Borrows a clean container for the length of a `with` block."""
        return borrow(self._connection, self._with_image(source))

    async def workspace(
        self,
        name: str | None = None,
        *,
        snapshot: str | None = None,
        archive: bytes | IO[bytes] | None = None,
        **options: Unpack[WorkspaceOptions],
    ) -> AsyncWorkspace:
        """Gets a workspace, or makes it. With a name it lasts until it is deleted; with none, until the client ends.

        One that exists takes the given `env` and timeouts. Another `image`, `pool` or `snapshot` raises `ExistsError`.
        So does any `archive`, which is a tar archive to start from: one that `export` wrote, or that of any folder.
        """
        if archive is not None and snapshot is not None:
            raise InvalidError("give a snapshot or an archive, not both")
        make = self._put_workspace if archive is None else partial(self._import_workspace, archive)
        request: dict[str, Any] = {**options, "from": snapshot}
        if name is not None:
            return await make(name, request)
        name = self._temporaries.add()
        try:
            return await make(name, request | {"temporary": self._temporaries.end_with_server})
        except Error as error:
            if error.kind != "unknown":
                self._temporaries.discard(name)
            raise

    async def workspaces(self) -> list[AsyncWorkspace]:
        """Lists the workspaces."""
        answer = await self._connection.call("GET", "/v1/workspaces")
        return [AsyncWorkspace(self._connection, self._temporaries, each) for each in answer["workspaces"]]

    async def snapshots(self) -> list[Snapshot]:
        """Lists the snapshots."""
        return [parse(Snapshot, each) for each in (await self._connection.call("GET", "/v1/snapshots"))["snapshots"]]

    async def delete_snapshot(self, name: str) -> None:
        """Removes a snapshot."""
        await self._connection.call("DELETE", snapshot_path(name))

    async def export_snapshot(self, name: str, file: IO[bytes]) -> None:
        """Copies a snapshot's files into an open file, as a workspace's `export` does."""
        await self._connection.download(f"{snapshot_path(name)}/export", None, file.write)

    async def check(self) -> CheckReport:
        """Reads every save, and names each workspace or snapshot that is damaged."""
        answer = await self._connection.call("POST", "/v1/check")
        return parse(CheckReport, answer, damaged=tuple(parse(Damage, each) for each in answer["damaged"]))

    async def status(self) -> dict[str, Any]:
        """Describes the engine and the pools, as `GET /v1/status` does."""
        return dict(await self._connection.call("GET", "/v1/status"))

    async def _put_workspace(self, name: str, request: Mapping[str, Any]) -> AsyncWorkspace:
        put = partial(self._connection.call, "PUT", workspace_path(name))
        as_new = request if request["from"] else self._with_image(request)
        try:
            answer = await put(as_new)
        except ExistsError:
            if as_new == request:
                raise
            answer = await put(request)  # the client's image is for new workspaces: this one has its own
        return self._adopt(name, answer)

    async def _import_workspace(
        self, archive: bytes | IO[bytes], name: str, request: Mapping[str, Any]
    ) -> AsyncWorkspace:
        if isinstance(archive, str):
            raise TypeError('archive takes bytes or a file opened with "rb", and not the name of one')
        path, query = workspace_path(name), as_query(self._with_image(request))
        query.pop("env", None)  # a URL is no place for secrets
        answer = await self._connection.upload(f"{path}/import", query, as_body(archive), "POST")
        if request.get("env"):
            try:
                answer = await self._connection.call("PUT", path, {"env": request["env"]})
            except BaseException:
                with self._runtime.shield(), suppress(Error):
                    await self._runtime.surely(partial(self._connection.call, "DELETE", path))
                raise
        return self._adopt(name, answer)

    def _adopt(self, name: str, answer: Mapping[str, Any]) -> AsyncWorkspace:
        if answer.get("temporary") and self._temporaries.end_with_server and name not in self._temporaries:
            raise InvalidError(f"workspace {name} could not last, as there is no home folder: set WARMPOOL_STATE_DIR")
        return AsyncWorkspace(self._connection, self._temporaries, answer)

    def _with_image(self, request: Mapping[str, Any]) -> dict[str, Any]:
        if not self._image or request.get("pool") or request.get("image"):
            return dict(request)
        return {**request, "image": self._image}


async def _attempt(connection: Connection, job: Mapping[str, Any]) -> Result:
    while True:
        try:
            return parse_result(await connection.run("/v1/jobs", job, None, None), job)
        except ExhaustedError:
            await connection.runtime.sleep(0.1)
        except (Error, OSError, TypeError) as error:
            if isinstance(error, UnavailableError) or getattr(error, "code", None) == "unauthorized":
                raise
            kind = getattr(error, "kind", None) or "invalid"
            return Result(status="error", error=str(error), error_kind=kind, id=job.get("id"), meta=job.get("meta"))
