"""A sample's sandbox is a lease."""

import asyncio
import errno
import logging
import math
import os
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager
from typing import Any, Literal, overload
from weakref import WeakKeyDictionary

from inspect_ai._util.error import PrerequisiteError  # not exported, but what Inspect shows without a traceback
from inspect_ai.util import (
    ExecResult,
    OutputLimitExceededError,
    SandboxEnvironment,
    SandboxEnvironmentConfigType,
    SandboxEnvironmentLimits,
    SandboxTimeoutError,
    SandboxUnavailableError,
    SandboxUserUnsupportedError,
    sandboxenv,
)

from .._errors import Error, ExhaustedError, LostError, NotFoundError, RefusedError, UnavailableError
from .._lease import AsyncLease
from ._as_user import read_as, write_as
from ._clients import Clients
from ._compose import resolve
from ._config import WarmpoolConfig, describe_confinement
from ._service import start

logger = logging.getLogger("warmpool")

_OUT_OF_MEMORY = "warmpool: a process ran out of memory, and was killed\n"

_clients_by_loop: WeakKeyDictionary[asyncio.AbstractEventLoop, Clients] = WeakKeyDictionary()


def _clients() -> Clients:
    return _clients_by_loop.setdefault(asyncio.get_running_loop(), Clients())


@sandboxenv(name="warmpool")
class WarmpoolSandbox(SandboxEnvironment):
    """A clean container for one sample.

    It has no `default_concurrency`, which would have Inspect sleep up to a second before each sample.
    """

    def __init__(self, lease: AsyncLease, env: dict[str, str], held: AsyncExitStack) -> None:
        super().__init__()
        self._lease, self._env, self._held = lease, env, held

    @classmethod
    def config_files(cls) -> list[str]:
        # A file that Docker's provider would use is honoured or explained, never passed over.
        return ["compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml", "Dockerfile"]

    @classmethod
    def config_deserialize(cls, config: dict[str, Any]) -> WarmpoolConfig:
        return WarmpoolConfig(**config)

    def default_polling_interval(self) -> float:
        return 0.2

    @classmethod
    async def task_init(cls, task_name: str, config: SandboxEnvironmentConfigType | None) -> None:
        clients = _clients()
        try:
            resolved, _ = resolve(config)
            async with clients.use(resolved) as (client, image):
                await client.status()
                if image:  # an image that cannot be had stops the task, and not each sample
                    try:
                        await client.run(["true"], image=image)
                    except Error as error:
                        if not _is_full(error):
                            raise
        except (ValueError, Error) as error:
            raise PrerequisiteError(str(error)) from None
        if not clients.reported and not os.environ.get("WARMPOOL_HOST") and (limits := describe_confinement(resolved)):
            clients.reported = True
            logger.warning("warmpool confines each sample: %s. WarmpoolConfig changes that.", "; ".join(limits))

    @classmethod
    async def task_cleanup(cls, task_name: str, config: SandboxEnvironmentConfigType | None, cleanup: bool) -> None:
        if not cleanup:
            logger.warning("warmpool keeps a sample's container only until this process ends")
        await _clients().end_eval()

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        resolved, service = resolve(config)
        async with AsyncExitStack() as held:
            client, image = await held.enter_async_context(_clients().use(resolved))
            while True:
                try:
                    lease = await held.enter_async_context(client.lease(pool=resolved.pool, image=image))
                    break
                except Error as error:
                    if not _is_full(error):
                        raise
                    logger.warning("a sample is still waiting for a container: %s", error)
                    await asyncio.sleep(1)
            if service:
                await start(service, lease, resolved.env)
            return {"default": cls(lease, resolved.env, held.pop_all())}

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: SandboxEnvironmentConfigType | None,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        for environment in environments.values():
            await environment.as_type(WarmpoolSandbox)._held.aclose()

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        env = self._env | (env or {})
        if any("\0" in text for text in [*cmd, *env.values(), cwd or ""]):
            raise ValueError("embedded null byte")  # Inspect tells the model of an error with these words
        try:
            with _translated(user):
                result = await self._lease.exec(
                    cmd,
                    stdin=input,
                    cwd=cwd or None,
                    env=env,
                    user=user,
                    timeout=timeout or math.inf,
                    max_output=min(SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE, 64 << 20),
                    keep="tail",
                )
        except Error as error:
            if isinstance(error, RefusedError) or error.kind not in ("not_run", "invalid"):
                raise
            return ExecResult(False, 126, "", str(error))  # as for a missing cwd: a model's mistake ends no eval
        if result.status == "timeout":
            output = result.stdout + result.stderr
            raise SandboxTimeoutError(f"Command timed out after {timeout} seconds", output or None, reason="command")
        denied = (
            result.stderr.endswith(f"{cmd[0]}: permission denied\n") or f"warmpool: {cmd[0]}: uid " in result.stderr
        )
        if result.exit_code == 126 and denied:
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), cmd[0])
        stderr = result.stderr
        if result.status == "oom" or result.limit == "memory":  # an ExecResult has no other place for it
            stderr += ("\n" if stderr and not stderr.endswith("\n") else "") + _OUT_OF_MEMORY
        return ExecResult(result.ok, result.exit_code, result.stdout, stderr)

    async def write_file(self, file: str, contents: str | bytes, *, user: str | None = None) -> None:
        with _translated(user):
            if user is None:
                await self._lease.write(file, contents)
            else:
                await write_as(self._lease, user, file, contents)

    @overload
    async def read_file(self, file: str, text: Literal[True] = True, *, user: str | None = None) -> str: ...

    @overload
    async def read_file(self, file: str, text: Literal[False], *, user: str | None = None) -> bytes: ...

    async def read_file(self, file: str, text: bool = True, *, user: str | None = None) -> str | bytes:
        limit = SandboxEnvironmentLimits.MAX_READ_FILE_SIZE
        try:
            with _translated(user):
                if user is None:
                    data = await self._lease.read(file, limit=limit)
                else:
                    data = await read_as(self._lease, user, file, limit)
        except OSError as error:
            if error.errno == errno.EFBIG:
                raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR, None) from None
            raise
        return data.decode() if text else data


@contextmanager
def _translated(user: str | None) -> Iterator[None]:
    try:
        yield
    except (LostError, NotFoundError, UnavailableError) as error:
        raise SandboxUnavailableError(str(error)) from error
    except RefusedError as error:
        if user is None:
            raise
        raise SandboxUserUnsupportedError(str(error)) from error


def _is_full(error: Error) -> bool:
    """Says whether the server is at its limit on containers, or on the images in use at once."""
    return isinstance(error, ExhaustedError) or error.code == "over_limit"
