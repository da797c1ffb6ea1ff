import os
import uuid
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support import loopback, mariadb, openssh, rabbitmq, stores
from tests.support import postgres as postgresql
from tests.support.sqs import Moto

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def missing(reason):
    """CI installs everything, so there nothing may be skipped."""
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)


@pytest.fixture(scope="session", autouse=True)
def _on_loopback(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        unwanted = dict.fromkeys(
            name for name in os.environ if name.startswith(("SENZING_TOOLS_", "PG", "MYSQL_"))
        )
        for name, value in (unwanted | loopback.environment(tmp_path_factory.mktemp("home"))).items():
            if value is None:
                patch.delenv(name, raising=False)
            else:
                patch.setenv(name, value)
        yield


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _with_an_empty_home(tmp_path, monkeypatch):
    """Beside the working folder, whose files tests count."""
    monkeypatch.setenv("ROWMILL_HOME", f"{tmp_path}.home")


@pytest.fixture(scope="session")
def reference_data():
    if not (folder := os.environ.get("ROWMILL_REFERENCE_DATA")):
        pytest.skip("ROWMILL_REFERENCE_DATA does not name a folder of other projects' sample data")
    return Path(folder)


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    if not rabbitmq.installed():
        missing("RabbitMQ is not installed (Debian: rabbitmq-server)")
    with rabbitmq.RabbitMQ(tmp_path_factory.mktemp("rabbitmq")) as server:
        yield server


@pytest.fixture(scope="session")
def postgres():
    if not postgresql.installed():
        missing("PostgreSQL is not installed (Debian: postgresql)")
    with postgresql.PostgreSQL() as server:
        yield server


@pytest.fixture(scope="session")
def mysql():
    if not mariadb.installed():
        missing("MariaDB is not installed (Debian: mariadb-server)")
    with mariadb.MariaDB() as server:
        yield server


@pytest.fixture(scope="session")
def _moto():
    with Moto() as server:
        yield server


@pytest.fixture
def moto(_moto, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", _moto.url)
    return _moto


@pytest.fixture
def bucket(moto):
    from tests.support.s3 import MotoBucket

    return MotoBucket(moto.url, f"b{uuid.uuid4().hex[:12]}")


@pytest.fixture(scope="session")
def _openssh(tmp_path_factory):
    if not openssh.installed():
        missing("OpenSSH is not installed (Debian: openssh-server)")
    with openssh.OpenSSH(tmp_path_factory.mktemp("openssh")) as server:
        yield server


@pytest.fixture
def sftp_folder(_openssh, monkeypatch):
    return stores.SftpFolder(_openssh, monkeypatch)


@pytest.fixture(scope="session")
def _gcs_emulator():
    with stores.gcs_emulator() as port:
        yield port


@pytest.fixture
def gcs_bucket(_gcs_emulator, monkeypatch):
    return stores.GcsBucket(_gcs_emulator, monkeypatch)


@pytest.fixture(scope="session")
def _azurite(tmp_path_factory):
    if not stores.azurite_program():
        missing("Azurite is not installed (npm install --prefix build/azurite azurite)")
    with stores.azurite(tmp_path_factory.mktemp("azurite")) as port:
        yield port


@pytest.fixture
def azure_container(_azurite, monkeypatch):
    return stores.AzureContainer(_azurite, monkeypatch)


@pytest.fixture
def kafka():
    from tests.support.kafka import Kafka

    with Kafka() as cluster:
        yield cluster


@pytest.fixture
def queue():
    """A name that no other test uses."""
    return f"q{uuid.uuid4().hex[:12]}"
