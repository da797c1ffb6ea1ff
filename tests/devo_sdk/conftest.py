import ssl

import pytest
import trustme

from rowmill.devo import Sender
from tests.devo_sdk.collector import Collector


@pytest.fixture
def collector():
    with Collector() as server:
        yield server


@pytest.fixture
def con(collector):
    sender = Sender(collector.config)
    yield sender
    sender.close()


@pytest.fixture
def authority(_in_an_empty_folder):
    """Writes chain.crt, client.crt and client.key."""
    authority = trustme.CA()
    client = authority.issue_cert("client.example")
    authority.cert_pem.write_to_path("chain.crt")
    client.cert_chain_pems[0].write_to_path("client.crt")
    client.private_key_pem.write_to_path("client.key")
    return authority


@pytest.fixture
def server_tls(authority):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.configure_trust(tls)
    return tls
