"""Output that is not whole is never taken for whole."""

import pickle

import pytest
import warmpool

LONG = "seq 300000"  # twice the default cap


def test_follow_raises_at_a_gap_and_can_go_on_after_it(sandbox):
    process = sandbox.start(f"echo first; read go; {LONG}")
    output = process.follow()
    assert next(output) == b"first\n"
    output.close()
    process.write("go\n")
    total = process.wait().output_bytes

    with pytest.raises(warmpool.Error, match="faster") as raised:
        list(process.follow(6))
    gap = pickle.loads(pickle.dumps(raised.value))
    assert isinstance(gap, warmpool.OutputGapError)
    rest = b"".join(process.follow(gap.offset))
    assert rest.endswith(b"\n300000\n")
    assert 6 + gap.missed + len(rest) == total


def test_follow_raises_at_a_gap_that_opens_while_it_is_read(sandbox):
    process = sandbox.start("echo first; read go; yes | head -c 32M")
    output = process.follow()
    received = len(next(output))
    process.write("go\n")
    process.wait()  # having printed more than the container and the sockets hold
    with pytest.raises(warmpool.Error, match="faster") as raised:
        for chunk in output:
            received += len(chunk)
    assert received + raised.value.missed == raised.value.offset


def test_check_raises_on_a_stdout_that_the_default_cap_cut(client, sandbox):
    script = "def main(_):\n    print('x' * (2 << 20))"
    for result in [
        client.run(LONG),
        client.run(LONG, max_output=None, keep=None),
        *client.map([LONG]),
        sandbox.exec(LONG),
        sandbox.exec(LONG, on_stderr=print),
        sandbox.exec(f"{LONG} >&2", merge_stderr=True),
        sandbox.run_script(script).process,
    ]:
        assert result.ok
        with pytest.raises(warmpool.CommandError, match="stdout of the command was cut.*max_output") as raised:
            pickle.loads(pickle.dumps(result)).check()
        assert isinstance(raised.value, warmpool.OutputTruncatedError)
        assert raised.value.result == result


def test_check_passes_a_cut_that_was_asked_for(client):
    assert client.run(LONG, max_output=10).check().stdout_truncated
    assert client.run(LONG, keep="head").check().stdout_truncated
    assert client.run(f"{LONG} >&2").check().stderr_truncated
    chunks = []
    client.run(LONG, on_stdout=chunks.append).check()
    assert b"".join(chunks).endswith(b"\n300000\n")


def test_a_steps_cut_is_judged_by_its_own_settings_and_its_jobs(client):
    result = client.run("true", steps=[{"cmd": LONG, "keep": "tail"}, {"cmd": LONG}])
    assert result.steps[0].check().stdout_truncated
    with pytest.raises(warmpool.CommandError, match="stdout of step 2 was cut"):
        result.check()
    assert client.run("true", max_output=10, steps=[{"cmd": LONG}]).check().steps[0].stdout_truncated


def test_a_failure_is_reported_before_a_cut(client):
    with pytest.raises(warmpool.CommandError, match="exited with 3"):
        client.run(f"{LONG}; exit 3").check()


def test_repr_shows_every_cut(client):
    assert "truncated" not in repr(client.run("echo whole"))
    steps = [{"cmd": "true"}, {"cmd": "echo long >&2"}]
    shown = repr(client.run("echo long; echo long >&2", max_output=2, steps=steps))
    assert shown == (
        "Result(status='ok', exit_code=0, stdout_truncated=True, stderr_truncated=True, "
        "steps[1].stderr_truncated=True, stdout='lo', stderr='lo', error=None)"
    )
