"""The main process of a container under Docker, which in a lease runs in the background."""

import asyncio
import shlex
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from .._lease import AsyncLease
from .._process import AsyncProcess

# These only keep a container alive, or wait for a terminal.
_IDLE = {"tail -f /dev/null", "sleep infinity", "sleep inf", "sh", "bash", "python", "python3", "node", ""}

_HEAD_START = 1  # seconds, which is about what Docker's provider gives it by being slow


@dataclass(frozen=True)
class Service:
    """What a compose file says of it. None leaves the image's."""

    entrypoint: Sequence[str] | None = None
    command: Sequence[str] | None = None
    healthcheck: Sequence[str] | None = None
    health_timeout: float = 120
    """In seconds."""


def is_idle(command: Sequence[str]) -> bool:
    return " ".join(command).removeprefix("/usr").removeprefix("/bin/") in _IDLE


async def start(service: Service, lease: AsyncLease, env: dict[str, str]) -> None:
    """Returns once it is healthy. Raises a `RuntimeError` if it fails."""
    image = lease._answer
    entrypoint, command = service.entrypoint, service.command
    if entrypoint is None:
        entrypoint, command = image.get("entrypoint", []), image.get("cmd", []) if command is None else command
    main = [*entrypoint, *(command or [])]
    check = image.get("healthcheck") if service.healthcheck is None else service.healthcheck
    process = None if is_idle(main) else await lease.start(main, env=env)
    deadline = time.monotonic() + service.health_timeout
    if not check:
        await _watch(process, main, _HEAD_START)
    while check and not (result := await lease.exec(list(check), env=env)).ok:
        await asyncio.gather(_watch(process, main, 0.2), asyncio.sleep(0.2))
        if time.monotonic() > deadline:
            raise RuntimeError(f"the health check, {shlex.join(check)}, still fails: {result.stdout + result.stderr}")
    await _watch(process, main, 0.01)


async def _watch(process: AsyncProcess | None, main: list[str], seconds: float) -> None:
    """Raises a `RuntimeError` if it fails within that time."""
    if process is None:
        return
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await process.wait()
    if code := process.info.exit_code:
        said = (await process.output()).data[-2000:].decode(errors="replace")
        raise RuntimeError(
            f"the container's main process, {shlex.join(main)}, exited with code {code}; "
            f"if it needs root, use WarmpoolConfig(root_access=True). It said: {said}"
        )
