import asyncio

import pytest
import warmpool
from support import TOKEN


def test_a_script_calls_the_hosts_tools(client, place):
    source = "def main(n):\n    print('hello')\n    return [call_tool('double', i) for i in range(n)]"
    for runner in [client, place]:
        result = runner.run_script(source, input=3, tools={"double": lambda n: 2 * n})
        assert (result.value, result.calls, result.process.stdout) == ([0, 2, 4], 3, "hello\n")


@pytest.mark.parametrize(
    ("tool", "cause"),
    [(lambda _: {}["gone"], "gone"), (lambda _: {1}, "set has no JSON"), (lambda _: "x" * (65 << 20), "too large")],
)
def test_a_tools_failure_is_thrown_in_the_script(client, tool, cause):
    source = "try { await callTool('t') } catch (e) { return e.message }"
    assert cause in client.run_script(source, language="javascript", tools={"t": tool}).value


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
