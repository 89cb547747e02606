"""What callers pass, and its JSON. The keys are those of the HTTP API."""

import base64
import io
import json
import math
import os
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from datetime import timedelta
from functools import partial
from typing import IO, Any, Literal, Required, TypedDict

from ._errors import InvalidError
from ._names import escape
from ._results import Usage

_CHUNK = 256 * 1024

Cmd = str | Sequence[str]
"""A line for `sh -c`, or a program and its arguments."""

Duration = float | timedelta | str
"""Seconds, or a text such as "5m". `math.inf` means no limit."""

Path = str | os.PathLike[str]

Sink = Callable[[bytes], Awaitable[object] | object]


class Limits(TypedDict, total=False):
    env: Mapping[str, str] | None
    cwd: Path | None
    timeout: Duration | None
    max_output: int | str | None
    keep: Literal["head", "tail", "both"] | None


class Expect(TypedDict, total=False):
    """The output that a command must print to be "ok" and not "wrong"."""

    stdout: Required[str | bytes]
    compare: Literal["lines", "tokens", "exact"] | None
    tolerance: float | None


class CommandOptions(Limits, total=False):
    stdin: str | bytes | Mapping[str, str] | None
    wait_delay: Duration | None
    cpu_time: Duration | None
    memory: int | str | None
    stack: int | str | None
    expect: Expect | None


Files = Mapping[str, str | bytes | Mapping[str, str]]


class Step(CommandOptions, total=False):
    """A further command of a job."""

    cmd: Required[Cmd]
    files: Files | None


class Source(TypedDict, total=False):
    pool: str | None
    image: str | None


class JobOptions(CommandOptions, Source, total=False):
    files: Files | None
    steps: Sequence[Step] | None
    fail_fast: bool | None
    collect: Sequence[str | Mapping[str, str]] | None
    id: str | int | None
    meta: Any


class Job(JobOptions, total=False):
    """A dict with the keys of a line of `warmpool batch`. Contents may also be `bytes`."""

    cmd: Required[Cmd]


class ExecOptions(CommandOptions, total=False):
    merge_stderr: bool
    keep_shell: bool
    user: str | None
    detach_after: Duration | None


class CodeOptions(TypedDict, total=False):
    interpreter: str | None
    timeout: Duration | None
    max_output: int | str | None
    keep: Literal["head", "tail", "both"] | None
    merge_stderr: bool


class WorkspaceOptions(Source, total=False):
    env: Mapping[str, str] | None
    idle_timeout: Duration | None
    max_lifetime: Duration | None


class ScriptOptions(Limits, total=False):
    language: Literal["python", "javascript", "typescript"]
    input: Any
    name: str | None
    tools: Mapping[str, Callable[[Any], Any]]
    on_usage: Callable[[Usage], object] | None
    on_stdout: Sink | None
    on_stderr: Sink | None
    merge_stderr: bool


class PooledScriptOptions(ScriptOptions, Source, total=False):
    pass


def encode(request: Mapping[str, Any]) -> bytes:
    try:
        return json.dumps(_prepare(request), default=_convert, ensure_ascii=False, allow_nan=False).encode()
    except ValueError as error:  # NaN, a cycle, or half a surrogate pair
        raise InvalidError(f"the request has no JSON form: {error}") from None


def as_body(contents: str | bytes | IO[bytes]) -> bytes | Iterable[bytes]:
    if isinstance(contents, str):
        return contents.encode()
    if isinstance(contents, bytes | bytearray | memoryview):
        return bytes(contents)
    if isinstance(contents, io.TextIOBase) or not hasattr(contents, "read"):
        raise TypeError(f'want str, bytes or a file opened with "rb", not {contents!r:.80}')
    return iter(partial(contents.read, _CHUNK), b"")


def as_query(request: Mapping[str, Any]) -> dict[str, str | int | bool]:
    """Spells each value as `encode` would."""
    return dict(json.loads(encode(request)))


def _prepare(request: Mapping[str, Any]) -> dict[str, Any]:
    """Leaves out what is None, so that the server's default holds."""
    prepared = {key: value for key, value in request.items() if value is not None}
    for key in ("timeout", "cpu_time", "detach_after", "idle_timeout", "max_lifetime", "memory", "stack"):
        if prepared.get(key) == math.inf:
            prepared[key] = "none"
    if isinstance(cwd := prepared.get("cwd"), str | os.PathLike):
        prepared["cwd"] = escape(cwd)
    if isinstance(files := prepared.get("files"), Mapping):
        prepared["files"] = {escape(name): content for name, content in files.items()}
    if isinstance(collect := prepared.get("collect"), list | tuple):
        prepared["collect"] = [_escape_name(name) for name in collect]
    if isinstance(stdin := prepared.get("stdin"), Mapping):
        prepared["stdin"] = _escape_name(stdin)
    if isinstance(expect := prepared.get("expect"), Mapping):
        prepared["expect"] = _prepare(expect)
    if isinstance(steps := prepared.get("steps"), list | tuple):
        prepared["steps"] = [_prepare(step) if isinstance(step, Mapping) else step for step in steps]
    return prepared


def _escape_name(name: Path | Mapping[str, Any]) -> object:
    """Takes a path, or a dict such as {"glob": …}."""
    if isinstance(name, Mapping):
        return {key: escape(each) if isinstance(each, str | os.PathLike) else each for key, each in name.items()}
    return escape(name)


def spell_duration(duration: Duration) -> str:
    spelled = str(as_query({"timeout": duration})["timeout"])
    if not (spelled.isascii() and spelled.isprintable() and spelled == spelled.strip()):
        raise InvalidError(f'{duration!r:.80}: want seconds, or a duration such as "5m"')
    return spelled


def _convert(value: object) -> object:
    match value:
        case bytes() | bytearray():
            return {"base64": base64.b64encode(value).decode()}
        case timedelta():
            return value.total_seconds()
        case os.PathLike():
            raise TypeError(f"{value!r} could mean its name or its contents: pass str(path) or path.read_bytes()")
        case Mapping():
            return dict(value)
    raise TypeError(f"a {type(value).__name__} has no JSON form")
