"""What a task can ask of its sandbox."""

import os
from typing import Literal

from pydantic import BaseModel

from .._private import Private


class WarmpoolConfig(BaseModel, frozen=True, extra="forbid"):
    """Pass it as `SandboxEnvironmentSpec("warmpool", WarmpoolConfig(...))`. None leaves a default in place."""

    image: str | None = None
    env: dict[str, str] = {}
    pool: str | None = None
    """A named pool of the server at `WARMPOOL_HOST`."""

    # The rest are those of `Private`. With `WARMPOOL_HOST` they are the operator's to choose.
    memory: str | int | None = None
    cpus: float | None = None
    pids_limit: int | None = None
    network: Literal["none", "full"] | None = None
    allow_host: tuple[str, ...] = ()
    user: str | None = None
    workdir: str | None = None
    writable_root: bool = False
    cap_add: tuple[str, ...] = ()
    preload: str | None = None
    max_size: int | None = None
    max_buffered: str | int | None = None
    flags: tuple[str, ...] = ()

    def __hash__(self) -> int:
        return hash((self.image, self.pool))  # Inspect keeps configs in sets, and `env` has no hash


def server_of(config: WarmpoolConfig) -> str | Private:
    """Returns the host or the settings of the server that can honour a config."""
    settings = config.model_dump(exclude={"image", "env", "pool"}, exclude_defaults=True)
    if host := os.environ.get("WARMPOOL_HOST"):
        if settings:
            raise ValueError(
                f"the server at WARMPOOL_HOST sets {', '.join(settings)} itself; "
                "name one of its pools with WarmpoolConfig(pool=...), or unset the variable"
            )
        return host
    if config.pool:
        raise ValueError(f"pool {config.pool!r} needs a server: set WARMPOOL_HOST")
    # Inspect bounds the samples at a time. With --no-sandbox-cleanup it returns no container, and would wait for ever.
    size = [] if config.max_size else ["--max-size=none"]
    tools = [] if config.writable_root else ["--scratch=/var/tmp"]  # where Inspect puts its own
    settings["flags"] = [*size, *tools, *config.flags]
    return Private(**settings)
