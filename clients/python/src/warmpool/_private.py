"""A server of this process's own."""

import codecs
import json
import os
import selectors
import shutil
import subprocess
import sys
import tempfile
import threading
import weakref
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
from pathlib import Path
from typing import IO, Any, Literal

from ._errors import Error, InvalidError, UnavailableError

BUNDLED = Path(__file__).with_name("bin") / "warmpool"

_LOG_TAIL = 3000  # bytes, with room for the error of a build


@dataclass(frozen=True, kw_only=True)
class Private:
    """The settings of a private server. Each is a flag of `warmpool serve`, whose default None leaves in place."""

    setup: Sequence[str] = ()
    """Shell commands that prepare the image, once, as root and with the network."""
    dockerfile: str | os.PathLike[str] | None = None
    build_dir: str | os.PathLike[str] | None = None
    build_arg: Sequence[str] = ()
    """Such as `["VERSION=3"]`."""
    build_target: str | None = None
    memory: str | int | None = None
    cpus: float | None = None
    pids_limit: int | None = None
    shm_size: str | int | None = None
    ulimit: Sequence[str] = ()
    """Such as `["nofile=1024:2048"]`."""
    network: Literal["none", "full"] | None = None
    allow_host: Sequence[str] = ()
    upstream: Sequence[str] | Mapping[str, str] = ()
    """Such as `{"llm": "https://api.example.com/v1"}`."""
    upstream_header: Sequence[str] = ()
    """Such as `["llm:Authorization=Bearer API_KEY"]`, which names a variable of this process."""
    use_host_proxy: bool = False
    hostname: str | None = None
    add_host: Sequence[str] = ()
    """Such as `["db:127.0.0.1"]`."""
    user: str | None = None
    workdir: str | None = None
    home: str | None = None
    use_entrypoint: bool = False
    root_access: bool = False
    writable_root: bool = False
    cap_add: Sequence[str] = ()
    preload: str | None = None
    """Such as "python" or "python:numpy,pandas"."""
    max_size: int | None = None
    max_buffered: str | int | None = None
    state_dir: str | os.PathLike[str] | None = None
    """The folder of its workspaces. The default is `private` in `WARMPOOL_STATE_DIR`, or in ~/.local/state/warmpool."""
    flags: Sequence[str] = ()
    """Any others, such as `["--reuse", "never"]` or `["-e", "KEY=value"]`. They appear on no command line."""


def arguments(settings: Private) -> list[str]:
    """Returns them as flags, less `flags`."""
    return [
        f"--{field.name.replace('_', '-')}={os.fspath(each) if isinstance(each, os.PathLike) else each}"
        for field in fields(settings)
        for each in _values(getattr(settings, field.name))
        if field.name != "flags" and each is not None and each is not False
    ]


def _split_flags(settings: Private) -> tuple[list[str], bytes]:
    """Returns those for the command line, which every user can read, and those for stdin, which may hold a secret."""
    own = arguments(settings)
    hidden = [flag for flag in own if flag.startswith(("--setup=", "--build-arg=", "--upstream"))]
    try:
        flags = json.dumps([*hidden, *map(os.fsdecode, _values(settings.flags))], ensure_ascii=False).encode()
    except UnicodeEncodeError:
        raise InvalidError("one of the server's flags is not UTF-8") from None
    return [flag for flag in own if flag not in hidden], flags


def _values(setting: Any) -> Iterable[Any]:
    if isinstance(setting, Mapping):
        return [f"{key}={value}" for key, value in setting.items()]
    return setting if isinstance(setting, list | tuple | set | frozenset) else [setting]


def find_binary() -> str:
    """Returns the path of the `warmpool` program."""
    found = os.environ.get("WARMPOOL_BINARY") or (str(BUNDLED) if BUNDLED.exists() else shutil.which("warmpool"))
    if not found:
        raise UnavailableError("no warmpool program: install the wheel, or set WARMPOOL_BINARY or WARMPOOL_HOST")
    return found


class Server:
    """Runs `warmpool serve --private`, which ends when its stdin does: at the latest, when this process dies."""

    def __init__(self, settings: Private, image: str | None) -> None:
        self.settings, self.image = settings, image
        shown, self._flags = _split_flags(settings)
        self._arguments = [*([f"--image={image}"] if image else []), *shown]
        self._lock = threading.Lock()
        self._host = ""
        self._closed = False
        self._process: subprocess.Popen[bytes] | None = None
        self._log: IO[bytes] | None = None

    def start(self) -> str:
        """Starts the server unless it has been, and returns its host."""
        with self._lock:
            if self._closed:
                raise Error("the client is closed")
            if not self._host:
                self._host = self._start()
            return self._host

    def share(self) -> str:
        """Is `start`, for other processes: the server then lasts until it is closed, even if its client is dropped."""
        _shared.add(self)
        return self.start()

    def _start(self) -> str:
        command = [
            find_binary(),
            "serve",
            "--private",
            "--shared-state",
            "--stdin-flags",
            "--log-level=warn",
            "--lease-idle-timeout=none",
        ]
        # Not a pipe, since the server still logs once this process is gone.
        log = tempfile.TemporaryFile()  # noqa: SIM115 - _stop closes it
        try:
            process = subprocess.Popen(
                command + self._arguments,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                bufsize=0,
                env={name: value for name, value in os.environ.items() if name != "WARMPOOL_TOKEN"},
                start_new_session=True,  # Ctrl-C is for this process to handle
            )
        except OSError as error:
            log.close()
            raise UnavailableError(f"cannot start {command[0]}: {error.strerror}") from None
        self._process, self._log = process, log
        self._stop = weakref.finalize(self, _stop, process, log, os.getpid())
        _running.add(self)
        try:
            assert process.stdin and process.stdout
            with suppress(BrokenPipeError):  # then its log says why it ended
                unsent = self._flags
                while unsent:
                    unsent = unsent[process.stdin.write(unsent) :]
            if self.settings.setup or self.settings.dockerfile:
                _show_until_ready(log, process.stdout)
            if host := process.stdout.readline().decode().strip():
                return host
            code = process.wait()
            raise UnavailableError(self.log() or f"{command[0]} exited with {code}")
        except BaseException:
            self._stop()
            raise

    def log(self) -> str:
        """Returns the end of what the server has logged."""
        if self._log is None or self._log.closed:
            return ""
        size = os.fstat(self._log.fileno()).st_size
        return os.pread(self._log.fileno(), _LOG_TAIL, max(0, size - _LOG_TAIL)).decode(errors="replace").strip()

    def close(self) -> None:
        """Ends the server, and waits until it has saved its workspaces and removed its containers."""
        with self._lock:
            self._closed = True
            _shared.discard(self)
            if self._process:
                self._stop()

    def _disown(self) -> None:
        self._lock = threading.Lock()
        if self._process and self._process.stdin:
            self._process.stdin.close()


def _show_until_ready(log: IO[bytes], stdout: IO[bytes]) -> None:
    """Copies a build's progress to stderr."""
    decoder, shown, ready = codecs.getincrementaldecoder("utf-8")("replace"), 0, False
    with selectors.DefaultSelector() as selector:
        selector.register(stdout, selectors.EVENT_READ)
        while not ready:
            ready = bool(selector.select(0.2))
            while data := os.pread(log.fileno(), 1 << 16, shown):
                shown += len(data)
                print(decoder.decode(data), end="", file=sys.stderr, flush=True)


def _stop(process: "subprocess.Popen[bytes]", log: IO[bytes], owner: int) -> None:
    if os.getpid() == owner:
        with log, process:  # closes stdin, and waits
            pass


_running: weakref.WeakSet[Server] = weakref.WeakSet()
_shared: set[Server] = set()


def _after_fork() -> None:
    """A child's copy of a server's stdin would keep it alive after its owner."""
    for server in _running:
        server._disown()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
