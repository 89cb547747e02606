"""Compiles and runs the code of cells, and describes what they raise."""

from __future__ import annotations
import __future__

import ast
import builtins
import linecache
import sys
import traceback
from contextlib import suppress
from types import CoroutineType

TYPE_CHECKING = False  # typing is slow to import
if TYPE_CHECKING:
    from asyncio import AbstractEventLoop
    from types import CodeType
    from typing import Any

OWN_FILE, CELL_FILE = "<warmpool>", "<cell "
IS_COROUTINE = 0x80  # inspect.CO_COROUTINE
MAX_TEXT = 64 << 10


class Cells:
    def __init__(self) -> None:
        main = sys.modules["__main__"] = type(sys)("__main__")  # where pickle looks for their classes
        self.variables = vars(main)
        self.variables["__builtins__"] = builtins
        self.count, self.flags = 0, ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        self.loop: AbstractEventLoop | None = None

    def run(self, source: str) -> object:
        """Returns the value of the last line, if that is an expression and has no semicolon."""
        self.count += 1
        name = f"{CELL_FILE}{self.count}>"
        source = source.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
        lines = [line + "\n" for line in source.split("\n")]
        linecache.cache[name] = (len(source), None, lines, name)

        tree: Any = compile(source, name, "exec", self.flags | ast.PyCF_ONLY_AST, dont_inherit=True)
        last = tree.body[-1] if tree.body else None
        shown = isinstance(last, ast.Expr) and not is_silenced(last, lines)
        value = ast.Expression(tree.body.pop().value) if shown else None
        statements = compile(tree, name, "exec", self.flags, dont_inherit=True)
        self.flags |= statements.co_flags & __future__.annotations.compiler_flag
        expression = compile(value, name, "eval", self.flags, dont_inherit=True) if value else None
        if any(code and code.co_flags & IS_COROUTINE for code in (statements, expression)):
            return self.run_in_loop(statements, expression)
        exec(statements, self.variables)  # noqa: S102
        return eval(expression, self.variables) if expression else None

    def run_in_loop(self, *parts: CodeType | None) -> object:
        """All cells that await share one loop, so that a task or a connection outlasts its cell."""
        import asyncio

        async def run_parts() -> object:
            for code in parts:
                value = eval(code, self.variables) if code else None
                if code and code.co_flags & IS_COROUTINE and isinstance(value, CoroutineType):
                    value = await value
            return value

        if self.loop is None or self.loop.is_closed():
            self.loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self.loop)
        task = self.loop.create_task(run_parts())
        try:
            return self.loop.run_until_complete(task)
        except BaseException as raised:
            if task.done():
                if not task.cancelled():
                    task.exception()  # or asyncio would log it
                raise
            interruption = raised
        task.cancel()
        try:
            self.loop.run_until_complete(task)
        except asyncio.CancelledError as cancelled:  # it knows which line was waiting
            interruption.__traceback__ = (cancelled.__context__ or cancelled).__traceback__
        raise interruption


def is_silenced(last: ast.stmt, lines: list[str]) -> bool:
    return lines[(last.end_lineno or 0) - 1].encode()[last.end_col_offset :].lstrip().startswith(b";")


def describe(error: BaseException) -> dict[str, str]:
    message = "<the exception has no text>"
    with suppress(Exception):
        message = str(error)
    texts = {"name": type(error).__name__, "message": message, "traceback": format_error(error)}
    if isinstance(error, SyntaxError) and (error.text or "").lstrip().startswith(("%", "!")):
        texts["traceback"] += "Lines that start with % or ! are IPython's, and this is plain Python.\n"
    return {key: shorten(text) for key, text in texts.items()}


def shorten(text: str) -> str:
    if len(text) > MAX_TEXT:
        text = f"{text[: MAX_TEXT // 2]}\n[{len(text) - MAX_TEXT} characters cut]\n{text[-MAX_TEXT // 2 :]}"
    return text.encode(errors="backslashreplace").decode()


def format_error(error: BaseException) -> str:
    """Leaves out our own frames, and those of asyncio that lead to the cell."""
    try:
        top = traceback.TracebackException.from_exception(error)
        pending = [top]
        while pending:
            each = pending.pop()
            start = next((i for i, frame in enumerate(each.stack) if frame.filename.startswith(CELL_FILE)), 0)
            each.stack[:] = [frame for frame in each.stack[start:] if frame.filename != OWN_FILE]
            pending += filter(None, [each.__cause__, each.__context__, *(getattr(each, "exceptions", None) or ())])
        return "".join(top.format())
    except Exception:  # noqa: BLE001 - an exception's own attributes can raise
        return type(error).__name__ + "\n"
