import os
import subprocess
import sys

import pytest
import warmpool
from support import BUSYBOX, IMAGE, TOKEN, claims, containers, docker, eventually, serve

NEVER_CLOSES = """
import asyncio, os, sys, warmpool

async def main():
    global client
    client = warmpool.AsyncClient(image=sys.argv[1])
    await (await client.workspace("named")).write("notes", "newest")
    temporary = await client.workspace()
    print(temporary.info.name)

asyncio.run(main())
sys.stdout.flush()
if not os.fork():
    sys.exit()
os.wait()
if os.environ.get("WARMPOOL_HOST"):
    assert len(warmpool.Client().workspaces()) == 2, "the child deleted its parent's"
"""


def names(client):
    return [each.info.name for each in client.workspaces()]


def is_busybox(workspace):
    return workspace.exec("test -e /bin/busybox").ok


@pytest.fixture(params=["private", "shared"])
def server(request, state_dir):
    """What to give a client. Unlike `host`, neither makes every workspace temporary."""
    if request.param == "private":
        yield None
    else:
        with serve(f"--state-dir={state_dir / 'shared'}") as host:
            yield host


def test_a_workspace_is_stopped_copied_and_restored(client, workspace):
    workspace.write("notes", "kept")
    assert workspace.checkpoint().saved_at
    assert workspace.stop().state == "stopped"
    assert workspace.exec("cat notes").stdout == "kept"
    assert workspace.keep_alive().state == workspace.resume().state == workspace.refresh().state == "running"

    snapshot = workspace.snapshot("base")
    assert client.snapshots() == [snapshot]
    for copy in [workspace.fork("fork"), client.workspace("restored", snapshot="base")]:
        assert copy.read("notes") == b"kept"
        copy.delete()
    with pytest.raises(FileExistsError):
        client.workspace(workspace.info.name, snapshot="base")
    client.delete_snapshot("base")
    assert [each.info.name for each in client.workspaces()] == [workspace.info.name]


def test_a_snapshot_has_variables_only_on_request(client):
    def seen_in(copy):
        try:
            return copy.exec("echo $TOKEN $EXPORTED", keep_shell=True).stdout
        finally:
            copy.delete()

    def seen_from_snapshot(**options):
        source.snapshot("keys", **options)
        try:
            return seen_in(client.workspace("copy", snapshot="keys"))
        finally:
            client.delete_snapshot("keys")

    source = client.workspace("source", env={"TOKEN": "a"})
    try:
        source.exec("export EXPORTED=b", keep_shell=True)
        assert seen_from_snapshot() == "\n"
        assert seen_from_snapshot(with_env=True) == seen_in(source.fork("copy")) == "a b\n"
    finally:
        source.delete()


@pytest.mark.parametrize("name", ["", "..", "../status", "a/b", "a?b", "a b"])
def test_a_name_never_becomes_part_of_the_route(client, name):
    with pytest.raises(ValueError, match="name"):
        client.workspace(name)


def test_a_named_workspace_and_its_copies_outlast_the_client_in_their_own_image(server):
    with warmpool.Client(server, image=BUSYBOX, token=TOKEN) as client:
        workspace = client.workspace("a", env={"A": "1", "B": "1"})
        assert not workspace.info.temporary
        workspace.write("notes", "older")
        workspace.snapshot("base")
        workspace.fork("fork")
        workspace.write("notes", "newest")
    with warmpool.Client(server, image=IMAGE, token=TOKEN) as client:
        workspace = client.workspace("a", env={"B": "2"})
        assert workspace.exec("echo $A $B $(cat notes)").stdout == "1 2 newest\n"
        assert (workspace.info.image, is_busybox(workspace)) == (BUSYBOX, True)
        assert client.workspace("a", image=BUSYBOX).info.container == workspace.info.container
        with pytest.raises(warmpool.ExistsError, match=BUSYBOX):
            client.workspace("a", image=IMAGE)
        client.workspace("restored", snapshot="base")
        for copy in [client.workspace("fork"), client.workspace("restored", snapshot="base")]:
            assert (copy.read("notes"), is_busybox(copy)) == (b"older", True)
        assert not is_busybox(client.workspace("new"))


def test_private_servers_run_side_by_side_but_not_in_one_workspace(label, state_dir):
    settings = warmpool.Private(flags=["--label", label])
    with warmpool.Client(settings, image=IMAGE) as second:
        with warmpool.Client(settings, image=IMAGE) as first:
            first.workspace("a").write("notes", "first's")
            assert second.workspace("b").listdir() == []
            assert names(first) == names(second) == ["a", "b"]
            with pytest.raises(warmpool.InUseError, match="workspace a") as raised:
                second.workspace("a")
            assert raised.value.code == "in_use"
        assert second.workspace("a").read("notes") == b"first's"
    assert not containers(label) + claims(state_dir / "private")


def test_a_named_workspace_is_refused_if_there_is_no_folder_for_it(monkeypatch):
    for name in ["WARMPOOL_STATE_DIR", "XDG_STATE_HOME", "HOME"]:
        monkeypatch.delenv(name, raising=False)
    with warmpool.Client(image=IMAGE) as client:
        client.workspace()
        with pytest.raises(warmpool.InvalidError, match="WARMPOOL_STATE_DIR"):
            client.workspace("a")


def test_a_workspace_with_no_name_ends_with_its_block_or_its_client(new_client, server):
    with new_client(server, image=IMAGE, token=TOKEN) as client:
        with pytest.raises(KeyError), client.workspace() as brief:
            with brief.fork("named") as named:
                assert not named.info.temporary
            raise KeyError
        assert names(client) == ["named"]
        temporary = client.workspace()
        assert temporary.info.name != brief.info.name
        assert temporary.info.temporary is temporary.refresh().temporary is True
        assert [each.info.temporary for each in client.workspaces()] == [False, True]
    with warmpool.Client(server, image=IMAGE, token=TOKEN) as client:
        assert names(client) == ["named"]


def test_the_interpreters_exit_deletes_only_the_temporary_workspace(server):
    env = {**os.environ, "WARMPOOL_HOST": server or "", "WARMPOOL_TOKEN": TOKEN}
    assert subprocess.check_output([sys.executable, "-c", NEVER_CLOSES, IMAGE], env=env).startswith(b"temporary-")
    with warmpool.Client(server, image=IMAGE, token=TOKEN) as client:
        assert names(client) == ["named"]
        assert client.workspace("named").read("notes") == b"newest"


def test_a_temporary_workspace_outlasts_a_shared_servers_restart(state_dir, tmp_path_factory, caplog):
    host = f"unix://{tmp_path_factory.mktemp('s')}/api.sock"
    flags = [f"--state-dir={state_dir / 'shared'}", f"--listen={host}"]
    with warmpool.Client(host, token=TOKEN) as client:
        with serve(*flags):
            workspace = client.workspace()
            workspace.write("notes", "newest")
        with serve(*flags):
            assert workspace.read("notes") == b"newest"
    assert f"could not delete the temporary workspaces {workspace.info.name}: cannot reach" in caplog.text


def test_a_paused_workspace_is_unreachable_until_it_is_resumed(workspace):
    workspace.write("notes", "newest")
    docker("pause", workspace.info.container)
    with pytest.raises(warmpool.UnreachableError, match="resume") as raised:
        workspace.exec("true")
    assert isinstance(raised.value, warmpool.UnavailableError)
    assert isinstance(raised.value, warmpool.LostError)
    assert workspace.refresh().state == "unreachable"
    assert workspace.resume().state == "running"
    assert workspace.read("notes") == b"newest"


def test_an_earlier_containers_processes_say_how_they_ended(workspace):
    stopped = workspace.start("echo started; exec sleep 600")
    eventually(lambda: stopped.output().data)
    workspace.stop()
    assert (stopped.wait().ended_by, stopped.output().data) == ("stop", b"started\n")

    killed = workspace.start("sleep 600")
    assert killed.info.id > stopped.info.id
    docker("kill", workspace.refresh().container)
    assert workspace.resume(force=True).state == "running"
    ended = killed.wait()
    assert (ended.status, ended.exit_code) == ("unknown", None)
    assert [each.info.ended_by for each in workspace.processes()] == ["stop", ended.ended_by]


def test_a_process_of_a_deleted_workspace_is_not_taken_for_a_new_one(client, workspace):
    old = workspace.start("sleep 600")
    workspace.delete()
    assert client.workspace(workspace.info.name).start("sleep 600").info.id == old.info.id
    with pytest.raises(warmpool.NotFoundError):
        old.signal()
