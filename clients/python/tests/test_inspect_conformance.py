"""Inspect's own suite. Every check runs, in the default sandbox unless it is listed here."""

import pytest
from inspect_ai.util._sandbox.self_check import *
from support import IMAGE
from warmpool.inspect import WarmpoolConfig, WarmpoolSandbox

pytestmark = pytest.mark.anyio

# These make an account.
PRIVILEGED = {"test_exec_as_user", "test_read_file_as_user", "test_write_file_as_user"}


@pytest.fixture(scope="module")
async def task():
    yield "self_check"
    await WarmpoolSandbox.task_cleanup("self_check", None, cleanup=True)


@pytest.fixture
async def sandbox_env(request, task):
    config = WarmpoolConfig(image=IMAGE)
    if request.node.originalname in PRIVILEGED:
        config = WarmpoolConfig(image=IMAGE, root_access=True)
    environments = await WarmpoolSandbox.sample_init(task, config, {})
    yield environments["default"]
    await WarmpoolSandbox.sample_cleanup(task, config, environments, interrupted=False)
