"""All that differs between the blocking client and the asynchronous one.

The rest of the package is written once, as coroutines that wait only through a `Runtime`. `Blocking` never
suspends them, so `finish` runs one to its end with no event loop.
"""

import asyncio
import inspect
import os
import socket
import time
import weakref
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, AbstractContextManager, asynccontextmanager, nullcontext, suppress
from contextvars import ContextVar
from typing import Any, Protocol, TypeVar, cast

import anyio
import anyio.to_thread
import httpx

T = TypeVar("T")

Work = Callable[[], Coroutine[Any, Any, Any]]

Pending = Future[Any] | asyncio.Future[Any]

Start = Callable[[Work], Pending]


class Runtime(Protocol):
    def scope(self) -> object:
        """Returns what, within a process, may share a transport."""

    async def transport(self, forget: Callable[[], object], **options: Any) -> Any:
        """Makes a transport. If its scope ends, it is closed and `forget` is called."""

    def has_ended(self, scope: object) -> bool: ...

    def turn(self, transport: Any) -> AbstractAsyncContextManager[object]:
        """Bounds the calls that wait for a container, each of which holds a socket."""

    async def send(self, transport: Any, request: httpx.Request) -> httpx.Response: ...

    def receive(self, response: httpx.Response) -> AsyncIterator[bytes]: ...

    def body(self, chunks: Iterable[bytes]) -> Iterable[bytes] | AsyncIterator[bytes]: ...

    async def close(self, resource: Any) -> None:
        """Closes a transport or a response."""

    async def sleep(self, seconds: float) -> None: ...

    async def block(self, function: Callable[[], T]) -> T:
        """Calls a function that takes long."""

    async def call_back(self, function: Callable[[Any], Any], argument: Any) -> Any:
        """Calls a function of the user's."""

    def interrupts(self, error: BaseException) -> bool:
        """Tells an exception that ends the caller, such as Ctrl-C's, from the failure of what was called."""

    def shield(self) -> AbstractContextManager[object]:
        """Lets clean-up run in a scope that has been cancelled."""

    async def surely(self, work: Work, undo: Callable[[Any], Coroutine[Any, Any, Any]] | None = None) -> Any:
        """Sees work through even if the caller is cancelled, and then gives its value to `undo`."""

    async def wait(self, pending: Pending) -> Any: ...

    def workers(self, limit: int) -> AbstractAsyncContextManager[Start]:
        """Runs work side by side. What is unfinished at the exit is given up."""

    def callbacks(self) -> AbstractAsyncContextManager[Start]:
        """As `workers`, for work that calls back, and so must stay on the caller's thread."""


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    try:
        coroutine.send(None)
    except StopIteration as stop:
        return cast(T, stop.value)
    coroutine.close()
    raise RuntimeError("a blocking call tried to suspend")


class _Transport(httpx.HTTPTransport):
    """Its `close` also ends the requests that other threads are waiting for."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._sockets: weakref.WeakSet[socket.socket] = weakref.WeakSet()
        self._closed = False

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        request.extensions["trace"] = self._trace
        return super().handle_request(request)

    def _trace(self, event: str, details: dict[str, Any]) -> None:
        if event.endswith(("connect_tcp.complete", "connect_unix_socket.complete", "start_tls.complete")):
            self._sockets.add(details["return_value"].get_extra_info("socket"))
            if self._closed:
                self._shut_down()

    def _shut_down(self) -> None:
        for each in self._sockets.copy():
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._closed = True
        self._shut_down()
        super().close()


class Blocking:
    def scope(self) -> object:
        return None

    async def transport(self, forget: Callable[[], object], **options: Any) -> httpx.HTTPTransport:
        return _Transport(**options)

    def has_ended(self, scope: object) -> bool:
        return False

    def turn(self, transport: httpx.HTTPTransport) -> AbstractAsyncContextManager[object]:
        return nullcontext()  # the caller's threads are the bound

    async def send(self, transport: httpx.HTTPTransport, request: httpx.Request) -> httpx.Response:
        return transport.handle_request(request)

    async def receive(self, response: httpx.Response) -> AsyncIterator[bytes]:
        for chunk in response.iter_raw():
            yield chunk

    def body(self, chunks: Iterable[bytes]) -> Iterable[bytes]:
        return chunks

    async def close(self, resource: httpx.HTTPTransport | httpx.Response) -> None:
        resource.close()

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)  # noqa: ASYNC251 - there is no loop to block

    async def block(self, function: Callable[[], T]) -> T:
        return function()

    async def call_back(self, function: Callable[[Any], Any], argument: Any) -> Any:
        value = function(argument)
        if inspect.iscoroutine(value):
            value.close()
            raise TypeError("an async callback needs AsyncClient")
        return value

    def interrupts(self, error: BaseException) -> bool:
        return not isinstance(error, Exception)

    def shield(self) -> AbstractContextManager[object]:
        return nullcontext()

    async def surely(self, work: Work, undo: Callable[[Any], Coroutine[Any, Any, Any]] | None = None) -> Any:
        return await work()

    async def wait(self, pending: Pending) -> Any:
        return pending.result()

    @asynccontextmanager
    async def workers(self, limit: int) -> AsyncIterator[Start]:
        threads = ThreadPoolExecutor(limit, "warmpool")
        try:
            yield lambda work: threads.submit(lambda: finish(work()))
        finally:
            threads.shutdown(wait=False, cancel_futures=True)

    @asynccontextmanager
    async def callbacks(self) -> AsyncIterator[Start]:
        def start(work: Work) -> Pending:
            done: Future[Any] = Future()
            done.set_result(finish(work()))
            return done

        yield start


_unattended: set[asyncio.Task[Any]] = set()  # a loop keeps only weak references


def _spawn(work: Coroutine[Any, Any, Any], running: set[asyncio.Task[Any]]) -> asyncio.Task[Any]:
    def ended(task: asyncio.Task[Any]) -> None:
        running.discard(task)
        if not task.cancelled():
            task.exception()  # or asyncio would log an error that no one waited for

    task = asyncio.create_task(work)
    running.add(task)
    task.add_done_callback(ended)
    return task


class _LoopTransport(httpx.AsyncHTTPTransport):
    """Its sockets belong to one event loop, and must be closed before that is."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        open_files = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else 1024
        self.turns = asyncio.Semaphore(min(open_files // 4, 1024) if open_files > 0 else 1024)

    async def end_with_loop(self, forget: Callable[[], object]) -> None:
        """A loop has no hook for its end, but it does close the generators that it has begun."""
        self._guard = _close_at_end(weakref.ref(self), forget)
        await anext(self._guard)


async def _close_at_end(transport: "weakref.ref[_LoopTransport]", forget: Callable[[], object]) -> AsyncIterator[None]:
    try:
        yield
    finally:
        if alive := transport():
            forget()
            await alive.aclose()


_turn_at: ContextVar[_LoopTransport | None] = ContextVar("turn_at", default=None)


class Asyncio:
    def scope(self) -> object:
        return asyncio.get_running_loop()

    async def transport(self, forget: Callable[[], object], **options: Any) -> httpx.AsyncHTTPTransport:
        transport = _LoopTransport(**options)
        await transport.end_with_loop(forget)
        return transport

    def has_ended(self, scope: object) -> bool:
        return cast(asyncio.AbstractEventLoop, scope).is_closed()

    @asynccontextmanager
    async def turn(self, transport: _LoopTransport) -> AsyncIterator[None]:
        # A script's tool shares the script's turn: all the others may be held by scripts that wait for tools.
        async with nullcontext() if _turn_at.get() is transport else transport.turns:
            before = _turn_at.set(transport)
            try:
                yield
            finally:
                _turn_at.reset(before)

    async def send(self, transport: httpx.AsyncHTTPTransport, request: httpx.Request) -> httpx.Response:
        return await transport.handle_async_request(request)

    def receive(self, response: httpx.Response) -> AsyncIterator[bytes]:
        return response.aiter_raw()

    async def body(self, chunks: Iterable[bytes]) -> AsyncIterator[bytes]:
        for chunk in chunks:
            yield chunk

    async def close(self, resource: httpx.AsyncHTTPTransport | httpx.Response) -> None:
        with self.shield():
            await resource.aclose()

    async def sleep(self, seconds: float) -> None:
        await anyio.sleep(seconds)

    async def block(self, function: Callable[[], T]) -> T:
        return await anyio.to_thread.run_sync(function)

    async def call_back(self, function: Callable[[Any], Any], argument: Any) -> Any:
        value = function(argument)
        return await value if inspect.isawaitable(value) else value

    def interrupts(self, error: BaseException) -> bool:
        if isinstance(error, asyncio.CancelledError) and (task := asyncio.current_task()):
            return task.cancelling() > 0  # or else it only waited for something that was cancelled
        return not isinstance(error, Exception)

    def shield(self) -> AbstractContextManager[object]:
        return anyio.CancelScope(shield=True)

    async def surely(self, work: Work, undo: Callable[[Any], Coroutine[Any, Any, Any]] | None = None) -> Any:
        task = _spawn(work(), _unattended)

        async def undo_later() -> None:
            value = await task
            if undo:
                await undo(value)

        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            _spawn(undo_later(), _unattended)
            raise

    async def wait(self, pending: Pending) -> Any:
        return await cast(asyncio.Future[Any], pending)

    @asynccontextmanager
    async def workers(self, limit: int) -> AsyncIterator[Start]:
        # Not a task group, whose scope must not span the yields of a generator such as `map`.
        turns = asyncio.Semaphore(limit)
        running: set[asyncio.Task[Any]] = set()

        async def in_turn(work: Work) -> Any:
            async with turns:
                return await work()

        try:
            yield lambda work: _spawn(in_turn(work), running)
        finally:
            for task in running:
                task.cancel()
            with self.shield():
                await asyncio.gather(*running, return_exceptions=True)

    def callbacks(self) -> AbstractAsyncContextManager[Start]:
        return self.workers(1024)  # more than the server lets a script have in flight
