"""Ends a forked command as the interpreter's own main function would, and faster where that cannot be told."""

from __future__ import annotations

import builtins
import gc
import sys
from _io import _IOBase
from _weakref import ref
from types import BuiltinFunctionType, GeneratorType, MethodType

from libc import exit_process, exit_python, raise_at_exit

TYPE_CHECKING = False  # typing is slow to import
if TYPE_CHECKING:
    from typing import Any

# The command may have replaced any of these.
__builtins__ = dict(vars(builtins))  # type: ignore[assignment]
Anything = BaseException
default_excepthook, allocated_blocks = sys.__excepthook__, sys.getallocatedblocks

SIGINT = 2
# Listing more objects than this would cost more than it saves.
MAX_BLOCKS = 200_000
# The weak references of these modules only keep their own tables tidy.
QUIET_CALLBACKS = ("weakref", "_weakrefset", "importlib._bootstrap", "_frozen_importlib")


def flush(*names: str) -> bool:
    """Flushes the streams of sys with those names, and says whether all went well."""
    flushed = True
    for name in names:
        try:
            stream = getattr(sys, name)
            if not getattr(stream, "closed", False):
                stream.flush()
        except BaseException:  # noqa: BLE001
            flushed = False
    return flushed


def say(text: object) -> None:
    try:
        (getattr(sys, "stderr", None) or sys.__stderr__).write(str(text))  # type: ignore[union-attr]
    except BaseException:  # noqa: BLE001
        return


def status_of(request: SystemExit) -> int:
    if request.code is None:
        return 0
    if isinstance(request.code, int):
        return request.code & 0xFF if -(2**63) <= request.code < 2**63 else 0xFF
    say(request.code)
    say("\n")
    return 1


def without_own_frame(error: BaseException) -> BaseException:
    return BaseException.with_traceback(error, error.__traceback__ and error.__traceback__.tb_next)


class Ended(Exception):
    """See program.wrap_exception."""


def unwrap(raised: BaseException) -> BaseException | None:
    """Returns the exception that has ended a program, given the one that has reached its generator."""
    if type(raised) is Ended:
        return raised.__context__
    error = without_own_frame(raised)
    return None if type(error) is GeneratorExit and error.__traceback__ is None else error


def report(error: BaseException) -> int | None:
    """Shows an uncaught exception. It returns a status if the hook has asked to exit."""
    details = (type(error), error, error.__traceback__)
    sys.last_type, sys.last_value, sys.last_traceback = details
    if sys.hexversion >= 0x030C0000:
        vars(sys)["last_exc"] = error
    if not hasattr(sys, "excepthook"):
        say("sys.excepthook is missing\n")
        default_excepthook(*details)
        return None
    try:
        sys.excepthook(*details)
    except SystemExit as request:
        return status_of(request)
    except BaseException as failure:  # noqa: BLE001
        say("Error in sys.excepthook:\n")
        default_excepthook(type(failure), without_own_frame(failure), failure.__traceback__)
        say("\nOriginal exception was:\n")
        default_excepthook(*details)
    return None


def conclude(error: BaseException | None, file_globals: dict[str, object] | None) -> tuple[int, bool]:
    """Acts on what has ended a program. It returns the exit status, and whether that was an interrupt."""
    if file_globals is not None:
        flush("stderr", "stdout")
    asked = None if error is None else status_of(error) if isinstance(error, SystemExit) else report(error)
    if file_globals is not None and (asked is None or sys.hexversion >= 0x030D0000):
        file_globals.pop("__file__", None)
        file_globals.pop("__cached__", None)
    if asked is not None:
        return asked, False
    interrupted = (
        isinstance(error, KeyboardInterrupt) if sys.hexversion >= 0x030E0000 else type(error) is KeyboardInterrupt
    )
    return int(error is not None), interrupted


class Exit:
    """Skips the teardown of what was preloaded, which costs more than most jobs do.

    Py_Exit joins threads, runs atexit, flushes, and then empties some attributes of sys before any module.
    The finalizer of the one that holds this object is the last moment at which to leave.
    """

    def __init__(self, modules: set[str], blocks: int) -> None:
        self.modules, self.blocks = modules, blocks
        self.status: int | None = None
        self.last: Any = None

    def last_object(self) -> object:
        """Returns an object whose end will call Py_Exit, with no frame below that call."""

        def last() -> None:
            pass

        self.last = ref(last)
        return last

    def arm(self, status: int, interrupted: bool) -> None:
        if interrupted:
            raise_at_exit(SIGINT)
        else:
            self.status = status
        vars(sys)["__interactivehook__"] = Trigger(self)
        self.last = ref(self.last(), MethodType(exit_python, status))

    def cut_short(self) -> None:
        if self.status is not None and sys.is_finalizing() and not self.has_finalizers() and self.flush_all():
            for name in ["__main__", *sys.modules.keys() - self.modules]:
                if type(module := sys.modules.get(name)) is type(sys):
                    vars(module).clear()  # an extension's object may close something
            gc.collect()
            if self.flush_all():
                exit_process(self.status)
        gc.unfreeze()

    def flush_all(self) -> bool:
        return sys.stdout is sys.__stdout__ and sys.stderr is sys.__stderr__ and flush("stdout", "stderr")

    def has_finalizers(self) -> bool:
        """Says whether the end of any object that the command has made could be noticed."""
        if allocated_blocks() - self.blocks > MAX_BLOCKS:
            return True
        objects = gc.get_objects()  # without what was frozen before the fork
        kinds = {id(kind): kind for kind in map(type, objects)}  # a metaclass may not hash
        if id(Exit) not in kinds:
            return True  # the command has frozen its own
        suspects = {key for key, kind in kinds.items() if needs_a_look(kind)} - {id(Trigger)}
        return any(is_live(each) for each in objects if id(type(each)) in suspects and each is not self.last)


class Trigger:
    def __init__(self, target: Exit) -> None:
        self.target = target

    def __del__(self) -> None:
        try:
            self.target.cut_short()
        except Anything:  # from the command's audit hook
            gc.unfreeze()


def needs_a_look(kind: type) -> bool:
    return any(base is ref or "__del__" in vars(base) for base in kind.__mro__)


def is_live(thing: Any) -> bool:
    kind = type(thing)
    if kind is GeneratorType:
        return thing.gi_frame is not None and thing.gi_code.co_filename != "<warmpool>"
    if issubclass(kind, ref):
        callback = vars(ref)["__callback__"].__get__(thing)
        if type(callback) is BuiltinFunctionType:
            return callback.__name__ != "_destroy"  # of abc's caches
        return callback is not None and getattr(callback, "__module__", None) not in QUIET_CALLBACKS
    return not (issubclass(kind, _IOBase) and kind.__module__ == "_io" and is_closed(thing))


def is_closed(file: Any) -> bool:
    try:
        return bool(file.closed)
    except ValueError:  # detached
        return True
