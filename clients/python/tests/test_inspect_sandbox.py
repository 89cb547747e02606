"""What the provider promises beyond Inspect's own suite."""

import errno
import uuid

import pytest
from support import IMAGE, command_lines
from warmpool._errors import from_problem
from warmpool._http import Connection
from warmpool.inspect import WarmpoolConfig, WarmpoolSandbox

pytestmark = pytest.mark.anyio

SECRET = uuid.uuid4().hex
CONFIG = WarmpoolConfig(
    image=IMAGE, user="root", memory="128m", env={"A": SECRET}, flags=["--tmp-size=1m", "-e", f"B={SECRET}"]
)

either_way = pytest.mark.parametrize("user", [None, "nobody"])


@pytest.fixture(scope="module")
async def task():
    yield "sandbox"
    await WarmpoolSandbox.task_cleanup("sandbox", None, cleanup=True)


@pytest.fixture
async def sandbox(task):
    environments = await WarmpoolSandbox.sample_init(task, CONFIG, {})
    yield environments["default"]
    await WarmpoolSandbox.sample_cleanup(task, CONFIG, environments, interrupted=False)


async def shell(sandbox, line, user):
    result = await sandbox.exec(["sh", "-c", line], cwd="/tmp", user=user)
    assert result.success, result.stderr
    return result.stdout


async def test_no_value_of_a_variable_is_on_a_command_line(sandbox):
    assert (await sandbox.exec(["sh", "-c", "printf %s $A$B$C"], env={"C": SECRET})).stdout == SECRET * 3
    assert "serve --private" in command_lines()
    assert SECRET not in command_lines()


@pytest.mark.parametrize(("rest", "code"), [("| cat", 0), ("", 137)])
async def test_the_model_is_told_of_a_kill_for_memory(sandbox, rest, code):
    result = await sandbox.exec(["sh", "-c", f"python3 -c 'bytearray(300 << 20)' {rest}"])
    assert result.returncode == code
    assert "ran out of memory" in result.stderr.splitlines()[-1]


@either_way
async def test_a_write_to_a_full_disk_has_not_happened(sandbox, user):
    await sandbox.write_file("/tmp/f", "old", user=user)
    for name in ["/tmp/f", "/tmp/new"]:
        with pytest.raises(Exception, match="No space") as raised:
            await sandbox.write_file(name, bytes(2 << 20), user=user)
        assert await shell(sandbox, "ls -A; head -c 9 f", user) == "f\nold"
        assert raised.value.errno == errno.ENOSPC


@either_way
async def test_a_write_keeps_the_mode_and_goes_through_links(sandbox, user):
    await shell(sandbox, "echo old text > f; chmod 750 f; ln f hard; ln -s f soft", user)
    for text in ["é", "longer than before", ""]:
        await sandbox.write_file("/tmp/soft", text, user=user)
        assert await shell(sandbox, "stat -c %a f; readlink soft; cat hard", user) == f"750\nf\n{text}"


@either_way
async def test_python_runs_a_module_that_has_just_been_changed(sandbox, user):
    for digit in "123":
        await sandbox.write_file("/tmp/m.py", f"print({digit})", user=user)
        assert await shell(sandbox, "python3 -c 'import m'; ls", user) == f"{digit}\n__pycache__\nm.py\n"


async def test_the_limit_on_images_in_use_fails_neither_a_task_nor_a_sample(task, monkeypatch):
    call, refusals = Connection.call, {"/v1/jobs", "/v1/leases"}

    async def refuse_once(self, method, path, *args, **options):
        if path in refusals:
            refusals.remove(path)
            raise from_problem({"code": "over_limit", "error_kind": "not_run", "detail": "64 images are in use"})
        return await call(self, method, path, *args, **options)

    monkeypatch.setattr(Connection, "call", refuse_once)
    await WarmpoolSandbox.task_init(task, CONFIG)
    environments = await WarmpoolSandbox.sample_init(task, CONFIG, {})
    assert not refusals and (await environments["default"].exec(["true"])).success
    await WarmpoolSandbox.sample_cleanup(task, CONFIG, environments, interrupted=False)
