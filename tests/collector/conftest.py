import pytest

from rowmill.core.keys import generate_key
from rowmill.database.store import Store
from tests.support.collector import Collector


@pytest.fixture
def collector():
    yield Collector(store := Store())
    store.engine.dispose()


@pytest.fixture
def key():
    generate_key("shop.key")
    return "shop.key"
