"""Loads and runs a command's program, as the interpreter does with FILE, -c, -m or -."""

from __future__ import annotations

import os
import stat
import sys
from _frozen_importlib_external import SourceFileLoader
from _io import BufferedWriter, StringIO, _RawIOBase
from types import FunctionType, MethodType

import ending
import libc

TYPE_CHECKING = False  # typing is slow to import
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from types import CodeType
    from typing import NoReturn


class Cold(Exception):
    """Only a new interpreter would give this command's result."""


class Program:
    def __init__(self, args: list[str]) -> None:
        """Takes what follows the interpreter's name."""
        self.kind, self.args = args[0], args
        self.main = vars(sys.modules["__main__"])
        self.is_file = self.kind not in ("-c", "-m")
        self.close: Callable[[], object]  # the program itself: see run

    def folder(self) -> str:
        """Returns what comes first in sys.path."""
        if self.kind in ("-c", "-"):
            return ""
        return os.getcwd() if self.kind == "-m" else os.fsdecode(libc.real_folder(os.fsencode(self.kind)))

    def load(self) -> None:
        if self.kind == "-m":
            if self.args[1] in sys.modules and "." in self.args[1] or self.args[1] + ".__main__" in sys.modules:
                raise Cold  # runpy would warn of that
            import runpy

            sys.argv[:] = ["-m", *self.args[2:]]
            self.close = MethodType(vars(runpy)["_run_module_as_main"], self.args[1])
            return
        if self.kind == "-c":
            sys.argv[:] = ["-c", *self.args[2:]]
            code = compile_quietly(self.args[1], "<string>")
            show_source_in_tracebacks(code, self.args[1])
        else:
            sys.argv[:] = self.args
            code = self.load_stdin() if self.kind == "-" else self.load_file()
            self.main.update(__file__=code.co_filename, __cached__=None)
        self.close = FunctionType(code, self.main)

    def load_file(self) -> CodeType:
        name = self.kind if sys.hexversion < 0x03090000 else os.path.join(os.getcwd(), self.kind)
        if not stat.S_ISREG(os.stat(name).st_mode) or name.endswith(".pyc"):
            raise Cold
        with open(name, "rb", buffering=0) as file:
            code = compile_quietly(file.read(), name)
        self.main["__loader__"] = SourceFileLoader("__main__", name)
        return code

    def load_stdin(self) -> CodeType:
        with open(0, "rb", buffering=0, closefd=False) as stdin:
            source = stdin.read()
        try:
            return compile_quietly(source, "<stdin>")
        except Exception:  # the cold interpreter must read it again
            with open(libc.memory_file(), "wb") as copy:
                copy.write(source)
                copy.seek(0)
                os.dup2(copy.fileno(), 0)
            raise

    def run(self, exit: ending.Exit) -> NoReturn:
        """Runs the program with no frame below it, so that its stack and recursion depth are as in a cold start.

        Only C can make such a call. So an exception unwinds every frame, and its hook returns a generator that is
        suspended in `yield from self`. The interpreter drops that, which calls self.close from C and then resumes the
        generator with the outcome.
        """
        hook = sys.excepthook
        if sys.hexversion >= 0x030C0000:
            self.close = wrap_exception(self.close)

        def start(*_: object) -> object:
            sys.excepthook = hook
            for name in ("last_type", "last_value", "last_traceback", "last_exc"):
                vars(sys).pop(name, None)
            generator = self.supervise(exit)
            next(generator)
            # A slice drops its step first. Inside the end of a tuple or an instance, the interpreter would put off
            # freeing whatever is nested deeply until that end is over, and so for the whole program.
            return slice(exit.last_object(), None, generator)

        sys.excepthook = start
        raise Exception  # noqa: TRY002

    def __iter__(self) -> Program:
        return self

    def __next__(self) -> None:
        return None

    def supervise(self, exit: ending.Exit) -> Iterator[None]:
        try:
            yield from self
        except ending.Anything as raised:
            error = ending.unwrap(raised)
        main, self.main = self.main, {}
        del self.close  # the end of __main__ must not wait for this frame
        status, interrupted = ending.conclude(error, main if self.is_file else None)
        del error, main
        exit.arm(status, interrupted)


def wrap_exception(run: Callable[[], object]) -> Callable[[], object]:
    """Returns a C function that calls run, and raises Ended with run's exception as its context.

    Since Python 3.12, `yield from` would swallow a StopIteration. A buffered file's close chains exceptions that way.
    """
    file = BufferedWriter(FailsToClose(), 1)
    vars(file)["flush"] = run
    return file.close


class FailsToClose(_RawIOBase):
    def writable(self) -> bool:
        return True

    def close(self) -> None:
        _RawIOBase.close(self)
        raise ending.Ended


def compile_quietly(source: str | bytes, name: str) -> CodeType:
    """Leaves errors and warnings to a cold interpreter, whose reading of a file words them differently."""
    if isinstance(source, bytes):
        source.decode()
    stderr, sys.stderr = sys.stderr, StringIO()
    try:
        code = compile(source, name, "exec", dont_inherit=True)
        if sys.stderr.tell() > 0:
            raise Cold
        return code
    finally:
        sys.stderr = stderr


def show_source_in_tracebacks(code: CodeType, source: str) -> None:
    """Python does that for -c since 3.13."""
    linecache = sys.modules.get("linecache")
    if register := getattr(linecache, "_register_code", None):
        register(code if hasattr(linecache, "_interactive_cache") else "<string>", source + "\n", "<string>")
