import io
import math
import tarfile

import pytest
import warmpool
from support import BUSYBOX, TOKEN, serve


def test_a_workspace_goes_back_and_moves_as_an_archive(client, workspace):
    workspace.write("notes", "old")
    workspace.snapshot("step")
    workspace.write("notes", "new")
    workspace.write("caf\udce9", "odd")
    odd, edited = workspace.diff("step")
    assert (odd.kind, workspace.read(odd.path), edited) == ("A", b"odd", warmpool.Change(kind="M", path="notes"))

    undo = workspace.restore("step")
    assert (workspace.read("notes"), workspace.info.state) == (b"old", "running")
    undone, restored = io.BytesIO(), io.BytesIO()
    client.export_snapshot(undo.name, undone)
    workspace.export(restored)
    with tarfile.open(fileobj=io.BytesIO(restored.getvalue())) as archive:
        assert archive.extractfile("workdir/notes").read() == b"old"

    undone.seek(0)
    with client.workspace(archive=undone, env={"A": "1"}, idle_timeout=math.inf, max_lifetime=3600.5) as copy:
        assert copy.exec("echo $A $(cat notes)").stdout == "1 new\n"
        copy.restore_without_undo("step")
        assert copy.read("notes") == b"old"
        copy.restore("step")
        assert client.check() == warmpool.CheckReport(workspaces=2, snapshots=3, damaged=())
    assert {each.name for each in client.snapshots()} == {"step", undo.name}

    with pytest.raises(warmpool.ExistsError):
        client.workspace(workspace.info.name, archive=restored.getvalue())
    with pytest.raises(warmpool.InvalidError):
        client.workspace("bad", archive=b"not an archive")
    with pytest.raises(warmpool.Error, match="BAD-KEY"):
        client.workspace("bad", archive=restored.getvalue(), env={"BAD-KEY": "1"})
    assert [each.info.name for each in client.workspaces()] == [workspace.info.name]
    for name in ["step", undo.name]:
        client.delete_snapshot(name)


def test_a_client_ends_without_the_undos_of_its_temporary_workspaces_and_damage_is_named(state_dir):
    def leave_an_undo(server, name):
        with warmpool.Client(server, image=BUSYBOX, token=TOKEN) as client:
            temporary = client.workspace()
            temporary.restore(temporary.snapshot(name).name)

    leave_an_undo(None, "private")
    with serve(f"--state-dir={state_dir / 'private'}") as host, warmpool.Client(host, token=TOKEN) as client:
        leave_an_undo(host, "shared")
        assert [each.name for each in client.snapshots()] == ["private", "shared"]

        client.delete_snapshot("private")
        for file in state_dir.glob("private/snapshots/*/*"):
            if file.name != "record.json":
                file.write_bytes(b"damaged")
        report = client.check()
        assert (report.ok, [(each.name, each.snapshot) for each in report.damaged]) == (False, [("shared", True)])
        with pytest.raises(warmpool.SaveDamagedError):
            client.export_snapshot("shared", io.BytesIO())
