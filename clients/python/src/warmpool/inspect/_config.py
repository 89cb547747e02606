"""What a task can ask of its sandbox."""

import os
from typing import Literal

from pydantic import BaseModel

from .._private import Private

BUILD_FIELDS = ("setup", "dockerfile", "build_dir", "build_arg", "build_target")


class WarmpoolConfig(BaseModel, frozen=True, extra="forbid"):
    """Pass it as `SandboxEnvironmentSpec("warmpool", WarmpoolConfig(...))`. None leaves a default in place."""

    image: str | None = None
    env: dict[str, str] = {}
    pool: str | None = None
    """A named pool of the server at `WARMPOOL_HOST`."""

    # The rest are those of `Private`. With `WARMPOOL_HOST` they are the operator's to choose.
    setup: tuple[str, ...] = ()
    dockerfile: str | None = None
    build_dir: str | None = None
    build_arg: tuple[str, ...] = ()
    build_target: str | None = None
    memory: str | int | None = None
    cpus: float | None = None
    pids_limit: int | None = None
    shm_size: str | int | None = None
    ulimit: tuple[str, ...] = ()
    network: Literal["none", "full"] | None = None
    allow_host: tuple[str, ...] = ()
    hostname: str | None = None
    add_host: tuple[str, ...] = ()
    user: str | None = None
    workdir: str | None = None
    home: str | None = None
    use_entrypoint: bool = False
    root_access: bool = False
    writable_root: bool = False
    cap_add: tuple[str, ...] = ()
    preload: str | None = None
    max_size: int | None = None
    max_buffered: str | int | None = None
    flags: tuple[str, ...] = ()

    def __hash__(self) -> int:
        return hash((self.image, self.dockerfile, self.pool))  # Inspect keeps configs in sets, and `env` has no hash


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
    settings = {name: value for name, value in settings.items() if name not in BUILD_FIELDS}
    # Inspect bounds the samples at a time. With --no-sandbox-cleanup it returns no container, and would wait for ever.
    size = [] if config.max_size else ["--max-size=none"]
    tools = [] if config.writable_root or config.root_access else ["--scratch=/var/tmp"]  # where Inspect puts its own
    brief = "--idle-timeout=30s"  # a task may have an image for each sample
    settings["flags"] = [*size, *tools, brief, *config.flags]
    return Private(**settings)


def describe_confinement(config: WarmpoolConfig) -> list[str]:
    """Returns what Inspect's Docker provider would allow, and a config leaves to warmpool's defaults."""
    flags = {flag.partition("=")[0].removeprefix("--").replace("-", "_") for flag in config.flags}
    stated = flags | config.model_dump(exclude_unset=True).keys()
    defaults = [
        ("no network", {"network", "allow_host"}),
        ("no root, even if the image's USER is", {"user", "root_access"}),
        ("a read-only root", {"writable_root", "root_access"}),
        ("no capabilities", {"cap_add", "root_access"}),
        ("2 GiB", {"memory"}),
        ("1 CPU", {"cpus"}),
        ("256 processes", {"pids_limit"}),
    ]
    return [text for text, settings in defaults if not settings & stated]
