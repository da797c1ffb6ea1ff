import pytest

from tests.support.running import rowmill


@pytest.fixture(scope="package", autouse=True)
def _with_a_key(tmp_path_factory):
    """Puts an encryption key in the variable PARITY_KEY."""
    path = tmp_path_factory.mktemp("parity") / "parity.key"
    rowmill("shuttle", "keygen", path).check_returncode()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PARITY_KEY", path.read_text())
        yield


@pytest.fixture
def server(request, sink):
    """The URL of PostgreSQL, for the tests whose `sink` needs it."""
    return request.getfixturevalue("postgres").url if sink == "postgresql" else None
