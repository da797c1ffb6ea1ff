"""`rowmill serve` on loopback, with the test's own ROWMILL_HOME, and a plain client of its API."""

import base64
import hashlib
import os
import subprocess
from pathlib import Path

import httpx

from rowmill.database.store import Store
from rowmill.server.accounts import Accounts
from tests.support.loopback import accepts, free_port, wait_until
from tests.support.running import COMMAND

EMAIL, PASSWORD = "data@example.org", "correct horse"


class Server:
    def __init__(self, *flags, database=None, home=None):
        self.port, self.database = free_port(), database
        self.url = f"http://127.0.0.1:{self.port}"
        self.home = Path(home or os.environ["ROWMILL_HOME"])
        self.environment = os.environ | {"ROWMILL_HOME": str(self.home), "ROWMILL_DATABASE": database or ""}
        """For commands that should reach the same state."""
        self.log = Path(f"{self.home}.log")
        self._command = [COMMAND, "serve", "--port", str(self.port), *map(str, flags)]
        self.store = Store(database, self.home / "server")

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait()
        self.store.engine.dispose()

    def start(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(self._command, env=self.environment, stderr=log)
        wait_until(lambda: accepts(self.port) or self.process.poll() is not None)
        assert self.process.poll() is None, self.log.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def account(self, email=EMAIL):
        """Makes it, and logs in."""
        Accounts(self.store).add(email, PASSWORD)
        api = Api(base_url=self.url, timeout=60)
        token = api.post("/login", json={"email": email, "password": PASSWORD}).json()["bearer_token"]
        api.headers["Authorization"] = f"Bearer {token}"
        return api


class Api(httpx.Client):
    def ok(self, method, path, **body):
        response = self.request(method, path, json=body or None)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def new_file(self, name="contacts.csv", dataset="leads", **settings):
        """Its id."""
        found = self.get("/v1/dataset/", params={"name": dataset}).json()["results"]
        dataset_id = (found[0] if found else self.ok("POST", "/v1/dataset/", name=dataset))["dataset_id"]
        return self.ok("POST", "/v1/dataset-file/", dataset_id=dataset_id, name=name, **settings)[
            "dataset_file_id"
        ]

    def file(self, file_id):
        return self.ok("GET", f"/v1/dataset-file/{file_id}/")

    def steer(self, file_id, verb):
        return self.post(f"/v1/dataset-file/{file_id}/{verb}-upload/")

    def announce(self, file_id, number, content):
        md5 = base64.b64encode(hashlib.md5(content).digest()).decode()
        return self.ok(
            "POST", "/v1/dataset-file-upload-part/", dataset_file_id=file_id, part_number=number, md5=md5
        )

    def send_part(self, file_id, number, content):
        part = self.announce(file_id, number, content)
        etag = self.put(part["upload_url"], content=content).raise_for_status().headers["ETag"]
        self.ok("PATCH", f"/v1/dataset-file-upload-part/{part['dataset_file_upload_part_id']}/", etag=etag)
        return part

    def upload(self, content, name="contacts.csv", **settings):
        """The new file's id."""
        self.steer(file_id := self.new_file(name, **settings), "initiate").raise_for_status()
        self.send_part(file_id, 1, content.encode() if isinstance(content, str) else content)
        self.steer(file_id, "complete").raise_for_status()
        return file_id

    def settled(self, file_id):
        wait_until(lambda: not self.file(file_id)["status"].endswith("IN_PROGRESS"))
        return self.file(file_id)
