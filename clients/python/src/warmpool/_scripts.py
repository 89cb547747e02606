"""Running a script, and answering its calls."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from ._errors import InvalidError, NotFoundError, ScriptError, ScriptTimeoutError
from ._http import Connection, segment
from ._requests import encode
from ._results import ScriptResult, Usage, parse, parse_result


async def run_script(connection: Connection, path: str, source: str, options: Mapping[str, Any]) -> ScriptResult:
    body = {"language": "python", **options, "source": source}
    tools, on_usage = body.pop("tools", None) or {}, body.pop("on_usage", None)
    on_stdout, on_stderr = body.pop("on_stdout", None), body.pop("on_stderr", None)
    if not isinstance(tools, Mapping):
        raise TypeError("tools maps each name to its function")
    body |= {"tools": list(tools), "report_usage": on_usage is not None}
    call_back = connection.runtime.call_back
    stopped_by: Exception | None = None

    async def reply_to(call: Mapping[str, Any]) -> dict[str, Any]:
        nonlocal stopped_by
        try:
            if "usage" in call:
                await call_back(on_usage, parse(Usage, call["usage"]))
                return {}
            reply = {"value": await call_back(tools[call["tool"]], call.get("args"))}
            encode(reply)
            return reply
        except Exception as error:  # noqa: BLE001 - it goes to the script
            if "usage" in call:
                stopped_by = error
            return _failure(error)

    async def answer(call: Mapping[str, Any]) -> None:
        send = partial(connection.call, "POST", f"/v1/calls/{segment(call['id'])}")
        reply = await reply_to(call)
        with suppress(NotFoundError):  # the script has ended without it
            try:
                await send(reply)
            except InvalidError as error:  # too large, for one
                await send(_failure(error))

    async with connection.runtime.callbacks() as start:

        async def on_call(call: Mapping[str, Any]) -> None:
            start(partial(answer, call))

        outcome = await connection.run(path, body, on_stdout, on_stderr, on_call if tools or on_usage else None)

    result = parse(
        ScriptResult, outcome, process=parse_result(outcome["process"]), usage=parse(Usage, outcome["usage"])
    )
    if failure := outcome.get("failure"):
        failed = (ScriptTimeoutError if failure["kind"] == "timeout" else ScriptError)(failure["message"])
        failed.reason, failed.result = failure["kind"], result
        if stack := failure.get("stack"):
            failed.add_note(stack)
        raise failed from stopped_by
    return result


def _failure(error: Exception) -> dict[str, Any]:
    return {"error": (str(error) or type(error).__name__).encode(errors="replace").decode()}
