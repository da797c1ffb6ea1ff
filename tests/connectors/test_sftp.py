"""What only SFTP has: host keys, logins, paths, links, and a hidden upload that is renamed."""

import asyncio
import os
import shutil
import subprocess
from pathlib import Path

import asyncssh
import pytest
from fsspec.asyn import get_loop

import rowmill
from rowmill.model.protocols import Context
from rowmill.storage.sftp import SftpStore
from rowmill.support.location import Location
from tests.engine.test_resume import MIDWAY, crash
from tests.support.loopback import wait_until
from tests.support.openssh import new_key
from tests.support.running import write

CSV = b"id,name\n1,Ann\n"
ROWS = [{"id": "1", "name": "Ann"}]
PASSWORD = "s3cret%2Fword"


def read(url):
    return list(rowmill.read(url))


@pytest.fixture
def ssh(sftp_folder, tmp_path, monkeypatch):
    """A copy of the client's ~/.ssh, which a test may change."""
    shutil.copytree(sftp_folder.server.home, tmp_path / "home")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return tmp_path / "home/.ssh"


@pytest.fixture
def password_server(ssh, tmp_path):
    """asyncssh's server, since OpenSSH takes only the passwords of the system's users."""

    class Server(asyncssh.SSHServer):
        def password_auth_supported(self):
            return True

        def validate_password(self, username, password):
            return (username, password) == ("ann@example.com", "s3cret/word")

    async def listen():
        return await asyncssh.listen(
            "127.0.0.1",
            0,
            server_factory=Server,
            server_host_keys=[tmp_path / "key"],
            sftp_factory=lambda channel: asyncssh.SFTPServer(channel, chroot=bytes(tmp_path / "served")),
        )

    public = new_key(tmp_path / "key")
    (tmp_path / "served").mkdir()
    server = asyncio.run_coroutine_threadsafe(listen(), get_loop()).result()
    (ssh / "known_hosts").write_text(f"[127.0.0.1]:{server.get_port()} {public}")
    yield f"sftp://ann%40example.com:{PASSWORD}@127.0.0.1:{server.get_port()}"
    get_loop().call_soon_threadsafe(server.close)


@pytest.mark.parametrize("known", ["no file", "empty", "another key", "another kind", "revoked", "config"])
def test_a_server_whose_key_is_not_known_gets_nothing(sftp_folder, ssh, known):
    path, host = ssh / "known_hosts", f"[127.0.0.1]:{sftp_folder.port}"
    if known == "no file":
        path.unlink()
    elif known == "revoked":
        path.write_text(f"{path.read_text()}@revoked {path.read_text()}")
    elif known.startswith("another"):
        path.write_text(f"{host} {new_key(ssh / 'other', 'ed25519' if known == 'another key' else 'ecdsa')}")
    else:
        path.write_text("")
    if known == "config":
        (ssh / "config").write_text("UserKnownHostsFile none\nStrictHostKeyChecking no\n")
    for ends in [(sftp_folder.put("a.csv", CSV), "b.csv"), (ROWS, sftp_folder.url("b.csv"))]:
        with pytest.raises(rowmill.RowmillError, match=rf"cannot trust .* Run ssh -p {sftp_folder.port} 127"):
            rowmill.load(*ends)
    assert list(sftp_folder.all()) == ["a.csv"]


def test_known_hosts_may_be_hashed_and_have_lines_of_other_kinds(sftp_folder, ssh):
    path = ssh / "known_hosts"
    subprocess.run(["ssh-keygen", "-q", "-H", "-f", path], check=True, capture_output=True)
    path.write_text(f"# a comment\n\nold.example ssh-future AAAA\n{path.read_text()}")
    assert read(sftp_folder.put("a.csv", CSV)) == ROWS


def test_the_config_gives_an_alias_its_host_user_and_key(sftp_folder, ssh):
    url, server = sftp_folder.put("a.csv", CSV), sftp_folder.server
    (ssh / "id_ed25519").rename(ssh / "partner")
    with pytest.raises(rowmill.RowmillError, match="refused the login"):
        read(url)
    settings = f"HostName 127.0.0.1\nPort {server.port}\nUser {server.user}\nIdentityFile ~/.ssh/partner\n"
    (ssh / "config").write_text(f"Host localhost\n{settings}")
    assert read(url.replace(server.url, "sftp://localhost")) == ROWS


def test_the_agent_gives_a_key(sftp_folder, ssh, monkeypatch, tmp_path_factory):
    socket = tmp_path_factory.mktemp("a") / "s"
    monkeypatch.setenv("SSH_AUTH_SOCK", str(socket))
    with subprocess.Popen(["ssh-agent", "-D", "-a", socket], stdout=subprocess.DEVNULL) as agent:
        try:
            wait_until(socket.exists)
            subprocess.run(["ssh-add", "-q", ssh / "id_ed25519"], check=True)
            (ssh / "id_ed25519").unlink()
            new_key(ssh / "id_ed25519", passphrase="locked")
            assert read(sftp_folder.put("a.csv", CSV)) == ROWS
        finally:
            agent.terminate()


def test_a_password_logs_in_and_is_stored_nowhere(password_server, monkeypatch):
    write("served/in.csv", CSV + b"2,Bo,too many\n3,Cy\n")
    monkeypatch.setenv("IN", f"{password_server}/in.csv")
    outputs = ["sqlite:///out.db?table=t", f"{password_server}/out.jsonl"]
    report = rowmill.load("env:IN", outputs, report="report.json", rejects="r.jsonl", resume=True)
    assert report.rejected == 1 and Path("served/out.jsonl").read_text().count("\n") == 2
    stored = [path for root in (".", os.environ["ROWMILL_HOME"]) for path in Path(root).rglob("*")]
    assert not [path for path in stored if path.is_file() and b"s3cret" in path.read_bytes()]
    with pytest.raises(rowmill.RowmillError, match="refused the login") as failure:
        read(f"{password_server.replace('word', 'wrong')}/in.csv")
    assert "s3cret" not in str(failure.value)


def test_a_path_starts_at_the_root_or_at_home(sftp_folder):
    sftp_folder.put("a.csv", CSV)
    root = sftp_folder.server.url
    assert (
        read(f"{root}{sftp_folder.folder}/a.csv") == read(f"{root}/~/{sftp_folder.name[:-1]}*/a.csv") == ROWS
    )


@pytest.mark.parametrize(
    "rest", ["ann:s3cret@host", "ann:s3cret@host:/a.csv", "ann:s3cret@host/a?.csv", "ann:s3cret/x@host/a.csv"]
)
def test_a_url_that_could_be_misread_is_refused(rest):
    with pytest.raises(rowmill.RowmillError, match="URL") as failure:
        rowmill.Pipeline(f"sftp://{rest}", "out.csv")
    assert "s3cret" not in str(failure.value)


def test_a_glob_follows_links_but_not_round_a_loop(sftp_folder):
    sftp_folder.put("kept/a.csv", CSV)
    (folder := sftp_folder.folder / "in").mkdir()
    for name, target in {"b.csv": "../kept/a.csv", "more": "../kept", "loop": ".", "c.csv": "gone"}.items():
        (folder / name).symlink_to(target)
    assert read(sftp_folder.url("in/**/*.csv")) == ROWS * 2


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_file_output_that_names_a_folder_is_refused_as_such(sftp_folder, overwrite):
    (sftp_folder.folder / "inbox").mkdir()
    with pytest.raises(rowmill.RowmillError, match="inbox is a folder"):
        rowmill.load(ROWS, sftp_folder.url("inbox"), output_format="csv", overwrite=overwrite)


def test_an_output_needs_its_folder_and_keeps_the_permissions_of_what_it_replaces(sftp_folder):
    for key in ("none/out.csv", "none/out/"):
        with pytest.raises(rowmill.RowmillError, match="its folder does not exist"):
            rowmill.load(ROWS, sftp_folder.url(key))
    url = sftp_folder.put("out.csv", b"")
    (sftp_folder.folder / "out.csv").chmod(0o640)
    rowmill.load(ROWS, url, overwrite=True)
    assert (sftp_folder.folder / "out.csv").stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(
    "where",
    [MIDWAY, "storage.sftp:SftpStore:publish:1"],
)
def test_a_killed_run_shows_no_output_and_is_resumed(sftp_folder, where):
    lines = b"".join(b'{"n":%d}\n' % number for number in range(5000))
    ends = [sftp_folder.put("in.jsonl", lines), sftp_folder.url("out.jsonl")]
    crash(where, "load", *ends)
    assert "out.jsonl" not in sftp_folder.all() and len(sftp_folder.all()) == 1 + ("publish" in where)
    assert rowmill.load(*ends, resume=True).delivered == 5000
    assert sftp_folder.all() == {"in.jsonl": lines, "out.jsonl": lines}
    assert not list(Path(os.environ["ROWMILL_HOME"]).glob("uploads/*"))


def test_a_reader_that_outlives_its_run_does_not_connect_again(sftp_folder):
    location = Location(sftp_folder.put("a.csv", CSV))
    store = SftpStore.at(location, Context(print, print))
    file = store.open(store.head(location.key))
    store.close()
    with pytest.raises(rowmill.RowmillError, match="the run has ended"):
        file.read(1)
