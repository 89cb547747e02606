import asyncio
import math
from pathlib import PurePosixPath

import pytest
import warmpool
from support import TOKEN


def test_a_script_calls_the_hosts_tools(client, sandbox):
    source = "def main(n):\n    print('hello')\n    return [call_tool('double', i) for i in range(n)]"
    for runner in [client, sandbox]:
        result = runner.run_script(source, input=3, tools={"double": lambda n: 2 * n})
        assert (result.value, result.calls, result.process.stdout) == ([0, 2, 4], 3, "hello\n")


CATCH = "try { await callTool('t') } catch (e) { return e.message }"
KEYED_URL = "https://api.invalid/?key=hunter2"


def fetch(_):
    raise ConnectionError(KEYED_URL)


def test_a_tool_error_is_thrown_in_the_script(client):
    def refuse(_):
        raise warmpool.ToolError("no such city")

    result = client.run_script(CATCH, language="javascript", tools={"t": refuse})
    assert (result.value, result.tool_errors) == ("no such city", ())


@pytest.mark.parametrize(
    ("tool", "error"),
    [(fetch, ConnectionError), (lambda _: PurePosixPath("/home/hunter2"), TypeError), (lambda _: math.nan, ValueError)],
)
def test_any_other_exception_goes_to_the_caller_and_not_to_the_script(client, caplog, tool, error):
    result = client.run_script(CATCH, language="javascript", tools={"t": tool})
    assert result.value == "the tool failed"
    (raised,) = result.tool_errors
    assert isinstance(raised, error)
    assert [record.exc_info[1] for record in caplog.records if record.name == "warmpool"] == [raised]


def test_a_tools_exception_is_the_cause_of_the_scripts_failure(client):
    with pytest.raises(warmpool.ScriptError, match="the tool failed") as raised:
        client.run_script("def main(_):\n    call_tool('t', None)", tools={"t": fetch})
    assert "hunter2" not in f"{raised.value} {raised.value.__notes__} {raised.value.result.process}"
    assert raised.value.__cause__.args == (KEYED_URL,)


@pytest.mark.anyio
@pytest.mark.parametrize("error", [ConnectionError, asyncio.CancelledError])
async def test_an_async_tools_exception_stays_on_the_host(host, error):
    async def tool(_):
        await asyncio.sleep(0)
        raise error(KEYED_URL)

    async with warmpool.AsyncClient(host, token=TOKEN) as client:
        result = await client.run_script(CATCH, language="javascript", tools={"t": tool}, timeout=20)
    assert result.value == "the tool failed"
    assert [type(each) for each in result.tool_errors] == [error]


def test_only_the_last_exceptions_of_a_scripts_tools_are_held(client):
    source = "for (let n = 0; n < 20; n++) await callTool('t', n).catch(() => {}); return"
    result = client.run_script(source, language="javascript", tools={"t": {}.__getitem__})
    assert [error.args[0] for error in result.tool_errors] == list(range(4, 20))


def test_a_script_is_told_that_an_answer_is_too_large(client):
    assert "too large" in client.run_script(CATCH, language="javascript", tools={"t": lambda _: "x" * (65 << 20)}).value


def test_numbers_arrive_as_written(client):
    numbers = [1234567890123456789, -(10**30), 2.0, 2, 0.1, 1e300]
    source = "def main(numbers):\n    return call_tool('same', numbers)"
    assert repr(client.run_script(source, input=numbers, tools={"same": lambda each: each}).value) == repr(numbers)
    with pytest.raises(warmpool.Error, match="1234567890123456789"):
        client.run_script("return input", language="javascript", input=1234567890123456789)


def test_a_script_without_a_value_raises(client):
    with pytest.raises(warmpool.ScriptError, match="division") as raised:
        client.run_script("def main(_):\n    print('before')\n    return 1 / 0")
    assert (raised.value.reason, raised.value.result.process.stdout) == ("thrown", "before\n")
    with pytest.raises(TimeoutError):
        client.run_script("def main(_):\n    while True: pass", timeout=0.3)


def test_a_budget_stops_a_script(client):
    def budget(usage):
        if usage.input_tokens > 25:
            raise OverflowError("over budget")

    with pytest.raises(warmpool.ScriptError, match="over budget") as raised:
        client.run_script("def main(_):\n    while True: report_usage(10, 1)", on_usage=budget)
    assert isinstance(raised.value.__cause__, OverflowError)
    assert raised.value.result.usage == warmpool.Usage(input_tokens=30, output_tokens=3)


@pytest.mark.anyio
async def test_async_tools_run_side_by_side(host):
    everyone = asyncio.Barrier(3)

    async def meet(n):
        await everyone.wait()
        return n

    async with warmpool.AsyncClient(host, token=TOKEN) as client:
        source = "return Promise.all([1, 2, 3].map(n => callTool('meet', n)))"
        assert (await client.run_script(source, language="javascript", tools={"meet": meet})).value == [1, 2, 3]
