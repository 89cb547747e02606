"""Runs cells, and keeps their variables. The guest's side is internal/guest/interpreter.go.

    descriptor 3, from the guest:  for each cell a line "SIZE MERGE", and then SIZE bytes of code.
    descriptor 4, to the host:     lines of JSON, each {"display": {TYPE: BASE64}}, {"truncated": true} or {"exception": …}.
    descriptor 3, to the guest:    one byte when a cell has ended, and all that it wrote is in the pipes.

SIGINT interrupts a cell, and does nothing between two.
"""

from __future__ import annotations

import builtins
import io
import os
import signal
import sys
from contextlib import suppress

from cell import Cells, describe
from displays import Displays

TYPE_CHECKING = False  # typing is slow to import
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import NoReturn

GUEST, HOST = 3, 4


class Unbuffered(io.BufferedWriter):
    """Unlike the raw file of `python -u`, it finishes a write that a signal has cut short."""

    def write(self, data: object) -> int:
        size = super().write(data)  # type: ignore[arg-type]
        self.flush()
        return size

    def close(self) -> None:
        """A wrapper that a cell has put around it would close it for all later cells, once that is dropped."""


def unbuffer() -> None:
    """Has what Python, C and child processes write arrive in order."""
    for fd, name in ((1, "stdout"), (2, "stderr")):
        raw = io.FileIO(fd, "w", closefd=False)
        raw.name = f"<{name}>"
        stream = io.TextIOWrapper(Unbuffered(raw), "utf-8", "backslashreplace", write_through=True)
        getattr(sys, name).reconfigure(line_buffering=True)  # a preloaded module may hold the old one
        vars(sys).update({name: stream, f"__{name}__": stream})
    with suppress(ImportError):
        import ctypes

        libc, no_buffer = ctypes.CDLL(None), 2
        libc.setvbuf(ctypes.c_void_p.in_dll(libc, "stdout"), None, no_buffer, 0)


def flush() -> None:
    """For a cell that has put buffered streams in place of ours."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()


def find_user_packages() -> None:
    """Python looks for their folder only at its start, and pip makes it with the first package."""
    site = sys.modules.get("site")
    if site and site.ENABLE_USER_SITE and site.USER_SITE not in sys.path and os.path.isdir(site.USER_SITE):
        system = [sys.path.index(each) for each in site.getsitepackages() if each in sys.path]
        sys.path.insert(min(system, default=len(sys.path)), site.USER_SITE)
        site.addsitedir(site.USER_SITE)


class Interpreter:
    def __init__(self) -> None:
        self.pid, self.stderr, self.running = os.getpid(), os.dup(2), False
        self.cells, self.displays = Cells(), Displays(HOST)
        vars(builtins)["display"] = self.displays.display

    def interrupt(self, *_: object) -> None:
        if self.running:
            raise KeyboardInterrupt

    def serve(self) -> NoReturn:
        requests = io.BufferedReader(io.FileIO(GUEST, closefd=False))
        signal.signal(signal.SIGINT, self.interrupt)
        while line := requests.readline():
            size, merge = line.split()
            source = requests.read(int(size)).decode()
            os.dup2(1 if merge == b"true" else self.stderr, 2)
            self.displays.begin_cell()
            error = self.run(source)
            self.displays.in_cell = False
            if os.getpid() != self.pid:  # a fork has run to the end of the cell
                code = error.code if isinstance(error, SystemExit) else error
                os._exit(code if isinstance(code, int) else int(code is not None))
            if error is not None:
                self.displays.send({"exception": describe(error)})
            del error  # its frames may hold much memory
            os.write(GUEST, b"\0")
        os._exit(0)

    def run(self, source: str) -> BaseException | None:
        """Returns what the cell has raised."""
        error = None
        steps: list[Callable[[], None]] = [lambda: self.evaluate(source), self.displays.show_figures, flush]
        for step in steps:
            try:
                try:
                    self.running = True
                    step()
                finally:
                    self.running = False
                    signal.signal(signal.SIGINT, self.interrupt)  # the cell may have set its own
            except BaseException as raised:  # noqa: BLE001
                error = raised if error is None else error
                if isinstance(raised, KeyboardInterrupt):  # drawing could outlast the guest's grace
                    self.displays.close_figures()
        return error

    def evaluate(self, source: str) -> None:
        find_user_packages()
        value = self.cells.run(source)
        if value is not None:
            vars(builtins)["_"] = value
            self.displays.display(value)


def main(path: list[str], _: set[str]) -> NoReturn:
    for fd in (GUEST, HOST):
        os.set_inheritable(fd, False)
    unbuffer()
    interpreter = Interpreter()
    sys.path, sys.argv = path, [""]
    interpreter.serve()
