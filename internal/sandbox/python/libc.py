"""The calls that Python's standard library does not wrap."""

from __future__ import annotations

import ctypes

# These calls keep the interpreter's lock.
process = ctypes.PyDLL(None)

fork, flush_streams, exit_process, exit_python = process.fork, process.fflush, process.exit, process.Py_Exit
exit_python.argtypes = [ctypes.c_int, ctypes.py_object]  # as the callback of a weak reference
_prctl, _sbrk = process.prctl, process.sbrk
_prctl.argtypes = [ctypes.c_int] + [ctypes.c_ulong] * 4
_sbrk.argtypes, _sbrk.restype = [ctypes.c_long], ctypes.c_ulong
allocate, _realpath = process.malloc, process.realpath
allocate.restype, _realpath.restype = ctypes.c_size_t, ctypes.c_char_p

_SET_DUMPABLE, _SET_NAME, _SET_MM, _MM_MAP = 4, 15, 35, 14


def set_dumpable(dumpable: bool) -> None:
    """A process that is not dumpable keeps its memory, descriptors and environment from others of its user."""
    if _prctl(_SET_DUMPABLE, dumpable, 0, 0, 0) != 0:
        raise OSError("prctl(PR_SET_DUMPABLE) has failed")


def real_folder(name: bytes) -> bytes:
    """Returns the folder of a file, without links. It raises if there is no such file."""
    path: bytes = _realpath(name, None)
    return path.rpartition(b"/")[0] or b"/"


def memory_file() -> int:
    return int(process.memfd_create(b"", 0))


def raise_at_exit(signal: int) -> None:
    process["__cxa_atexit"](process["raise"], ctypes.c_void_p(signal), None)


class Title:
    """What /proc shows as the name, the arguments and the environment of this process."""

    def __init__(self) -> None:
        with open("/proc/self/stat", "rb") as file:
            stat = file.read().rpartition(b")")[2].split()
        code, data, stack = stat[23:25], stat[42:45], stat[25]
        no_new_program = 0xFFFFFFFF << 32
        # struct prctl_mm_map
        self.layout = (ctypes.c_uint64 * 13)(*map(int, [*code, *data, 0, stack, 0, 0, 0, 0, 0]), no_new_program)  # type: ignore[arg-type]
        self.text = b""

    def set(self, name: bytes, args: list[bytes], env: list[bytes]) -> None:
        """A kernel without checkpoint support changes only the name."""
        text = b"\0".join([*args, *env, name, b""])
        start = ctypes.c_size_t.from_buffer(ctypes.c_char_p(text)).value
        env_start, name_start = start + sum(map(len, args)) + len(args), start + len(text) - len(name) - 1
        _prctl(_SET_NAME, name_start, 0, 0, 0)
        self.layout[7:11] = [start, env_start, env_start, name_start]
        self.layout[5] = _sbrk(0)  # last, since an allocation may move it
        _prctl(_SET_MM, _MM_MAP, ctypes.addressof(self.layout), ctypes.sizeof(self.layout), 0)
        self.text = text
