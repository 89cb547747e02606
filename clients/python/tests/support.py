import asyncio
import inspect
import os
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import warmpool
from warmpool._private import find_binary

IMAGE = "warmpool-test/debian:1"
BUSYBOX = "warmpool-test/busybox:1"
TOKEN = "not-a-secret"


@contextmanager
def serve(*flags):
    """Runs a server that the client did not start, and gives its host."""
    command = [find_binary(), "serve", "--private", "--pull=never", f"--image={IMAGE}", "--log-level=error", *flags]
    env = {**os.environ, "WARMPOOL_TOKEN": TOKEN}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env, text=True) as server:
        host = server.stdout.readline().strip()
        assert host, "the server did not start"
        yield host
    assert server.returncode == 0


def containers(label):
    listed = subprocess.check_output(["docker", "ps", "--all", "--quiet", f"--filter=label={label}"], text=True)
    return listed.split()


def claims(state_dir):
    """Returns the `warmpool-claim-…` containers and volumes of a state folder's workspaces."""
    label = f"warmpool.claim.folder={state_dir.resolve()}"
    volumes = subprocess.check_output(["docker", "volume", "ls", "--quiet", f"--filter=label={label}"], text=True)
    return containers(label) + volumes.split()


def docker(*arguments):
    subprocess.run(["docker", *arguments], check=True, capture_output=True)


def command_lines():
    """Returns those of this process's children, as `ps` shows them to every user."""
    lines = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # it has ended
            if f"\nPPid:\t{os.getpid()}\n".encode() in (process / "status").read_bytes():
                lines.append(os.fsdecode((process / "cmdline").read_bytes()).replace("\0", " "))
    return "\n".join(lines)


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)


class Blocked:
    """Waits on an event loop for whatever an asynchronous object returns, so that one test serves both clients."""

    def __init__(self, target, runner):
        self._target, self._runner = target, runner

    @classmethod
    @contextmanager
    def on_new_loop(cls, client):
        with asyncio.Runner() as runner, cls(client, runner) as blocked:
            yield blocked

    def __getattr__(self, name):
        value = getattr(self._target, name)
        return (lambda *args, **kwargs: self._wrap(value(*args, **kwargs))) if callable(value) else value

    def __enter__(self):
        return self._wrap(self._target.__aenter__())

    def __exit__(self, *error):
        return self._wrap(self._target.__aexit__(*error))

    def _wrap(self, value):
        if inspect.iscoroutine(value):
            return self._wrap(self._runner.run(value))
        if inspect.isasyncgen(value):
            return self._iterate(value)
        if isinstance(value, list):
            return [self._wrap(each) for each in value]
        if hasattr(value, "__aenter__") or isinstance(value, warmpool.AsyncSandbox | warmpool.AsyncProcess):
            return Blocked(value, self._runner)
        return value

    def _iterate(self, source):
        async def step():
            return await anext(source, self)

        async def close():
            await source.aclose()

        try:
            while (item := self._runner.run(step())) is not self:
                yield item
        finally:
            self._runner.run(close())
