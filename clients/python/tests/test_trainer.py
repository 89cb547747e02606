"""The client as a trainer uses it: many calls at once, from several loops and processes."""

import asyncio
import gc
import math
import multiprocessing
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing

import pytest
import warmpool
from support import IMAGE, TOKEN, serve


def test_a_verdict_comes_with_its_place(client):
    result = client.run(
        "mkdir out; echo 1 > out/a.txt; echo 2 > in",
        steps=[
            {"cmd": "cat - hidden", "stdin": {"path": "in"}, "files": {"hidden": b"3"}, "expect": {"stdout": "2\n4"}}
        ]
        * 2,
        cpu_time=5,
        fail_fast=True,
        collect=[{"glob": "out/*.txt"}, "in"],
    )
    assert (result.status, len(result.steps), result.files) == ("wrong", 1, {"out/a.txt": b"1\n", "in": b"2\n"})
    assert result.steps[0].mismatch == warmpool.Mismatch(line=2, column=1, expected="4", got="3")
    assert pickle.loads(pickle.dumps(result)) == result
    assert "steps[0].status='wrong'" in repr(result)
    with pytest.raises(warmpool.CommandError, match="step 1 printed '3' in line 2"):
        result.check()


def test_a_workspace_refuses_cpu_time(workspace):
    with pytest.raises(warmpool.InvalidError, match="needs a job or a lease"):
        workspace.exec("true", cpu_time=1)


@pytest.mark.anyio
async def test_calls_wait_on_a_private_server_while_the_queue_moves():
    settings = warmpool.Private(max_size=1, preload="python", flags=["--acquire-timeout=4s"])
    async with warmpool.AsyncClient(settings, image=IMAGE) as client:
        sleep = ["python3", "-c", "import time; time.sleep(0.1)"]
        results = await asyncio.gather(*(client.run(sleep) for _ in range(64)))
        assert [(each.status, each.forked) for each in results] == [("ok", True)] * 64


def test_more_calls_than_open_files_can_be_gathered(host):
    program = """
import asyncio, resource, sys, warmpool
resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
async def main():
    async with warmpool.AsyncClient(sys.argv[1], token=sys.argv[2]) as client:
        print(sum(each.ok for each in await asyncio.gather(*(client.run("true") for _ in range(200)))))
asyncio.run(main())
"""
    assert subprocess.check_output([sys.executable, "-c", program, host, TOKEN]) == b"200\n"


def test_a_tool_does_not_wait_for_the_turn_that_its_script_holds(host, monkeypatch):
    monkeypatch.setattr("os.sysconf", lambda name: 4)  # so there is one turn

    async def main():
        async with warmpool.AsyncClient(host, token=TOKEN) as client:

            async def shout(text):
                return (await client.run(["echo", text.upper()])).stdout

            return await client.run_script("def main(_): return call_tool('shout', 'hi')", tools={"shout": shout})

    assert asyncio.run(main()).value == "HI\n"


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_loop_that_was_closed_by_hand_is_forgotten(host):
    client = warmpool.AsyncClient(host, token=TOKEN)
    for _ in range(3):
        with closing(asyncio.new_event_loop()) as loop:
            loop.run_until_complete(client.run("true", memory=math.inf, stack=math.inf))
    assert len(client._connection._transports) == 1
    del client
    gc.collect()


def test_a_caller_chooses_how_long_a_shared_servers_queue_may_stand_still():
    with serve("--max-size=1", "--acquire-timeout=1h") as host:
        hasty = warmpool.Client(host, token=TOKEN, queue_timeout=0.05)
        with hasty, hasty.lease(), pytest.raises(warmpool.ExhaustedError, match="50ms"):
            hasty.run("true")


def test_an_async_client_serves_one_loop_after_another_and_two_at_once(host):
    client = warmpool.AsyncClient(host, token=TOKEN)
    outputs = []

    def use():
        outputs.append(asyncio.run(client.run("echo hi")).stdout)

    use()
    threads = [threading.Thread(target=use) for _ in range(2)]
    for thread in threads:
        thread.start()
    use()
    for thread in threads:
        thread.join()
    assert outputs == ["hi\n"] * 4
    assert not client._connection._transports
    asyncio.run(client.close())


def container_of(client):
    return client.run("true").check().container


def test_a_pickled_client_shares_its_private_server_while_that_lasts():
    with warmpool.Client(warmpool.Private(max_size=1), image=IMAGE) as client:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as workers:
            theirs = workers.submit(container_of, client).result()
        assert theirs == container_of(client)
        pickled = pickle.dumps(client)
    with pickle.loads(pickled) as elsewhere:
        assert container_of(elsewhere) != theirs


def test_a_pickled_client_outlives_an_original_that_is_dropped():
    program = """
import gc, pickle, sys, warmpool
original = warmpool.Client(warmpool.Private(max_size=1), image=sys.argv[1])
copy = pickle.loads(pickle.dumps(original))
del original
gc.collect()
print(copy.run("true").status)
"""
    assert subprocess.check_output([sys.executable, "-c", program, IMAGE]) == b"ok\n"


def test_a_pickled_client_keeps_its_host_and_token(host):
    with pickle.loads(pickle.dumps(warmpool.Client(host, token=TOKEN, queue_timeout="1m"))) as copy:
        assert copy.run("echo hi").stdout == "hi\n"
