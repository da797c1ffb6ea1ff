"""Starting the server, its accounts and its logins."""

import importlib
import json
import ssl
import stat
from datetime import timedelta

import httpx
import psutil
import pytest
import trustme
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import select, text, update

from rowmill.database.accounts import Account, Login
from rowmill.database.base import Base, now
from rowmill.database.store import Store
from rowmill.server.throttle import Throttle, Throttled
from tests.support.logs import schema
from tests.support.loopback import free_port, wait_until
from tests.support.running import rowmill, write
from tests.support.server import EMAIL, PASSWORD, Server


def user(*arguments, password=PASSWORD):
    flags = ["--password-stdin"] * (arguments[0] in ("add", "passwd"))
    return rowmill("user", *arguments, *flags, input=f"{password}\n".encode())


def publish():
    """A server has a process for logs only once it has a schema."""
    assert (
        rowmill("shuttle", "publish", write("shop.json", json.dumps(schema())), "--to", "logs/").returncode
        == 0
    )


def log_in(server, password=PASSWORD, email=EMAIL):
    return httpx.post(f"{server.url}/login", json={"email": email, "password": password})


def test_the_migrations_make_the_tables_that_the_code_expects(server):
    importlib.import_module("rowmill.server.app")
    assert len(Base.metadata.tables) >= 6
    with server.store.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []


def test_an_account_is_added_changed_and_removed_while_the_server_runs():
    with Server() as server:
        assert log_in(server).status_code == log_in(server, None, None).status_code == 401
        assert "no account yet" in server.log.read_text() and user("list").stdout == b""
        api = server.account()
        api.send_part(file_id := (api.steer(api.new_file(), "initiate").json())["dataset_file_id"], 1, b"a")
        assert user("add", EMAIL.upper()).returncode == 1 and user("list").stdout.decode() == f"{EMAIL}\n"
        assert user("passwd", EMAIL, password="short").returncode == 2
        assert user("passwd", EMAIL, password="another one").returncode == 0
        assert api.get("/v1/dataset/").status_code == log_in(server).status_code == 401
        assert log_in(server, "another one", f" {EMAIL.title()}").status_code == 200
        assert user("remove", EMAIL).returncode == 0 and log_in(server, "another one").status_code == 401
        assert not (server.store.folder / "files" / file_id).exists()


def test_a_token_outlives_a_kill_but_not_its_time_and_no_secret_is_stored():
    with Server() as server:
        api = server.account()
        publish()
        wait_until(lambda: psutil.Process(server.process.pid).children())
        workers = psutil.Process(server.process.pid).children()
        server.kill()
        wait_until(lambda: not any(each.is_running() and each.status() != "zombie" for each in workers))
        server.start()
        assert api.get("/v1/dataset/").status_code == 200
        stored = b"".join(path.read_bytes() for path in server.store.folder.glob("server.db*"))
        assert PASSWORD.encode() not in stored and api.headers["Authorization"][7:].encode() not in stored
        assert stat.S_IMODE(server.store.folder.stat().st_mode) == 0o700
        with server.store.writing() as session:
            assert session.scalar(select(Account.password_hash)).startswith("$argon2id$")
            session.execute(update(Login).values(expires=now() - timedelta(seconds=1)))
        assert api.get("/v1/dataset/").status_code == 401


def test_guessing_is_throttled_alike_for_known_and_unknown_addresses():
    with Server() as server:
        server.account()
        for email in (EMAIL, "nobody@example.org"):
            assert [log_in(server, "guess", email).status_code for _ in range(11)] == [401] * 10 + [429]
        assert log_in(server).headers["Retry-After"] == "300"


def test_one_stranger_cannot_lock_an_account_out_but_many_are_stopped(monkeypatch):
    throttle = Throttle()
    for number in range(100):
        throttle.check(EMAIL, f"address {number // 10}")
        throttle.fail(EMAIL, f"address {number // 10}")
    with pytest.raises(Throttled):
        throttle.check(EMAIL, "another address")
    monkeypatch.setattr("rowmill.server.throttle.WINDOW", 0)
    throttle.check(EMAIL, "address 0")


def test_a_worker_that_dies_is_started_again():
    with Server() as server:
        assert httpx.get(f"{server.url}/health").status_code == 200
        publish()
        wait_until(lambda: psutil.Process(server.process.pid).children())
        psutil.Process(server.process.pid).children()[0].kill()
        wait_until(lambda: httpx.get(f"{server.url}/health").status_code == 503)
        wait_until(lambda: httpx.get(f"{server.url}/health").status_code == 200)


def test_it_serves_https_and_links_to_its_public_url():
    authority = trustme.CA()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path("server.pem")
    authority.configure_trust(context := ssl.create_default_context())
    user("add", EMAIL)
    with (
        Server("--tls-cert", "server.pem", "--public-url", "https://match.example.org/a/") as server,
        httpx.Client(base_url=server.url.replace("http", "https"), verify=context) as client,
    ):
        token = client.post("/login", json={"email": EMAIL, "password": PASSWORD}).json()["bearer_token"]
        page = client.get("/v1/dataset/?page=2", headers={"Authorization": f"Bearer {token}"}).json()
        assert page["previous"] == "https://match.example.org/a/v1/dataset/?page=1"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--tls-cert", "none.pem"], "cannot load the certificate"),
        (["--nightly", "25:00"], "such as 02:00"),
        (["--database", "mysql://localhost/a"], "postgresql://"),
        (["--database", "postgresql://ann:hunter2@127.0.0.1:{port}/a"], "cannot open postgresql://127.0.0.1"),
    ],
)
def test_a_wrong_flag_gets_one_line(flags, message):
    result = rowmill("serve", "--port", 0, *(flag.format(port=free_port()) for flag in flags))
    assert message in result.stderr and result.stderr.count("\n") == 1 and "hunter2" not in result.stderr


def test_a_folder_serves_one_server_and_one_database(postgres):
    with Server():
        refusal = rowmill("serve", "--port", 0).stderr
        assert "another rowmill serve" in refusal and "set another ROWMILL_HOME" in refusal
        assert "belong with SQLite" in rowmill("user", "list", "--database", postgres.url).stderr


def test_a_database_from_a_newer_release_is_left_alone():
    with Store().writing() as session:
        session.execute(text("update alembic_version set version_num = 'later'"))
    assert "newer rowmill" in user("list").stderr
