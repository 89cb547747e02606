"""Keeps an interpreter started, and forks it for commands. The guest's side is internal/guest/fork_server.go.

Its arguments are the modules to import, then the paths of the user's mounts. On descriptor 63 it reports what its
start has depended on, and then takes one byte and a new socket for each command. It reads nothing else, so nothing of
a command ever enters it. On that socket:

    the child:     its pid, in four bytes.
    this process:  four zeros, once the guest has inherited the child. These two come in either order.
    the guest:     a child.Request.
    the child:     child.FORKED, child.STALE, or nothing if it starts cold for another reason.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _socket
import gc
import os
import sys

import ending
import libc
import orphan
import startup
from child import Child

TYPE_CHECKING = False  # typing is slow to import
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import NoReturn

CONTROL = 63


def forget_own_start(loaded: set[str]) -> None:
    """Leaves sys.modules and __main__ as a new interpreter has them."""
    for name in sys.modules.keys() - loaded:
        del sys.modules[name]
    old, main = vars(sys.modules["__main__"]), type(sys)("__main__")
    vars(main).update({key: value for key, value in old.items() if key.startswith("__")}, __doc__=None)
    sys.modules["__main__"] = main
    for cache in ("cache", "_interactive_cache"):
        getattr(sys.modules.get("linecache"), cache, {}).clear()


def serve(control: _socket.socket, fork: Callable[[], bool]) -> None:
    """Returns only in a child, whose control is then the command's socket."""
    while True:
        _, rights, _, _ = control.recvmsg(1, _socket.CMSG_SPACE(4))
        if not rights:
            os._exit(0)
        channel = int.from_bytes(rights[0][2], sys.byteorder)
        if fork():
            os.dup2(channel, CONTROL, inheritable=False)
            os.close(channel)
            os.write(CONTROL, os.getpid().to_bytes(4, "big"))
            return
        try:
            if os.wait()[1] == 0:
                os.write(channel, bytes(4))
        except OSError:  # there was no middle process, or the guest has stopped waiting
            continue
        finally:
            os.close(channel)


def main(path: list[str], loaded: set[str]) -> NoReturn:
    # A job may send any signal. These two do nothing, and must not stay pending.
    _signal.pthread_sigmask(_signal.SIG_SETMASK, _signal.valid_signals() - {_signal.SIGCHLD, _signal.SIGCONT})
    os.set_inheritable(CONTROL, False)
    with open("/proc/self/environ", "rb") as file:
        env = file.read().split(b"\0")[:-1]
    args, sys.argv[1:] = sys.argv[1:], []
    own_libraries = startup.libraries()
    forget_own_start(loaded)

    facts = startup.Startup([a for a in args if not a.startswith("/")], [a for a in args if a.startswith("/")])
    startup.refuse_shared_state()
    ending.flush("stdout", "stderr")
    libc.flush_streams(None)
    child = Child(facts, env, startup.open_files(CONTROL), adds_folder="" in path)
    report = [sys.executable, *("v" + name for name in facts.variables)]
    report += ("l" + library for library in startup.libraries() - own_libraries)
    child.title.set(b"warmpool-fork", [b"warmpool-fork"], [])
    libc.set_dumpable(False)

    control = _socket.socket(fileno=CONTROL)
    control.sendall(os.fsencode("\0".join(report)))
    control.shutdown(_socket.SHUT_WR)
    fork = orphan.forker()
    gc.collect()
    gc.freeze()  # or each child's collector would write to every page
    serve(control, fork)
    child.become(control)
