"""The tests use the installed wheel, and the engine at DOCKER_HOST."""

import os
import uuid

import pytest
import warmpool
from support import TOKEN, Blocked, claims, eventually, serve

for name in [name for name in os.environ if name.startswith("WARMPOOL_") and name != "WARMPOOL_BINARY"]:
    del os.environ[name]


@pytest.fixture(scope="session", autouse=True)
def _state_dir_of_wider_fixtures(tmp_path_factory):
    os.environ["WARMPOOL_STATE_DIR"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(autouse=True)
def state_dir(tmp_path_factory, monkeypatch):
    """Stands in for the folder in the user's home. No workspace under it may leave a claim on the engine."""
    folder = tmp_path_factory.mktemp("state")
    monkeypatch.setenv("WARMPOOL_STATE_DIR", str(folder))
    yield folder
    for each in folder.iterdir():
        eventually(lambda each=each: not claims(each))


@pytest.fixture
def label():
    return f"python-test={uuid.uuid4().hex}"


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def host():
    with serve("--listen=127.0.0.1:0", "--max-size=4", "--allow-image=warmpool-test/*", "--deny-escapes") as address:
        yield address


@pytest.fixture(params=["sync", "async"])
def new_client(request):
    """Makes each of the two clients for a `with` block, behind the blocking one's interface."""
    if request.param == "sync":
        return warmpool.Client
    return lambda *args, **options: Blocked.on_new_loop(warmpool.AsyncClient(*args, **options))


@pytest.fixture
def client(new_client, host):
    with new_client(host, token=TOKEN) as client:
        yield client


@pytest.fixture
def workspace(client):
    made = client.workspace(f"w-{uuid.uuid4().hex}")
    yield made
    made.delete()


@pytest.fixture(params=["lease", "workspace"])
def sandbox(request, client):
    if request.param == "workspace":
        yield request.getfixturevalue("workspace")
    else:
        with client.lease() as lease:
            yield lease
