import pytest

from rowmill.database.store import Store
from rowmill.support.keys import generate_key
from tests.support.collector import Collector


@pytest.fixture
def collector():
    yield Collector(store := Store())
    store.engine.dispose()


@pytest.fixture
def key():
    generate_key("shop.key")
    return "shop.key"
