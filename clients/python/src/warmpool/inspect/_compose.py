"""Reading the configs that were written for Inspect's Docker provider."""

import io
import itertools
import os
import re
import shlex
from pathlib import Path
from typing import Any

import yaml
from dotenv.parser import parse_stream
from inspect_ai.util import ComposeConfig, SandboxEnvironmentConfigType, is_dockerfile
from pydantic import ValidationError

from ._config import WarmpoolConfig
from ._service import Service, is_idle

_MAX_FILE = 256 * 1024

_SAME = {
    "image": "image",
    "mem_limit": "memory",
    "cpus": "cpus",
    "pids_limit": "pids_limit",
    "shm_size": "shm_size",
    "working_dir": "workdir",
    "hostname": "hostname",
    "cap_add": "cap_add",
}
# These only keep a container alive, confine it or describe it, which warmpool does anyway.
_NEEDLESS = {"init", "tty", "stdin_open", "stop_grace_period", "cap_drop", "expose"}

_WHY = {
    "volumes": "only a path of the host is mounted, written as ./SOURCE:/TARGET[:ro]",
    "networks": "a container has no network, the full one, or WarmpoolConfig(allow_host=[...])",
    "network_mode": "only none and bridge have a counterpart",
    "ports": "no port is published",
    "privileged": "no container is privileged",
    "security_opt": "seccomp and no-new-privileges are always on",
    "deploy": "only the limits on memory, cpus and pids have a counterpart, and no device is passed in",
    "memswap_limit": "a container has no swap, so it must equal mem_limit",
    "restart": "a command that ends is not started again",
}


class _Loader(yaml.SafeLoader):
    """Leaves a whole number as it was typed unless that is its plain form: YAML 1.1 reads `1000:0` as 60000."""


def _whole_number(loader: _Loader, node: yaml.ScalarNode) -> int | str:
    text = str(loader.construct_scalar(node))
    return int(text) if re.fullmatch(r"0|-?[1-9][0-9]*", text) else text


_Loader.add_constructor("tag:yaml.org,2002:int", _whole_number)


def resolve(config: SandboxEnvironmentConfigType | None) -> tuple[WarmpoolConfig, Service | None]:
    """Raises a `ValueError` that explains what warmpool cannot honour."""
    match config:
        case None:
            return WarmpoolConfig(), None
        case WarmpoolConfig():
            return config, None
        case ComposeConfig():
            return _from_compose("the ComposeConfig", config.model_dump(exclude_none=True, by_alias=True), Path.cwd())
        case str() if config.lower().endswith((".yaml", ".yml")):
            return _from_compose(config, _read(config), Path(config).absolute().parent)
        case str() if is_dockerfile(config):  # as in the compose file that Inspect writes for one
            idle = Service(command=["tail", "-f", "/dev/null"])
            return WarmpoolConfig(dockerfile=os.path.abspath(config), network="none"), idle
        case str():
            return WarmpoolConfig(image=config), None
    raise ValueError(f"want an image, a compose file or a WarmpoolConfig, not a {type(config).__name__}")


def _read(path: str) -> Any:
    try:
        if os.path.getsize(path) > _MAX_FILE:
            raise ValueError(f"{path}: larger than {_MAX_FILE // 1024} KiB")
        with open(path, "rb") as file:
            return yaml.load(file, _Loader)
    except (OSError, yaml.YAMLError, RecursionError) as error:
        raise ValueError(f"{path}: {error}") from None


def _from_compose(source: str, document: Any, folder: Path) -> tuple[WarmpoolConfig, Service]:
    services = document.get("services") if isinstance(document, dict) else None
    if not isinstance(services, dict) or not services or not all(isinstance(each, dict) for each in services.values()):
        raise ValueError(f"{source}: want a compose file, with `services`")
    if len(services) > 1:
        names = ", ".join(map(str, services))
        raise ValueError(f"{source} has several services ({names}), and a warmpool sandbox is one container")

    (service,) = services.values()
    reader = _Reader(service, document.get("networks") or {}, folder)
    known = ("services", "networks", "volumes", "name", "version")  # a volume matters only where a service has it
    problems = [f"{key}: not supported" for key in map(str, document) if key not in known and not key.startswith("x-")]
    for key, value in service.items():
        try:
            if value is not None and key not in _NEEDLESS and not str(key).startswith("x-"):
                reader.read(key, _literal(value))
        except (ValueError, OSError) as error:
            problems.append(f"{key}: {error}")
    if not problems and not service.get("image") and not service.get("build"):
        problems.append("image: it is missing")
    if not problems:
        try:
            return reader.result()
        except ValidationError as error:
            problems = [f"{each['loc'][0]}: {each['msg']}" for each in error.errors()]
    raise ValueError(
        f"warmpool cannot honour {source}:\n"
        + "".join(f"  {problem}\n" for problem in problems)
        + 'To do without the file, name an image: sandbox=("warmpool", "IMAGE")'
    )


def _literal(value: Any) -> Any:
    """Refuses a variable, and reads `$$` as `$`."""
    values = itertools.count()

    def read(value: Any, depth: int) -> Any:
        if depth > 10 or next(values) > 10_000:  # aliases can make a small file endless
            raise ValueError("it is too large")
        match value:
            case str() if re.search(r"\$[{A-Za-z_]", value.replace("$$", "")):
                raise ValueError("variables are not substituted")
            case str():
                return value.replace("$$", "$")
            case list():
                return [read(each, depth + 1) for each in value]
            case dict():
                return {name: read(each, depth + 1) for name, each in value.items()}
        return value

    return read(value, 0)


class _Reader:
    """Collects what the keys of one service come to."""

    def __init__(self, service: dict[Any, Any], networks: Any, folder: Path) -> None:
        self._service, self._networks, self._folder = service, networks, folder
        self._settings: dict[str, Any] = {}
        self._main: dict[str, Any] = {}
        self._flags: list[str] = []
        self._env: dict[str, str] = {}
        self._env_files: dict[str, str] = {}

    def result(self) -> tuple[WarmpoolConfig, Service]:
        if "dockerfile" in self._settings:
            self._settings.pop("image", None)  # which only names what is built
        config = WarmpoolConfig(**self._settings, env=self._env_files | self._env, flags=tuple(self._flags))
        return config, Service(**self._main)

    def read(self, key: str, value: Any) -> None:
        settings = self._settings
        match key, value:
            case "pids_limit", -1:
                self._flags.append("--pids-limit=none")
            case _ if key in _SAME:
                settings[_SAME[key]] = value
            case "build", str() | dict():
                settings |= _build(value if isinstance(value, dict) else {"context": value}, self._folder)
            case "user", str() | int():
                settings["user"] = str(value)
            case "read_only", bool():
                settings["writable_root"] = not value
            case "network_mode", "none" | "bridge":
                settings["network"] = "none" if value == "none" else "full"
            case "networks", list() if isinstance(self._networks, dict):
                settings["network"] = "full" if any([self._leads_out(name) for name in value]) else "none"  # noqa: C419
            case "extra_hosts", dict() | list():
                settings["add_host"] = (
                    [f"{name}:{ip}" for name, ip in value.items()] if isinstance(value, dict) else value
                )
            case "volumes", list():
                self._flags += [_volume(self._folder, each) for each in value]
            case "ulimits", dict():
                settings["ulimit"] = [f"{name}={_soft_and_hard(limit)}" for name, limit in value.items()]
            case "environment", dict() | list():
                self._env = _environment(value)
            case "env_file", str() | list():
                for name in [value] if isinstance(value, str) else value:
                    self._env_files |= _env_file(self._folder, name)
            case "deploy", {"resources": {"limits": dict(limits), **more}, **rest} if not more and not rest:
                if not limits.keys() <= {"memory", "cpus", "pids"}:
                    raise ValueError(_WHY[key])
                settings |= {"pids_limit" if name == "pids" else name: limit for name, limit in limits.items()}
            case "command" | "entrypoint", str() | list():
                self._main[key] = _words(value)
            case "healthcheck", dict():
                self._main |= _healthcheck(value)
            case "runtime" | "platform", str():
                self._flags.append(f"--{key}={value}")
            case "pull_policy", "always" | "never":
                self._flags.append(f"--pull={value}")
            case "pull_policy", "missing" | "if_not_present":
                pass
            case "restart", _ if value in ("no", False) or is_idle(_words(self._service.get("command") or "")):
                pass
            case "memswap_limit", _ if value == self._service.get("mem_limit"):
                pass
            case ("privileged", False) | ("security_opt", ["no-new-privileges" | "no-new-privileges:true"]):
                pass
            case _:
                raise ValueError(_WHY.get(key, "not supported"))

    def _leads_out(self, name: Any) -> bool:
        """With one service, an internal network leads nowhere."""
        match self._networks.get(str(name)) or {}:
            case dict(network) if (
                network.keys() <= {"driver", "internal"} and network.get("driver", "bridge") == "bridge"
            ):
                return not network.get("internal")
        raise ValueError(_WHY["networks"])


def _build(build: dict[Any, Any], folder: Path) -> dict[str, Any]:
    if others := build.keys() - {"context", "dockerfile", "args", "target"}:
        raise ValueError(f"{', '.join(sorted(map(str, others)))}: not supported")
    if not (context := folder / str(build.get("context", "."))).is_dir():
        raise ValueError(f"the context {context} is not a folder")
    return {
        "dockerfile": str(context / str(build.get("dockerfile", "Dockerfile"))),
        "build_dir": str(context),
        "build_arg": [f"{name}={value}" for name, value in _environment(build.get("args") or {}).items()],
        "build_target": build.get("target"),
    }


def _volume(folder: Path, volume: Any) -> str:
    """Returns the flag for it. Under compose a mount is writable by default."""
    match str(volume).split(":"):
        case [source, target, *mode] if source.startswith(("/", ".", "~")) and mode in ([], ["ro"], ["rw"]):
            return f"--volume={folder / os.path.expanduser(source)}:{target}:{mode[0] if mode else 'rw'}"
    raise ValueError(_WHY["volumes"])


def _words(command: Any) -> list[str]:
    return list(map(str, command)) if isinstance(command, list) else shlex.split(str(command))


def _soft_and_hard(limit: Any) -> str:
    return f"{limit.get('soft')}:{limit.get('hard')}" if isinstance(limit, dict) else str(limit)


def _healthcheck(check: dict[Any, Any]) -> dict[str, Any]:
    """Docker's provider waits for as long as all its tries may take."""
    each = _seconds(check.get("interval", "30s")) + _seconds(check.get("timeout", "30s"))
    if not re.fullmatch(r"[0-9]{1,9}", retries := str(check.get("retries", 3))):
        raise ValueError("retries: want a whole number")
    main: dict[str, Any] = {"health_timeout": _seconds(check.get("start_period", "0s")) + int(retries) * each}
    match ["NONE"] if check.get("disable") else check.get("test"):
        case str(script) | ["CMD-SHELL", str(script)]:
            main["healthcheck"] = ["/bin/sh", "-c", script]
        case ["CMD" | "NONE", *command]:
            main["healthcheck"] = _words(command)
        case test if test is not None:
            raise ValueError("want a test that starts with CMD, CMD-SHELL or NONE")
    return main


def _seconds(duration: Any) -> float:
    units = {"us": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
    part = r"(\d+(?:\.\d+)?)(us|ms|s|m|h)"
    if not re.fullmatch(f"(?:{part})+", str(duration)):
        raise ValueError(f"{duration}: want a duration, such as 1m30s")
    return sum(float(number) * units[unit] for number, unit in re.findall(part, duration))


def _env_file(folder: Path, name: Any) -> dict[str, str]:
    if not isinstance(name, str) or (folder / name).stat().st_size > _MAX_FILE:
        raise ValueError(f"want the path of a file of up to {_MAX_FILE // 1024} KiB")
    env = {}
    for line in parse_stream(io.StringIO((folder / name).read_text(encoding="utf-8-sig"))):
        if line.error:
            raise ValueError(f"{name}, line {line.original.line}: want NAME=VALUE")
        if line.key:
            env[line.key] = line.value if re.search(r"=\s*'", line.original.string) else _literal(line.value)
    return _environment(env)


def _environment(value: dict[Any, Any] | list[Any]) -> dict[str, str]:
    pairs = value.items() if isinstance(value, dict) else ([*str(each).split("=", 1), None][:2] for each in value)
    env = {}
    for name, text in pairs:
        if text is None:
            raise ValueError(f"{name}: nothing comes from the host's variables")
        if type(text) not in (str, int):  # YAML has lost how it was spelt
            raise ValueError(f"{name}: put its value in quotes")
        env[str(name)] = str(text)
    return env
