"""What an interpreter answers."""

import base64
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from ._results import exact_bytes, parse


@dataclass(frozen=True, kw_only=True)
class CellException:
    """What a cell has raised."""

    name: str
    message: str
    traceback: str


@dataclass(frozen=True, kw_only=True, repr=False)
class CellResult:
    """How a cell ended. To raise or to time out is a result, not an exception."""

    status: Literal["ok", "failed", "timeout", "oom", "canceled"]
    stdout: str = ""
    stderr: str = ""
    results: tuple[Mapping[str, Any], ...] = ()
    """What it displayed and the value of its last line, each by MIME type. An image is `bytes`, and JSON is parsed."""
    exception: CellException | None = None
    state_lost: Literal["before", "during"] | None = None
    """The variables of earlier cells were lost before this one, which ran without them, or during it."""
    notice: str | None = None
    """Says that in words, and what else a restored workspace has lost."""
    stdout_bytes: bytes = b""
    stderr_bytes: bytes = b""
    stdout_truncated: bool = False
    stderr_truncated: bool = False
    results_truncated: bool = False
    exit_code: int = 0
    """The interpreter's, if it has ended."""
    signal: str | None = None
    limit: str | None = None
    limit_path: str | None = None
    forked: bool = False
    duration_ms: float = 0

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    @property
    def text(self) -> str | None:
        """The plain text of the last result, if there is one."""
        return self.results[-1].get("text/plain") if self.results else None

    def __repr__(self) -> str:
        names = ("status", "stdout", "stderr", "exception", "state_lost", "limit", "results_truncated")
        shown = {name: getattr(self, name) for name in names} | {"results": [list(each) for each in self.results]}
        return f"CellResult({', '.join(f'{name}={value!r}' for name, value in shown.items() if value)})"


@dataclass(frozen=True, kw_only=True)
class InterpreterInfo:
    name: str
    started_at: datetime
    cells: int
    busy: bool


def parse_cell(answer: Mapping[str, Any]) -> CellResult:
    return parse(
        CellResult,
        answer,
        results=tuple({mime: _decode(mime, form) for mime, form in each.items()} for each in answer["results"]),
        exception=parse(CellException, answer["exception"]) if answer["exception"] else None,
        stdout_bytes=exact_bytes(answer, "stdout"),
        stderr_bytes=exact_bytes(answer, "stderr"),
    )


def _decode(mime: str, form: Any) -> Any:
    as_it_is = mime.startswith("text/") or mime.endswith(("/json", "+json", "+xml", "/javascript"))
    return form if as_it_is else base64.b64decode(form)
