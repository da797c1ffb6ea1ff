import uuid
from contextlib import closing

import pytest

from tests.support.server import Server


def _new_database(request):
    if request.param == "sqlite":
        return None
    postgres = request.getfixturevalue("postgres")
    postgres.sql(f"create database {(name := f'server_{uuid.uuid4().hex}')}")
    return f"{postgres.url.rpartition('/')[0]}/{name}"


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request):
    """For --database: an empty one of each kind."""
    return _new_database(request)


@pytest.fixture(scope="session", params=["sqlite", "postgresql"])
def server(request, tmp_path_factory):
    """Shared by many tests, each with accounts of its own. It has no population."""
    database = _new_database(request)
    home = tmp_path_factory.mktemp("server") / "home"
    with Server("--max-part-mib", 2, "--max-account-mib", 3, database=database, home=home) as running:
        yield running


@pytest.fixture
def api(server):
    with closing(server.account(f"{uuid.uuid4().hex}@example.org")) as client:
        yield client


@pytest.fixture
def stranger(server):
    with closing(server.account(f"{uuid.uuid4().hex}@example.org")) as client:
        yield client
