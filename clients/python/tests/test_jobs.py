import itertools
import math
import pickle
import random
import subprocess
from datetime import timedelta
from pathlib import PurePosixPath

import pytest
import warmpool
from support import BUSYBOX, IMAGE, TOKEN, eventually, serve


def test_a_job_takes_files_and_input_and_gives_back_exact_bytes(client):
    data = random.Random(1).randbytes(3000)
    result = client.run(
        "./run > out; cat; printf $K >&2",
        files={"run": {"text": "#!/bin/sh\ncat in", "mode": "755"}, "in": data},
        stdin=b"a\xff",
        env={"K": "é"},
        cwd=PurePosixPath("."),
        timeout=math.inf,
        steps=[{"cmd": ["true"], "timeout": math.inf}],
        collect=["out", "absent"],
        id=7,
        meta={"a": [None]},
    ).check()
    assert [step.status for step in result.steps] == ["ok"]
    assert (result.stdout_bytes, result.stdout, result.stderr) == (b"a\xff", "a\ufffd", "é")
    assert (result.files, list(result.file_errors)) == ({"out": data}, ["absent"])
    assert (result.id, result.meta) == (7, {"a": [None]})


def test_a_job_finds_nothing_of_the_last(client):
    assert [client.run("ls; touch left").stdout for _ in range(6)] == [""] * 6


def test_a_job_can_name_its_image(client):
    assert client.run("test -e /bin/busybox", image=BUSYBOX).ok


def test_a_result_names_its_images_id(client):
    image_id = subprocess.check_output(["docker", "image", "inspect", "--format={{.Id}}", IMAGE], text=True).strip()
    assert client.run("true").image_id == image_id


def test_failures_are_results_until_checked(client):
    failed = client.run("echo why >&2; exit 3")
    with pytest.raises(warmpool.CommandError, match="exited with 3: why") as raised:
        failed.check()
    assert pickle.loads(pickle.dumps(raised.value)).result == failed

    with pytest.raises(warmpool.CommandError, match="step 2 exited with 4"):
        client.run("true", steps=[{"cmd": "true"}, {"cmd": "exit 4"}]).check()

    late = client.run("sleep 60", timeout=timedelta(milliseconds=50))
    assert late.status == "timeout"
    with pytest.raises(TimeoutError):
        late.check()


def test_output_is_streamed_to_its_callback_and_the_rest_is_kept(client):
    chunks = []
    result = client.run(["sh", "-c", r"printf 'a\342\200\250b'; seq 100000; echo err >&2"], on_stdout=chunks.append)
    assert b"".join(chunks).decode() == "a\u2028b" + "".join(f"{n}\n" for n in range(1, 100001))
    assert (result.stdout, result.stderr) == ("", "err\n")


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"cmd": []}, ValueError, "cmd"),
        ({"cmd": "true", "timeout": -1}, ValueError, "timeout"),
        ({"cmd": "true", "timeout": math.nan}, ValueError, "JSON"),
        ({"cmd": "true", "privileged": True}, ValueError, "privileged"),
        ({"cmd": "true", "stdin": "\ud800"}, ValueError, "surrogate"),
        ({"cmd": "true", "files": {"a": PurePosixPath("b")}}, TypeError, "read_bytes"),
        ({"cmd": "true", "stdin": object()}, TypeError, "object"),
        ({"cmd": "true", "stdin": "x" * (65 << 20)}, ValueError, "too large"),
        ({"cmd": "true", "pool": "absent"}, LookupError, "absent"),
        ({"cmd": "true", "image": "other"}, PermissionError, "allow-list"),
    ],
)
def test_a_bad_job_raises_with_its_cause(client, options, error, cause):
    with pytest.raises(error, match=cause):
        client.run(**options)
    assert client.run("true").ok


def test_map_keeps_the_order_and_goes_on_after_a_bad_job(client):
    jobs = ["sleep 0.3; echo 0", {"cmd": [], "id": "bad"}, *(["echo", str(n)] for n in range(2, 100))]
    results = list(client.map(jobs, concurrency=3))
    bad = results.pop(1)
    assert (bad.status, bad.error_kind, bad.id) == ("error", "invalid", "bad")
    assert [int(result.stdout) for result in results] == [0, *range(2, 100)]


def test_map_reads_only_as_far_as_it_needs(client):
    numbers = itertools.count()
    results = client.map((f"echo {n}" for n in numbers), concurrency=2)
    assert [result.stdout for result in itertools.islice(results, 3)] == ["0\n", "1\n", "2\n"]
    results.close()
    assert next(numbers) < 50


def test_map_gives_what_is_due_before_the_error_of_its_input(client):
    def jobs():
        yield from ["true"] * 5
        raise KeyError

    results = []
    with pytest.raises(KeyError):
        results.extend(client.map(jobs()))
    assert [result.status for result in results] == ["ok"] * 5


def test_leaving_map_ends_its_jobs(client):
    def leased():
        return sum(pool["leased"] for pool in client.status()["pools"])

    results = client.map(["sleep 0.3", *[{"cmd": "sleep 600", "timeout": math.inf}] * 4], concurrency=3)
    assert next(results).ok
    assert leased() > 0
    results.close()
    eventually(lambda: leased() == 0)


def test_map_waits_for_a_busy_server():
    with serve("--max-size=1", "--acquire-timeout=10ms") as host, warmpool.Client(host, token=TOKEN) as client:
        assert [result.status for result in client.map(["sleep 0.1"] * 4, concurrency=4)] == ["ok"] * 4
        with client.lease(), pytest.raises(warmpool.ExhaustedError):
            client.run("true")


def test_a_server_that_cannot_be_used_raises_even_from_map(host, tmp_path):
    with warmpool.Client(host, token="wrong") as client, pytest.raises(PermissionError):
        list(client.map(["true"], concurrency=1))
    with (
        warmpool.Client(f"unix://{tmp_path}/absent") as client,
        pytest.raises(ConnectionError, match="absent") as raised,
    ):
        list(client.map(["true"], concurrency=1))
    assert raised.value.kind == "not_run"


def test_the_environment_names_the_server(host, monkeypatch):
    monkeypatch.setenv("WARMPOOL_HOST", host)
    monkeypatch.setenv("WARMPOOL_TOKEN", TOKEN)
    monkeypatch.setenv("WARMPOOL_IMAGE", BUSYBOX)
    with warmpool.Client() as client:
        assert client.run("test -e /bin/busybox").ok
    with pytest.raises(warmpool.Error, match="closed"):
        client.run("true")


def test_the_two_clients_have_the_same_methods():
    def public(cls):
        return {name: getattr(cls, name).__doc__ for name in dir(cls) if name[0] != "_" and name != "info"}

    for name in ["Client", "Lease", "Workspace", "Process"]:
        assert public(getattr(warmpool, name)) == public(getattr(warmpool, "Async" + name))
