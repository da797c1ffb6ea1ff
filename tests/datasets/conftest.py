import uuid

import pytest

from rowmill.database.store import Store
from tests.support.lists import Lists


@pytest.fixture
def database(request, monkeypatch):
    """SQLite, unless a test asks for both."""
    url = None
    if getattr(request, "param", None) == "postgresql":
        postgres = request.getfixturevalue("postgres")
        postgres.sql(f"create database {(name := f'lists_{uuid.uuid4().hex}')}")
        url = f"{postgres.url.rpartition('/')[0]}/{name}"
        monkeypatch.setenv("ROWMILL_DATABASE", url)
    return url


@pytest.fixture
def lists(database):
    store = Store(database)
    yield Lists(store)
    store.engine.dispose()
