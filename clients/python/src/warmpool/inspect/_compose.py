"""Reading the configs that were written for Inspect's Docker provider."""

import os
import re
import shlex
from collections.abc import Mapping
from typing import Any

import yaml
from inspect_ai.util import ComposeConfig, SandboxEnvironmentConfigType, is_dockerfile

from ._config import WarmpoolConfig

_MAX_FILE = 256 * 1024

_SAME = {
    "image": "image",
    "mem_limit": "memory",
    "cpus": "cpus",
    "pids_limit": "pids_limit",
    "working_dir": "workdir",
    "cap_add": "cap_add",
}
# These only keep a container alive or confine it, which warmpool does anyway.
_NEEDLESS = {"init", "tty", "stdin_open", "stop_grace_period", "cap_drop", "pull_policy", "restart"}
_IDLE = {"tail -f /dev/null", "sleep infinity", "sleep inf", "sh", "bash", "/bin/sh", "/bin/bash", ""}

_BUILD = "warmpool builds no images; build and tag it first, and name the tag"
_WHY = {
    "build": _BUILD,
    "command": "no service is started; start it in the sample's setup script",
    "entrypoint": "no service is started; start it in the sample's setup script",
    "volumes": "give the sample `files`, or mount a folder with WarmpoolConfig(flags=['--volume', ...])",
    "networks": "a container has no network, the full one, or WarmpoolConfig(allow_host=[...])",
    "network_mode": "only none and bridge have a counterpart",
    "ports": "no port is published",
    "privileged": "no container is privileged",
}


class _Loader(yaml.SafeLoader):
    """Leaves a whole number as it was typed unless that is its plain form: YAML 1.1 reads `1000:0` as 60000."""


def _whole_number(loader: _Loader, node: yaml.ScalarNode) -> int | str:
    text = str(loader.construct_scalar(node))
    return int(text) if re.fullmatch(r"0|-?[1-9][0-9]*", text) else text


_Loader.add_constructor("tag:yaml.org,2002:int", _whole_number)


def resolve(config: SandboxEnvironmentConfigType | None) -> WarmpoolConfig:
    """Raises a `ValueError` that explains what warmpool cannot honour."""
    match config:
        case None:
            return WarmpoolConfig()
        case WarmpoolConfig():
            return config
        case ComposeConfig():
            return _from_compose("the ComposeConfig", config.model_dump(exclude_none=True, by_alias=True))
        case str() if config.lower().endswith((".yaml", ".yml")):
            return _from_compose(config, _read(config))
        case str() if is_dockerfile(config):
            raise ValueError(f"{config}: {_BUILD}")
        case str():
            return WarmpoolConfig(image=config)
    raise ValueError(f"want an image, a compose file or a WarmpoolConfig, not a {type(config).__name__}")


def _read(path: str) -> Any:
    try:
        if os.path.getsize(path) > _MAX_FILE:
            raise ValueError(f"{path}: larger than {_MAX_FILE // 1024} KiB")
        with open(path, "rb") as file:
            return yaml.load(file, _Loader)
    except (OSError, yaml.YAMLError, RecursionError) as error:
        raise ValueError(f"{path}: {error}") from None


def _from_compose(source: str, document: Any) -> WarmpoolConfig:
    services = document.get("services") if isinstance(document, dict) else None
    if not isinstance(services, dict) or not services or not all(isinstance(each, dict) for each in services.values()):
        raise ValueError(f"{source}: want a compose file, with `services`")
    if len(services) > 1:
        names = ", ".join(map(str, services))
        raise ValueError(f"{source} has several services ({names}), and a warmpool sandbox is one container")

    settings: dict[str, Any] = {}
    problems = [f"{key}: not supported" for key in ("include", "secrets", "configs") if key in document]
    (service,) = services.values()
    for key, value in service.items():
        try:
            if value is not None and not str(key).startswith("x-") and key not in _NEEDLESS:
                settings |= _translate(key, value)
        except ValueError as error:
            problems.append(f"{key}: {error}")
    if not problems and "image" not in settings:
        problems.append("image: it is missing")
    if problems:
        raise ValueError(
            f"warmpool cannot honour {source}:\n"
            + "".join(f"  {problem}\n" for problem in problems)
            + 'To do without the file, name an image: sandbox=("warmpool", "IMAGE")'
        )
    return WarmpoolConfig(**settings)


def _translate(key: str, value: Any) -> Mapping[str, Any]:
    match key, value:
        case _, str() if "$" in value:
            raise ValueError("variables are not substituted")
        case "pids_limit", -1:
            return {"flags": ["--pids-limit=none"]}
        case _ if key in _SAME:
            return {_SAME[key]: value}
        case "user", str() | int():
            return {"user": str(value)}
        case "read_only", bool():
            return {"writable_root": not value}
        case "network_mode", "none" | "bridge":
            return {"network": "none" if value == "none" else "full"}
        case "environment", dict() | list():
            return {"env": _environment(value)}
        case "deploy", {"resources": {"limits": dict(limits), **more}, **rest} if not (more or rest):
            if limits.keys() <= {"memory", "cpus", "pids"}:
                return {"pids_limit" if name == "pids" else name: limit for name, limit in limits.items()}
        case "command" | "entrypoint", str() | list():
            if " ".join(shlex.split(value) if isinstance(value, str) else map(str, value)) in _IDLE:
                return {}
    raise ValueError(_WHY.get(key, "not supported"))


def _environment(value: dict[Any, Any] | list[Any]) -> dict[str, str]:
    pairs = value.items() if isinstance(value, dict) else ([*str(each).split("=", 1), None][:2] for each in value)
    env = {}
    for name, text in pairs:
        if text is None or "$" in str(text):
            raise ValueError(f"{name}: nothing comes from the host's variables")
        if type(text) not in (str, int):  # YAML has lost how it was spelt
            raise ValueError(f"{name}: put its value in quotes")
        env[str(name)] = str(text)
    return env
