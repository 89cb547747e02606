"""Loads a script and speaks for it: see session.go. The bootstrap in internal/sandbox/python starts it."""

from __future__ import annotations

import builtins
import itertools
import json
import marshal
import os
import sys
import threading
import types

TYPE_CHECKING = False  # typing is slow to import
if TYPE_CHECKING:
    from typing import Any, NoReturn

FROM_HOST, TO_HOST = 3, 4
MAX_ERROR = 16 << 10


class ToolError(Exception):
    """A tool has failed, or was called wrongly."""

    __module__ = "builtins"  # where pickle finds it in a worker too


class Failure(Exception):
    """An ending that the runner itself has found."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


def check_keys(pairs: list[tuple[str, object]]) -> None:
    """Refuses keys that have become one, as 1 and "1" do."""
    seen = set()
    for key, _ in pairs:
        if key in seen:
            raise ValueError(f"it has the key {json.dumps(key)} twice")
        seen.add(key)


class Host:
    """The channel to the host. Any thread may use it."""

    def __init__(self) -> None:
        for fd in (FROM_HOST, TO_HOST):
            os.set_inheritable(fd, False)
        self.incoming = os.fdopen(FROM_HOST, "rb")
        self.outgoing = os.fdopen(TO_HOST, "wb")
        self.pid = os.getpid()
        self.run = self.receive()
        self.window = threading.Semaphore(self.run["window"])
        self.ids = itertools.count(1)
        self.sending = threading.Lock()
        self.turn = threading.Condition()  # guards the two below
        self.answers: dict[int, dict[str, Any]] = {}
        self.reading = False

    def receive(self) -> dict[str, Any]:
        line = self.incoming.readline()
        if not line:  # the run is over, and this thread has lost the race with its exit
            threading.Event().wait()
        message: dict[str, Any] = json.loads(line)
        return message

    def send(self, payload: bytes | None = None, **message: object) -> None:
        if os.getpid() != self.pid:
            raise ToolError("only the script's own process can reach the host; use threads")
        line = json.dumps(message).encode()
        if payload is not None:
            line = line[:-1] + b',"value":' + payload + b"}"
        with self.sending:
            self.outgoing.write(line + b"\n")
            self.outgoing.flush()

    def encode(self, what: str, value: object) -> bytes:
        try:
            text = json.dumps(value, allow_nan=False, ensure_ascii=False, separators=(",", ":"))
            json.loads(text, object_pairs_hook=check_keys, parse_int=len, parse_float=len)
        except (TypeError, ValueError, RecursionError) as error:
            raise Failure("not_json", f"{what} is not JSON: {error}") from None
        data = text.encode(errors="backslashreplace")  # of a lone surrogate, that is JSON's own escape
        if 0 <= (limit := self.run["max_message"]) < len(data):
            raise Failure("too_large", f"{what} is {len(data)} bytes of JSON, above the limit of {limit}")
        return data

    def call_tool(self, name: str, args: object = None) -> Any:
        if not isinstance(name, str) or len(name) > 256:
            raise TypeError("call_tool: want a tool's name, then its arguments")
        try:
            payload = self.encode(f"the argument of {name}", args)
        except Failure as error:
            raise ToolError(str(error)) from None
        with self.window:
            call = next(self.ids)
            self.send(payload, type="call", id=call, name=name)
            answer = self.await_answer(call)
        if "error" in answer:
            raise ToolError(answer["error"])
        return answer["value"]

    def await_answer(self, call: int) -> dict[str, Any]:
        """The callers take turns at reading, so a lone one needs no second thread."""
        with self.turn:
            while call not in self.answers:
                if self.reading:
                    self.turn.wait()
                    continue
                self.reading = True
                self.turn.release()
                try:
                    answer = self.receive()
                finally:
                    self.turn.acquire()
                    self.reading = False
                    self.turn.notify_all()
                self.answers[answer["id"]] = answer
            return self.answers.pop(call)

    def report_usage(self, input_tokens: int, output_tokens: int) -> None:
        if not all(type(n) is int and 0 <= n < 2**53 for n in (input_tokens, output_tokens)):
            raise TypeError("report_usage: want two whole numbers, 0 or more")
        self.send(type="usage", input_tokens=input_tokens, output_tokens=output_tokens)


def publish(code: types.CodeType, worker: bytes) -> None:
    """Lets the Python processes that inherit sys.path import the script.

    Their import finds worker.py in a zip file, and that finds the code in front of the archive.
    The file has no name, so nothing is left however the run ends.
    """
    name = os.path.join(os.environ.get("TMPDIR") or "/tmp", ".warmpool-" + os.urandom(8).hex())
    try:
        fd = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        os.unlink(name)
        with open(fd, "wb", closefd=False) as file:
            file.write(marshal.dumps(code) + worker)
    except OSError:  # a full disk must not stop the many scripts that start no process
        return
    sys.path.insert(0, f"/proc/{os.getpid()}/fd/{fd}")  # ahead of any script.py


def call_script(run: dict[str, Any]) -> object:
    # Not __main__, so that a script's `if __name__ == "__main__"` stays shut.
    module = sys.modules["script"] = types.ModuleType("script")
    code = compile(run["source"].lstrip("\ufeff"), run["name"], "exec", dont_inherit=True)
    publish(code, bytes.fromhex(run["worker"]))
    exec(code, vars(module))  # noqa: S102
    if not callable(entry := getattr(module, "main", None)):
        raise Failure("no_entry_point", "the script has no entry point: write `def main(input):`")
    value = entry(run["input"])
    if isinstance(value, types.CoroutineType):
        import asyncio

        return asyncio.run(value)
    return value


def describe(error: BaseException, run: dict[str, Any]) -> dict[str, str]:
    sys.path = [entry for entry in sys.path if entry]
    import linecache
    import traceback

    linecache.cache[run["name"]] = (0, None, run["source"].splitlines(keepends=True), run["name"])
    account = traceback.TracebackException.from_exception(error)
    account.stack[:] = [
        frame for frame in account.stack if frame.filename not in ("<string>", "<warmpool>")
    ]  # the runner's
    message = f"{type(error).__name__}: {error}" if str(error) else type(error).__name__
    return {"message": message[:MAX_ERROR], "stack": "".join(account.format()).rstrip()[-MAX_ERROR:]}


def close_pools() -> None:
    """Does multiprocessing's part of an ordinary exit, which removes its semaphores and sockets.

    That may wait for a queue that nobody reads, so it gets a second.
    """
    if finalize := getattr(sys.modules.get("multiprocessing.util"), "_run_finalizers", None):
        thread = threading.Thread(target=finalize)
        try:
            thread.start()
        except RuntimeError:  # the process table is full
            return
        thread.join(1)


def leave(code: int) -> NoReturn:
    """Exits once what was printed has left, whatever threads are still running."""
    close_pools()
    vars(sys.modules["script"]).clear()  # which closes the files that it has left open
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        try:
            if stream is not None:
                stream.flush()
        except (OSError, ValueError, AttributeError):  # the script has closed or replaced it
            continue
    os._exit(code)


def main(own_path: list[str], _loaded: set[str]) -> NoReturn:
    if hasattr(sys, "set_int_max_str_digits"):
        sys.set_int_max_str_digits(0)  # JSON's integers have any length, and the timeout bounds the work
    host = Host()
    host.send(type="ready", runtime="python " + sys.version.split()[0])
    vars(builtins).update(call_tool=host.call_tool, report_usage=host.report_usage, ToolError=ToolError)
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(line_buffering=True)  # or a timeout would lose what was printed
    sys.path = own_path
    try:
        host.send(host.encode("the script's value", call_script(host.run)), type="return")
        leave(0)
    except SystemExit as early:
        if isinstance(early.code, str):
            print(early.code, file=sys.stderr)
        leave(early.code if isinstance(early.code, int) else int(early.code is not None))
    except Failure as failure:
        host.send(type="error", kind=failure.kind, message=str(failure)[:MAX_ERROR])
    except BaseException as error:  # noqa: BLE001
        host.send(None, type="error", kind="thrown", **describe(error, host.run))
    leave(1)
