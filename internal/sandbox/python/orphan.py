"""Forks a process that PID 1 inherits: a middle process forks it, and exits."""

from __future__ import annotations

import ctypes
import os

import libc

TYPE_CHECKING = False  # typing is slow to import
if TYPE_CHECKING:
    from collections.abc import Callable

SIGKILL, SIGCHLD, CLONE_VM, CLONE_VFORK = 9, 17, 0x100, 0x4000
_c = libc.process


def fork_twice() -> bool:
    """Returns True in the orphan, which leads a session. The caller must wait for the middle process."""
    if libc.fork() != 0:  # os.fork would run the modules' hooks in this process
        return False
    try:
        if os.fork() != 0:
            os._exit(0)
    except OSError:
        os._exit(1)
    os.setsid()
    return True


class SharedMiddle:
    """Does what fork_twice does with one copy of the memory, which saves a tenth of a short job.

    The middle process shares this one's memory, so it must run no Python. It calls daemon(3) on a stack of its own.
    That returns in the orphan, whose context then goes on where this process has left off.
    """

    def __init__(self) -> None:
        self.pid = os.getpid()
        self.resume, self.clone, self.daemon = (Context() for _ in range(3))
        self.first_stack = Context()  # of the middle process, until it has switched
        # What is looked up after a fork costs its time in each child.
        self.swap, self.before, self.after = _c.swapcontext, _c.PyOS_BeforeFork, _c.PyOS_AfterFork_Child

    def fork(self) -> bool:
        self.daemon.prepare(self.resume, _c.daemon, 1, 1)
        flags = CLONE_VM | CLONE_VFORK | SIGCHLD
        self.clone.prepare(self.resume, _c.clone, _c.setcontext, self.first_stack.top, flags, self.daemon.words)
        self.swap(self.resume.words, self.clone.words)
        pid = os.getpid()
        if pid == self.pid:
            return False
        if os.getsid(0) != pid:  # daemon has failed, so the middle process has just used the other's stack
            os.kill(self.pid, SIGKILL)
            os._exit(1)
        self.before()
        self.after()
        return True


class Context:
    """A ucontext_t of glibc's on x86-64, and a stack."""

    def __init__(self) -> None:
        size = 256 << 10  # the modules' fork handlers run on it
        self.words = (ctypes.c_size_t * 512)()
        self.stack = libc.allocate(size)
        self.size, self.top = size, ctypes.c_size_t(self.stack + size)

    def prepare(self, then: Context, function: object, *args: object) -> None:
        _c.getcontext(self.words)
        self.words[1:5] = [ctypes.addressof(then.words), self.stack, 0, self.size]  # uc_link and uc_stack
        _c.makecontext(self.words, function, len(args), *args)


def forker() -> Callable[[], bool]:
    known = os.uname().machine == "x86_64" and hasattr(_c, "gnu_get_libc_version")
    return SharedMiddle().fork if known else fork_twice
