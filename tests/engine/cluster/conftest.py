import pytest

from rowmill.engine.executors.dask import shards
from tests.support.dask import Dask


@pytest.fixture(scope="session")
def dask(tmp_path_factory, _moto):
    with Dask(tmp_path_factory.mktemp("dask"), workers=2, threads=2, AWS_ENDPOINT_URL=_moto.url) as cluster:
        yield cluster


@pytest.fixture(autouse=True)
def _in_small_units(monkeypatch):
    monkeypatch.setattr(shards, "MIN_SHARD_BYTES", 20_000)
