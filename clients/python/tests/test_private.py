import multiprocessing
import os
import re
import signal
import subprocess
import sys
import uuid
from pathlib import Path

import pytest
import warmpool
from support import IMAGE, claims, command_lines, containers, eventually
from warmpool._private import find_binary

CHECKOUT = Path(__file__).parents[3]

HOLDER = """
import os, sys, time, warmpool
client = warmpool.Client(warmpool.Private(flags=["--label", sys.argv[1]]), image=sys.argv[2])
client.workspace().start("sleep 600")
client.workspace("w").write("notes", "newest")
with client.lease():
    child = os.fork()
    if child:
        print(child, flush=True)
    time.sleep(600)
"""


def test_the_server_ends_with_a_killed_process_though_its_child_lives(label, tmp_path_factory, state_dir):
    temporary = tmp_path_factory.mktemp("t")
    command = [sys.executable, "-c", HOLDER, label, IMAGE]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env={**os.environ, "TMPDIR": str(temporary)}) as holder:
        child = int(holder.stdout.readline())
        try:
            assert len(containers(label)) >= 3
            assert claims(state_dir / "private")
            holder.kill()
            eventually(lambda: not containers(label) and not any(temporary.iterdir()))
        finally:
            holder.kill()
            os.kill(child, signal.SIGKILL)
    assert not claims(state_dir / "private")
    with warmpool.Client(image=IMAGE) as client:
        assert [each.info.name for each in client.workspaces()] == ["w"]
        assert client.workspace("w").read("notes") == b"newest"


def test_closing_removes_the_containers_and_saves_workspaces_in_the_given_folder(label, tmp_path, state_dir):
    settings = warmpool.Private(state_dir=tmp_path / "state", memory="128m", flags=["--label", label])
    with warmpool.Client(settings, image=IMAGE) as client:
        client.workspace("w").write("notes", "kept")
        assert client.run(["python3", "-c", "b'x' * (200 << 20)"]).status == "oom"
    assert not containers(label) + claims(tmp_path / "state")
    with warmpool.Client(settings, image=IMAGE) as client:
        assert client.workspace("w").read("notes") == b"kept"
    assert not any(state_dir.iterdir())


def test_a_client_that_uses_no_workspace_writes_no_state(state_dir):
    with warmpool.Client(image=IMAGE) as client, client.lease() as lease:
        assert client.status()["cpus"]
        assert all(each.ok for each in [client.run("true"), lease.exec("true"), *client.map(["true"])])
    assert not any(state_dir.iterdir())


def test_a_missing_save_is_no_missing_file(tmp_path):
    with warmpool.Client(warmpool.Private(state_dir=tmp_path), image=IMAGE) as client:
        workspace = client.workspace("w")
        workspace.write("notes", "kept")
        workspace.stop()
        (save,) = tmp_path.rglob("*.layer.zst")
        save.unlink()
        for call in [lambda: workspace.exec("true"), lambda: workspace.read("notes")]:
            with pytest.raises(warmpool.Error) as raised:
                call()
            assert str(tmp_path) not in str(raised.value)
            assert isinstance(raised.value, warmpool.SaveMissingError)


def test_a_kill_for_memory_shows_in_a_result_that_is_ok():
    hog = "python3 -c 'bytearray(300 << 20)'"
    with warmpool.Client(warmpool.Private(memory="128m"), image=IMAGE) as client:
        result = client.run(f"{hog} | cat")
        assert (result.status, result.limit) == ("ok", "memory")
        assert "limit='memory'" in repr(result)
        with client.lease() as lease:
            assert lease.start(f"{hog} | cat").wait().limit == "memory"


def test_jobs_beyond_the_buffer_wait_their_turn():
    with warmpool.Client(warmpool.Private(max_buffered="4m"), image=IMAGE) as client:
        jobs = [{"cmd": "wc -c", "stdin": "x" * 3_000_000}] * 4
        assert [result.stdout for result in client.map(jobs, concurrency=4)] == ["3000000\n"] * 4


def test_a_forked_child_shares_the_server():
    def echo(text):
        assert all(client.run(["echo", "-n", text]).stdout == text for _ in range(50))

    with warmpool.Client(image=IMAGE) as client:
        echo("before")
        child = multiprocessing.get_context("fork").Process(target=echo, args=["child"])
        child.start()
        echo("parent")
        child.join()
        assert child.exitcode == 0
        echo("after")


def test_no_value_of_a_variable_is_on_a_command_line(monkeypatch):
    secret = uuid.uuid4().hex
    monkeypatch.setenv("WARMPOOL_TOKEN", secret)
    value = f' {secret}\r\n"é" # $HOME\n'
    flags = ["-e", f"A={value}", f"-eB={value}", f"--env=C={value}", "--env", f"DOCKER_HOST={value}"]
    with warmpool.Client(warmpool.Private(flags=flags), image=IMAGE) as client, client.lease() as lease:
        assert lease.exec('printf %s "$A$B$C$DOCKER_HOST"').stdout == value * 4
        assert "serve --private" in command_lines()
        assert secret not in command_lines()


@pytest.mark.parametrize(
    ("flags", "error", "cause"),
    [
        (["--no-such-flag"], warmpool.UnavailableError, "--no-such-flag"),
        (["stray"], warmpool.UnavailableError, "stray"),
        (["--label", "a=\udcff"], warmpool.InvalidError, "UTF-8"),
    ],
)
def test_a_bad_flag_is_named(flags, error, cause):
    with pytest.raises(error, match=cause):
        warmpool.Client(warmpool.Private(flags=flags), image=IMAGE).run("true")


def test_a_server_that_ends_before_it_reads_its_flags_says_why():
    with pytest.raises(warmpool.UnavailableError, match="--memory"):
        warmpool.Client(warmpool.Private(memory="lots", flags=["-e", "A=" + "x" * 100_000]), image=IMAGE).run("true")


def test_a_server_that_does_not_start_says_why(monkeypatch):
    with pytest.raises(warmpool.UnavailableError, match="--memory"):
        warmpool.Client(warmpool.Private(memory="lots"), image=IMAGE).run("true")
    monkeypatch.setenv("WARMPOOL_BINARY", "/absent")
    with pytest.raises(warmpool.UnavailableError, match="/absent"):
        warmpool.Client().run("true")


def test_the_wheel_alone_runs_the_readmes_example(tmp_path):
    (wheel,) = (CHECKOUT / "dist").glob("*.whl")
    (example,) = re.findall(r"```python\n(import warmpool\n.*?)```", (CHECKOUT / "README.md").read_text(), re.DOTALL)
    assert len(example.splitlines()) <= 5
    subprocess.run([sys.executable, "-m", "venv", tmp_path], check=True)
    subprocess.run([tmp_path / "bin/pip", "install", "--quiet", wheel], check=True)

    def run(*command):
        env = {"DOCKER_HOST": os.environ["DOCKER_HOST"], "WARMPOOL_IMAGE": IMAGE}  # with no home for state
        return subprocess.check_output(command, cwd=tmp_path, env=env, text=True)

    assert run("bin/python", "-c", example) == "ok 42\n\n"
    assert run("bin/warmpool", "run", "--", "echo", "too") == "too\n"


def test_a_private_server_prepares_its_image():
    setup = [f"echo {uuid.uuid4()} > /opt/made"]
    settings = warmpool.Private(setup=setup, ulimit=["nofile=99"], shm_size="1m")
    with warmpool.Client(settings, image=IMAGE) as client:
        result = client.run("echo echo $(cat /opt/made) '>' /opt/made $(ulimit -n); head -c 2M /dev/zero > /dev/shm/f")
    subprocess.run([find_binary(), "prune", "--images"], check=True, capture_output=True)
    assert (result.stdout, result.limit, result.limit_path) == (f"{setup[0]} 99\n", "scratch", "/dev/shm")
