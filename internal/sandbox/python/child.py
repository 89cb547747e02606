"""Makes a forked process what a new interpreter with the command's arguments would be."""

from __future__ import annotations

import _io
import _signal  # type: ignore[import-not-found]
import _socket
import os
import stat
import sys

import ending
import libc
from program import Cold, Program
from startup import Startup

TYPE_CHECKING = False  # typing is slow to import
if TYPE_CHECKING:
    from typing import Any, NoReturn

MAX_DESCRIPTORS = 5
FORKED, STALE = b"f", b"s"


class Request:
    """A length of four bytes, then fields that each end in NUL. The descriptors come with it, from 0 up."""

    def __init__(self, channel: _socket.socket) -> None:
        head, rights, _, _ = channel.recvmsg(4, _socket.CMSG_SPACE(4 * MAX_DESCRIPTORS))
        if not head:
            os._exit(0)  # the guest has stopped waiting
        size = int.from_bytes(head, "big")
        body = b""
        while len(body) < size:
            body += channel.recv(size - len(body)) or os._exit(0)
        self.folder, self.program, count, *rest = body.split(b"\0")[:-1]
        self.args, self.env = rest[: int(count)], rest[int(count) :]
        self.descriptors = memoryview(rights[0][2]).cast("i").tolist()

    def variables(self) -> dict[bytes, bytes]:
        return variables(self.env)


def variables(entries: list[bytes]) -> dict[bytes, bytes]:
    return dict(entry.partition(b"=")[::2] for entry in entries)


class Child:
    """Is made before the first fork, and used after each."""

    def __init__(self, startup: Startup, env: list[bytes], open_files: list[int], adds_folder: bool) -> None:
        self.startup, self.env, self.adds_folder = startup, env, adds_folder
        given = variables(env)
        self.set_since = {name: value for name, value in os.environb.items() if given.get(name) != value}
        self.offsets = {fd: os.lseek(fd, 0, os.SEEK_CUR) for fd in open_files}
        self.kinds = [kind_of(fd) for fd in range(3)]
        self.title = libc.Title()
        self.modules, self.blocks = set(sys.modules), sys.getallocatedblocks()

    def become(self, channel: _socket.socket) -> NoReturn:
        request = Request(channel)
        libc.set_dumpable(True)
        for target, fd in enumerate(request.descriptors):  # each is above its target, and below the next
            os.dup2(fd, target)
            os.close(fd)
        _signal.pthread_sigmask(_signal.SIG_SETMASK, ())
        os.chdir(request.folder)
        try:
            if self.startup.is_stale():
                channel.send(STALE)
                raise Cold
            program = self.prepare(request)
        except Exception:  # noqa: BLE001
            start_cold(request)
        channel.send(FORKED)
        channel.close()
        program.run(ending.Exit(self.modules, self.blocks))

    def prepare(self, request: Request) -> Program:
        args = [os.fsdecode(arg) for arg in request.args]
        program = Program(args[1:])
        folder = program.folder()
        if sys.flags.inspect or self.startup.depends_on_cwd() and os.getcwd() != self.startup.cwd:
            raise Cold
        if self.adds_folder:
            if self.startup.is_shadowed_by(folder):
                raise Cold
            sys.path.insert(0, folder)
        self.reopen_files(len(request.descriptors))
        self.title.set(request.program.rpartition(b"/")[2], request.args, request.env)
        if request.env != self.env:
            os.environb.clear()
            os.environb.update({**request.variables(), **self.set_since})
        set_executable(os.fsdecode(request.program))
        if hasattr(sys, "orig_argv"):
            sys.orig_argv = args
        renew_modules()
        program.load()
        for fd, stream in enumerate((sys.__stdin__, sys.__stdout__, sys.__stderr__)):
            if kind_of(fd) != self.kinds[fd]:
                reopen_stream(fd, stream)
        return program

    def reopen_files(self, taken: int) -> None:
        """A descriptor that is inherited shares its offset and flags with every other command's."""
        for fd, offset in self.offsets.items():
            if fd < taken:
                raise Cold
            own = os.open(f"/proc/self/fd/{fd}", os.O_RDONLY)
            os.lseek(own, offset, os.SEEK_SET)
            os.dup2(own, fd, os.get_inheritable(fd))
            os.close(own)


def start_cold(request: Request) -> NoReturn:
    for ignored in (_signal.SIGPIPE, _signal.SIGXFSZ):
        _signal.signal(ignored, _signal.SIG_DFL)
    os.execve(request.program, request.args, request.variables())


def kind_of(fd: int) -> int:
    return stat.S_IFMT(os.fstat(fd).st_mode)


def reopen_stream(fd: int, text: Any) -> None:
    """A stream remembers whether it can seek. It is renewed in place, since modules may hold it."""
    buffered = isinstance(text.buffer, _io._BufferedIOBase)
    old = text.buffer.raw if buffered else text.buffer
    raw: Any = _io.FileIO(fd, old.mode, closefd=False)
    raw.name = old.name
    if buffered:
        text.buffer.__init__(raw, max(raw._blksize, _io.DEFAULT_BUFFER_SIZE if sys.hexversion >= 0x030E0000 else 0))
    settings = text.encoding, text.errors, "\n", text.line_buffering, text.write_through
    text.__init__(text.buffer if buffered else raw, *settings)


def set_executable(path: str) -> None:
    """The command may have used another name of the same file, such as python."""
    if vars(sys).get("_base_executable") == sys.executable:
        vars(sys)["_base_executable"] = path
    sys.executable = path


def renew_modules() -> None:
    """Renews what well-known modules note at their import, and do not renew at a fork."""
    modules: dict[str, Any] = sys.modules
    if numpy := modules.get("numpy.random"):
        numpy.seed()
    if (threading := modules.get("threading")) and hasattr(threading, "get_native_id"):
        threading.main_thread()._native_id = threading.get_native_id()
    if process := modules.get("multiprocessing.process"):
        process.ORIGINAL_DIR = os.getcwd()
        process.current_process().authkey = os.urandom(32)
