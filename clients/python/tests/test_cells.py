import asyncio

import pytest
import warmpool
from support import TOKEN


def test_a_cell_keeps_its_variables_and_shows_values(sandbox):
    assert sandbox.run_code("x = 21").text is None
    streamed = []
    result = sandbox.run_code("print('hi'); x * 2", on_stdout=streamed.append)
    assert (result.ok, result.text, result.stdout, b"".join(streamed)) == (True, "42", "", b"hi\n")

    forms = {"image/png": b"\x89PNG", "text/html": "<b>é</b>", "application/json": {"a": [1]}}
    assert sandbox.run_code(f"display({forms!r}, raw=True)").results == (forms,)
    failed = sandbox.run_code("import os; os.write(1, b'\\xff'); x", interpreter="other")
    assert (failed.status, failed.exception.name, failed.stdout_bytes) == ("failed", "NameError", b"\xff")
    assert [each.name for each in sandbox.interpreters()] == ["default", "other"]

    assert sandbox.run_code("os._exit(3)", interpreter="other").state_lost == "during"
    sandbox.restart_interpreter()
    assert sandbox.run_code("x").exception.name == "NameError"
    sandbox.remove_interpreter()
    with pytest.raises(warmpool.NotFoundError):
        sandbox.remove_interpreter()


@pytest.mark.anyio
async def test_a_cancelled_cell_is_interrupted(host):
    async with warmpool.AsyncClient(host, token=TOKEN) as client, client.lease() as lease:
        begun = asyncio.Event()
        code = "import time; x = 1; print(); time.sleep(300)"
        task = asyncio.create_task(lease.run_code(code, on_stdout=lambda _: begun.set()))
        await begun.wait()
        task.cancel()
        assert (await lease.run_code("x")).text == "1"

        begun.clear()
        task = asyncio.create_task(lease.run_code(f"display(2); {code}", on_stdout=lambda _: begun.set()))
        await begun.wait()
        await lease.interrupt_cell()
        assert ((await task).status, task.result().text) == ("canceled", "2")


def test_a_command_that_runs_long_is_detached(sandbox):
    result = sandbox.exec("sleep 300", detach_after=0.01)
    assert result.status == "running"
    assert [each.info.id for each in sandbox.processes()] == [result.process.id]
    with pytest.raises(warmpool.CommandError, match="still runs"):
        result.check()
