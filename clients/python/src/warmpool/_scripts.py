"""Running a script, and answering its calls."""

import logging
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from ._errors import Error, InvalidError, NotFoundError
from ._http import Connection, segment
from ._requests import encode
from ._results import ScriptResult, Usage, parse, parse_result

logger = logging.getLogger("warmpool")

_MAX_TOOL_ERRORS = 16  # each holds its call's arguments, and a script may make thousands fail


class ToolError(Error):
    """Raise it in a tool to tell the script why. No other exception's text reaches a script."""


class ScriptError(Error):
    """A script returned no value."""

    reason: str
    """Why, such as "thrown", "timeout" or "not_json"."""
    result: ScriptResult


class ScriptTimeoutError(ScriptError, TimeoutError):
    """A script ran out of time."""


async def run_script(connection: Connection, path: str, source: str, options: Mapping[str, Any]) -> ScriptResult:
    body = {"language": "python", **options, "source": source}
    tools, on_usage = body.pop("tools", None) or {}, body.pop("on_usage", None)
    on_stdout, on_stderr = body.pop("on_stdout", None), body.pop("on_stderr", None)
    if not isinstance(tools, Mapping):
        raise TypeError("tools maps each name to its function")
    body |= {"tools": list(tools), "report_usage": on_usage is not None}
    runtime = connection.runtime
    stopped_by: Exception | None = None
    tool_errors: deque[BaseException] = deque(maxlen=_MAX_TOOL_ERRORS)

    def withhold(error: BaseException) -> dict[str, Any]:
        """An exception's text may hold a key, and the script is not trusted."""
        tool_errors.append(error)
        return {"error": "the tool failed"}

    async def report_usage(call: Mapping[str, Any]) -> dict[str, Any]:
        nonlocal stopped_by
        try:
            await runtime.call_back(on_usage, parse(Usage, call["usage"]))
        except Exception as error:  # noqa: BLE001 - it stops the script, which never sees it
            stopped_by = error
            return _failure(error)
        return {}

    async def call_tool(call: Mapping[str, Any]) -> dict[str, Any]:
        try:
            reply = {"value": await runtime.call_back(tools[call["tool"]], call.get("args"))}
            encode(reply)
        except ToolError as error:
            return _failure(error)
        except BaseException as error:
            if runtime.interrupts(error):
                raise
            return withhold(error)
        return reply

    async def answer(call: Mapping[str, Any]) -> None:
        send = partial(connection.call, "POST", f"/v1/calls/{segment(call['id'])}")
        reply = await (report_usage if "usage" in call else call_tool)(call)
        with suppress(NotFoundError):  # the script has ended without it
            try:
                await send(reply)
            except InvalidError as error:  # any message but that of the size may quote the answer
                await send(_failure(error) if error.code == "body_too_large" else withhold(error))

    async with runtime.callbacks() as start:

        async def on_call(call: Mapping[str, Any]) -> None:
            start(partial(answer, call))

        outcome = await connection.run(path, body, on_stdout, on_stderr, on_call if tools or on_usage else None)

    result = parse(
        ScriptResult,
        outcome,
        process=parse_result(outcome["process"], body),
        usage=parse(Usage, outcome["usage"]),
        tool_errors=tuple(tool_errors),
    )
    last = tool_errors[-1] if tool_errors else None
    if failure := outcome.get("failure"):
        failed = (ScriptTimeoutError if failure["kind"] == "timeout" else ScriptError)(failure["message"])
        failed.reason, failed.result = failure["kind"], result
        if stack := failure.get("stack"):
            failed.add_note(stack)
        raise failed from stopped_by or last
    if last is not None:
        logger.warning("a script went on after one of its tools raised an exception", exc_info=last)
    return result


def _failure(error: Exception) -> dict[str, Any]:
    return {"error": (str(error) or type(error).__name__).encode(errors="replace").decode()}
