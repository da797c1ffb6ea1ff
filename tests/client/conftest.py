import os
import shlex
from contextlib import closing

import httpx
import pytest
from click.testing import CliRunner

from rowmill.cli.aidentified import aidentified
from tests.support import web
from tests.support.running import rowmill
from tests.support.server import EMAIL, PASSWORD, Server

PEOPLE = "id,first_name,last_name,email\np1,Ann,Lindqvist,ann.lindqvist@example.com\n"


@pytest.fixture(scope="session")
def matching_server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("client")
    (folder / "people.csv").write_text(PEOPLE)
    with Server("--nightly", "off", "--max-part-mib", 6, home=folder / "home") as server:
        assert rowmill("population", "load", folder / "people.csv", env=server.environment).returncode == 0
        yield server


@pytest.fixture(scope="session")
def _account(matching_server):
    with closing(matching_server.account()) as client:
        yield client


@pytest.fixture
def api(_account, monkeypatch):
    """The account that the environment names, with only the file `f` in the dataset `d`."""
    monkeypatch.setenv("AID_EMAIL", EMAIL)
    monkeypatch.setenv("AID_PASSWORD", PASSWORD)
    _account.file_id = _account.new_file("f", "d")
    _account.status = lambda: _account.file(_account.file_id)["status"]
    yield _account
    for dataset in _account.ok("GET", "/v1/dataset/")["results"]:
        _account.ok("DELETE", f"/v1/dataset/{dataset['dataset_id']}/")


@pytest.fixture
def relay(matching_server, api, monkeypatch):
    """Stands between the client and the server. `relay.on(method, word, *actions)` scripts what happens to
    the next requests with that word in their path: a status, "lose" the answer, "drop" the request, or a
    function of the request."""
    scripts = {}

    def answer(request):
        request.body = request.rfile.read(int(request.headers.get("Content-Length", 0)))
        fitting = [
            left
            for (method, word), left in scripts.items()
            if method == request.command and word in request.path
        ]
        action = next((left.pop(0) for left in fitting if left), None)
        if callable(action):
            action(request)
        elif isinstance(action, int):
            request.reply(b'{"detail": "scripted"}', action)
        elif action != "drop":
            real = onward.request(
                request.command, request.path, headers=dict(request.headers), content=request.body
            )
            if action != "lose":
                request.reply(real.content, real.status_code, ETag=real.headers.get("ETag"))
        request.close_connection = True

    for method in ("PUT", "PATCH", "DELETE"):
        monkeypatch.setattr(web.Request, f"do_{method}", web.Request.do_GET, raising=False)
    with (
        httpx.Client(base_url=matching_server.url) as onward,
        web.http_server(answer) as server,
    ):
        server.on = lambda method, word, *actions: scripts.update({(method, word): list(actions)})
        server.seen = lambda method, word: [
            each for each in server.requests if each.command == method and word in each.path
        ]
        server.uploaded = lambda: b"".join(each.body for each in server.seen("PUT", "/upload/"))
        monkeypatch.setenv("AIDENTIFIED_URL", server.url)
        yield server


@pytest.fixture
def aid():
    """The command, in this process. DF stands for the flags that name the file."""

    def run(line):
        assert os.environ["AIDENTIFIED_URL"].startswith("http://127.0.0.1:")
        line = line.replace(" DF", " --dataset-name d --dataset-file-name f").replace(
            " PATH", " --dataset-file-path"
        )
        return CliRunner().invoke(aidentified, shlex.split(line), catch_exceptions=False)

    return run
