"""What the server answers, and what `Result.check` raises."""

from __future__ import annotations

import base64
import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, Self, TypeVar

from ._errors import Error
from ._names import escape

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Mismatch:
    """The first place in a command's stdout that differs from `expect`, and the two lines or tokens."""

    line: int
    column: int
    expected: str
    got: str


@dataclass(frozen=True, kw_only=True, repr=False)
class Result:
    """How a job or a command ended. To fail or to time out is a result, not an exception."""

    status: Literal["ok", "wrong", "failed", "timeout", "oom", "running", "error"]
    exit_code: int = -1
    """-1 if there is none, as with the status "error"."""
    stdout: str = ""
    """With U+FFFD for what is not UTF-8. `stdout_bytes` is exact."""
    stderr: str = ""
    stdout_bytes: bytes = b""
    stderr_bytes: bytes = b""
    stdout_truncated: bool = False
    stderr_truncated: bool = False
    signal: str | None = None
    limit: str | None = None
    """A limit that the command ran into, even if it is "ok": "cpu_time", "memory", "processes", "scratch" or "disk"."""
    limit_path: str | None = None
    """The folder that was full, with the limit "scratch"."""
    mismatch: Mismatch | None = None
    forked: bool = False
    """Whether it started from the interpreter of `preload`."""
    process: ProcessInfo | None = None
    """With the status "running": the background process of `detach_after`. Its `output_bytes` follows `stdout`."""
    duration_ms: float = 0
    cpu_ms: float = 0
    max_rss_bytes: int = 0
    error: str | None = None
    """Why there is no verdict, with the status "error"."""
    error_kind: str | None = None
    notice: str | None = None
    """Given once after a workspace was restored: what it has lost."""
    id: str | int | None = None
    meta: Any = None
    container: str | None = None
    image_id: str | None = None
    """The engine's id of the image that it ran in."""
    steps: tuple[Result, ...] = ()
    files: Mapping[str, bytes] = field(default_factory=dict)
    """Those of `collect` that could be read."""
    file_errors: Mapping[str, str] = field(default_factory=dict)
    """Why each of the others could not."""
    _cap_chosen: bool = field(default=False, compare=False)

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    def __repr__(self) -> str:
        shown: dict[str, object] = {"status": self.status, "exit_code": self.exit_code}
        for prefix, each in [("", self), *((f"steps[{index}].", step) for index, step in enumerate(self.steps))]:
            if not each.ok:
                shown[prefix + "status"] = each.status
            for name in ("limit", "limit_path", "mismatch", "stdout_truncated", "stderr_truncated"):
                if value := getattr(each, name):
                    shown[prefix + name] = value
        shown |= {"stdout": self.stdout, "stderr": self.stderr, "error": self.error}
        return f"Result({', '.join(f'{name}={value!r}' for name, value in shown.items())})"

    def check(self) -> Self:
        """Returns the result if it is ok, and raises `CommandError` if not, which for a timeout is a `TimeoutError`.

        It also raises if a stdout was cut, unless `max_output`, `keep` or `expect` was given.
        """
        error = self._truncation() if self.ok else self._failure()
        if error is None:
            return self
        error.result, error.kind = self, self.error_kind
        raise error

    def _truncation(self) -> CommandError | None:
        for number, each in enumerate([self, *self.steps]):
            if each.stdout_truncated and not each._cap_chosen:
                return OutputTruncatedError(
                    f"the stdout of {f'step {number}' if number else 'the command'} was cut after "
                    f"{len(each.stdout_bytes)} bytes: raise max_output, stream it with on_stdout, or choose a part with keep"
                )
        return None

    def _failure(self) -> CommandError:
        what = "the command"
        culprit: Result = self
        for number, step in enumerate(self.steps, 1):
            if not step.ok:
                what, culprit = f"step {number}", step
                break
        if at := culprit.mismatch:
            return CommandError(f"{what} printed {at.got!r} in line {at.line}, where {at.expected!r} was expected")
        if culprit.process:
            return CommandError(f"{what} still runs, as background process {culprit.process.id}")
        if culprit.limit == "cpu_time":
            return CommandTimeoutError(f"{what} used up its processor time, after {culprit.cpu_ms / 1000:.3g} s")
        if culprit.status == "timeout":
            return CommandTimeoutError(f"{what} timed out after {culprit.duration_ms / 1000:.3g} s")
        cause = "ran out of memory" if culprit.status == "oom" else f"exited with {culprit.exit_code}"
        return CommandError(culprit.error or f"{what} {cause}: {culprit.stderr[-500:].strip()}".rstrip(": "))


class CommandError(Error):
    """Raised by `Result.check`."""

    result: Result


class CommandTimeoutError(CommandError, TimeoutError):
    """Raised by `Result.check` for a command that ran out of time."""


class OutputTruncatedError(CommandError):
    """Raised by `Result.check` for a stdout that the default cap cut."""


@dataclass(frozen=True, kw_only=True)
class Usage:
    """The sums of the tokens that a script has reported."""

    input_tokens: int
    output_tokens: int


@dataclass(frozen=True, kw_only=True)
class ScriptResult:
    value: Any = None
    process: Result
    """The interpreter's, with what the script printed."""
    calls: int
    usage: Usage
    runtime: str | None = None
    boundary: Mapping[str, Any] = field(repr=False)
    """What confined the script, as measured in its container."""
    tool_errors: tuple[BaseException, ...] = ()
    """The last 16 exceptions of its tools, but for `ToolError`s. It was told only that the tool failed."""


@dataclass(frozen=True, kw_only=True)
class FileInfo:
    name: str
    type: Literal["file", "dir", "symlink", "other"]
    size: int
    mode: int
    mod_time: datetime


@dataclass(frozen=True, kw_only=True)
class ProcessInfo:
    id: int
    cmd: list[str]
    status: Literal["running", "ok", "failed", "timeout", "oom", "unknown"]
    """It is "unknown", with no `exit_code`, if its container went first."""
    exit_code: int | None = None
    ended_by: str | None = None
    """Why it had to end with a workspace's container, such as "stop", "idle" or "container_lost"."""
    signal: str | None = None
    limit: str | None = None
    started_at: datetime
    output_bytes: int
    notice: str | None = None


@dataclass(frozen=True, kw_only=True)
class Output:
    """A part of a background process's output."""

    data: bytes
    offset: int
    """Where `data` starts. It is later than was asked for if the container no longer holds that."""
    done: bool

    @property
    def end(self) -> int:
        """The offset to ask for next."""
        return self.offset + len(self.data)


@dataclass(frozen=True, kw_only=True)
class WorkspaceInfo:
    name: str
    state: Literal["running", "stopped", "unreachable", "lost"]
    temporary: bool = False
    """Whether it ends with the client that made it, or with the server."""
    pool: str
    image: str
    container: str | None = None
    created_at: datetime
    used_at: datetime
    saved_at: datetime | None = None
    saved_bytes: int
    save_error: str | None = None
    notice: str | None = None


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    name: str
    pool: str
    image: str
    created_at: datetime
    bytes: int


@dataclass(frozen=True, kw_only=True)
class Change:
    """A path that differs between a snapshot and a workspace."""

    kind: Literal["A", "M", "D"]
    """Added, modified or deleted since the snapshot."""
    path: str
    """Relative to the workdir, or after "~/" to HOME. A folder's ends in "/". Odd bytes are as in `listdir`."""


@dataclass(frozen=True, kw_only=True)
class Damage:
    """A workspace or a snapshot that cannot be restored."""

    name: str
    """That of its folder, if its record is unreadable."""
    snapshot: bool
    error: str


@dataclass(frozen=True, kw_only=True)
class CheckReport:
    """How many workspaces and snapshots were checked, and which are damaged."""

    workspaces: int
    snapshots: int
    damaged: tuple[Damage, ...]

    @property
    def ok(self) -> bool:
        return not self.damaged


def parse(cls: type[T], answer: Mapping[str, Any], **converted: Any) -> T:
    """Makes a dataclass of an answer, without the keys that a newer server may have added."""
    names = {each.name for each in dataclasses.fields(cls)}  # type: ignore[arg-type]
    known = {
        key: datetime.fromisoformat(value) if key.endswith(("_at", "_time")) else value
        for key, value in answer.items()
        if key in names
    }
    return cls(**known | converted)


def parse_bytes(data: str | Mapping[str, str]) -> bytes:
    return data.encode() if isinstance(data, str) else base64.b64decode(data["base64"])


def exact_bytes(answer: Mapping[str, Any], stream: str) -> bytes:
    encoded = answer.get(f"{stream}_base64")
    return base64.b64decode(encoded) if encoded else parse_bytes(answer.get(stream, ""))


def parse_result(answer: Mapping[str, Any], request: Mapping[str, Any], *, cap_chosen: bool = False) -> Result:
    """Reads the answer to a request. A step inherits `cap_chosen` from its job."""
    cap_chosen = cap_chosen or any(request.get(key) is not None for key in ("max_output", "keep"))
    steps = zip(answer.get("steps", ()), request.get("steps") or (), strict=False)
    as_asked = {escape(name): name for name in request.get("collect") or () if not isinstance(name, Mapping)}
    collected = {as_asked.get(name, name): file for name, file in answer.get("files", {}).items()}
    errors = {name: file["error"] for name, file in collected.items() if isinstance(file, dict) and "error" in file}
    return parse(
        Result,
        answer,
        mismatch=parse(Mismatch, answer["mismatch"]) if "mismatch" in answer else None,
        process=parse(ProcessInfo, answer["process"]) if "process" in answer else None,
        stdout_bytes=exact_bytes(answer, "stdout"),
        stderr_bytes=exact_bytes(answer, "stderr"),
        steps=tuple(parse_result(step, asked, cap_chosen=cap_chosen) for step, asked in steps),
        files={name: parse_bytes(file) for name, file in collected.items() if name not in errors},
        file_errors=errors,
        _cap_chosen=cap_chosen or request.get("expect") is not None,
    )


def parse_file(answer: Mapping[str, Any]) -> FileInfo:
    return parse(FileInfo, answer, mode=int(answer["mode"], 8))
