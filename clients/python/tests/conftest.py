"""The tests use the installed wheel, and the engine at DOCKER_HOST."""

import os
import uuid

import pytest
import warmpool
from support import TOKEN, Blocked, serve

for name in [name for name in os.environ if name.startswith("WARMPOOL_") and name != "WARMPOOL_BINARY"]:
    del os.environ[name]


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def host():
    with serve("--listen=127.0.0.1:0", "--max-size=4", "--allow-image=warmpool-test/*", "--deny-escapes") as address:
        yield address


@pytest.fixture(params=["sync", "async"])
def client(request, host):
    """Each of the two clients, behind the blocking one's interface."""
    if request.param == "sync":
        with warmpool.Client(host, token=TOKEN) as client:
            yield client
    else:
        with Blocked.on_new_loop(warmpool.AsyncClient(host, token=TOKEN)) as client:
            yield client


@pytest.fixture
def workspace(client):
    made = client.workspace(f"w-{uuid.uuid4().hex}")
    yield made
    made.delete()


@pytest.fixture(params=["lease", "workspace"])
def place(request, client):
    if request.param == "workspace":
        yield request.getfixturevalue("workspace")
    else:
        with client.lease() as lease:
            yield lease
