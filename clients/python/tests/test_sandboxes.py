import asyncio
import errno
import io
import os
import random
import signal

import anyio
import pytest
import warmpool
from support import IMAGE, TOKEN, docker, eventually, serve


def test_files_go_in_and_out_whole(sandbox):
    name, data = "a dir/ü?&#%.bin", random.Random(2).randbytes(3 << 20)
    sandbox.write(name, io.BytesIO(data), mode=0o640)
    copy = io.BytesIO()
    sandbox.read_to(name, copy)
    assert sandbox.read(name) == copy.getvalue() == data
    info = sandbox.stat(name)
    assert (info.type, info.size, info.mode) == ("file", len(data), 0o640)
    assert sandbox.listdir("a dir") == [info]

    archive = io.BytesIO()
    sandbox.read_tar("a dir", archive)
    sandbox.remove("a dir", recursive=True)
    sandbox.write_tar("again", archive.getvalue())
    assert sandbox.read(name.replace("a dir", "again")) == data
    assert [each.name for each in sandbox.listdir()] == ["again"]


def test_a_files_errors_are_pythons_own(sandbox):
    sandbox.exec("mkdir d; echo text > d/f; touch locked; chmod 0 locked").check()
    for error, number, call in [
        (FileNotFoundError, errno.ENOENT, lambda: sandbox.read("absent")),
        (IsADirectoryError, errno.EISDIR, lambda: sandbox.read("d")),
        (NotADirectoryError, errno.ENOTDIR, lambda: sandbox.stat("d/f/g")),
        (PermissionError, errno.EACCES, lambda: sandbox.write("locked", bytes(20 << 20))),
        (OSError, errno.ENOTEMPTY, lambda: sandbox.remove("d")),
        (OSError, errno.EFBIG, lambda: sandbox.read("d/f", limit=4)),
    ]:
        with pytest.raises(error) as raised:
            call()
        assert (raised.value.errno, bool(raised.value.filename)) == (number, True)


def test_a_write_that_breaks_off_leaves_the_old_content(sandbox):
    class Failing(io.BytesIO):
        def read(self, size):
            if data := super().read(size):
                return data
            raise KeyError("mine")

    sandbox.write("f", "old")
    with pytest.raises(KeyError, match="mine"):
        sandbox.write("f", Failing(bytes(32 << 20)))  # more than the sockets hold, so the container has had a part
    assert sandbox.read("f") == b"old"
    eventually(lambda: [each.name for each in sandbox.listdir()] == ["f"])
    assert sandbox.read("f") == b"old"


def test_a_name_that_is_not_utf8_works_as_listed_and_as_python_spells_it(client, sandbox):
    sandbox.exec(r"mkdir $(printf 'd\377'); printf one > $(printf 'd\377/caf\351')").check()
    (folder,) = sandbox.listdir()
    (file,) = sandbox.listdir(folder.name)
    assert sandbox.read(f"{folder.name}/{file.name}") == b"one"
    name = os.fsdecode(b"d\xff/caf\xe9")
    sandbox.write(name, "two")
    assert sandbox.exec("ls; cat *", cwd=os.path.dirname(name)).stdout_bytes == b"caf\xe9\ntwo"
    sandbox.remove(f"{folder.name}/{file.name}")
    assert sandbox.listdir(folder.name) == []

    result = client.run("echo */*", files={name: "three"}, collect=[name])
    assert (result.stdout_bytes, result.files) == (b"d\xff/caf\xe9\n", {name: b"three"})


def test_a_command_does_not_run_if_its_shells_folder_is_gone(sandbox):
    sandbox.exec("touch work; mkdir /tmp/build; cd /tmp/build", keep_shell=True).check()
    sandbox.remove("/tmp/build")
    with pytest.raises(warmpool.Error, match="/tmp/build") as raised:
        sandbox.exec("rm -f ./work", keep_shell=True)
    assert (type(raised.value), raised.value.kind) == (warmpool.DirectoryGoneError, "invalid")  # never retry it
    assert sandbox.exec("ls", keep_shell=True).stdout == "work\n"


def test_shell_state_is_kept_on_request(sandbox):
    sandbox.exec("cd /tmp; export A=1", keep_shell=True)
    assert sandbox.exec("echo $PWD $A", keep_shell=True).stdout == "/tmp 1\n"
    assert sandbox.exec("echo $A").stdout == "\n"


def test_a_background_process_is_fed_followed_and_signalled(sandbox):
    cat = sandbox.start(["cat"])
    cat.write("one\n")
    output = cat.follow()
    assert next(output) == b"one\n"
    cat.write(b"\xff", end=True)
    assert b"".join(output) == cat.output(4).data == b"\xff"
    assert cat.info.exit_code == 0

    sleeper = sandbox.start("sleep 600")
    assert [each.info.status for each in sandbox.processes()] == ["ok", "running"]
    assert (cat.output().end, cat.output().done) == (5, True)
    sleeper.signal(signal.SIGTERM)
    assert "TERM" in sleeper.wait().signal


def test_an_exception_in_a_callback_ends_the_command(sandbox):
    def give_up(_):
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        sandbox.exec("echo started; exec sleep 600", on_stdout=give_up)
    eventually(lambda: not sandbox.exec(["pgrep", "sleep"]).ok)


def test_a_lease_ends_with_its_block(client):
    with pytest.raises(KeyError), client.lease() as lease:
        assert lease.exec("pwd").stdout.strip() == lease.workdir
        raise KeyError
    with pytest.raises(warmpool.NotFoundError, match="released"):
        lease.exec("true")


def test_a_lease_reports_the_loss_of_its_container(client):
    with client.lease() as lease:
        docker("rm", "--force", "--volumes", lease.container)
        with pytest.raises((warmpool.LostError, warmpool.NotFoundError)):
            lease.exec("true")


def test_a_held_lease_outlasts_one_that_was_forgotten():
    with serve("--lease-idle-timeout=2s") as host, warmpool.Client(host, token=TOKEN) as client, client.lease() as held:
        asyncio.run(client._twin._connection.call("POST", "/v1/leases", {}))
        eventually(lambda: client.status()["pools"][0]["destroyed"].get("lease_idle"))
        assert held.exec("true").ok


@pytest.mark.anyio
async def test_cancelling_gives_the_lease_back(host):
    async with warmpool.AsyncClient(host, token=TOKEN) as client:
        with anyio.CancelScope() as scope:
            async with client.lease() as lease:
                await lease.exec("echo started; sleep 600", on_stdout=lambda _: scope.cancel())
        with pytest.raises(warmpool.NotFoundError):
            await lease.exec("true")


def test_only_a_lease_of_a_root_pool_changes_user(client, workspace):
    with client.lease() as lease, pytest.raises(warmpool.RefusedError, match="--user root"):
        lease.exec("id", user="root")
    with pytest.raises(ValueError, match="one user"):
        workspace.exec("id", user="root")
    with warmpool.Client(warmpool.Private(user="root"), image=IMAGE) as root, root.lease() as lease:
        assert lease.exec("id -un", user="nobody").stdout == "nobody\n"


@pytest.mark.anyio
async def test_a_lease_is_given_back_wherever_its_task_is_cancelled():
    async def borrow():
        async with client.lease():
            pass

    async with warmpool.AsyncClient(warmpool.Private(max_size=2), image=IMAGE) as client:
        await borrow()
        for turns in range(200):
            task = asyncio.create_task(borrow())
            for _ in range(turns):
                await asyncio.sleep(0)
            task.cancel()
            await asyncio.wait([task])
        async with client.lease() as one, client.lease() as other:
            assert one.container != other.container


def test_links_parts_and_renames(workspace):
    workspace.exec("printf 0123456789 > f; ln -s f link").check()
    assert (workspace.read_range("link", 2, 3), workspace.read_range("f", 8, 9), workspace.read_range("f", 0, 0)) == (
        b"234",
        b"89",
        b"",
    )
    assert (workspace.readlink("link"), workspace.lstat("link").type) == ("f", "symlink")
    workspace.rename("f", "g")
    assert workspace.read("g") == b"0123456789"
    with pytest.raises(OSError, match="cross-device"):
        workspace.rename("g", "/tmp/g")


def test_a_command_has_its_wait_delay_to_clean_up(client):
    result = client.run("trap 'sleep 1.5; echo done; exit' TERM; sleep 99 & wait", timeout=1, wait_delay=30)
    assert (result.status, result.stdout) == ("timeout", "done\n")
