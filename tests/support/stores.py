"""Places for remote files on loopback: OpenSSH, Microsoft's Azurite and an emulator of Google Cloud Storage.

Each place is read and written here by other means than rowmill's, and has `url`, `put` and `all`.
"""

import base64
import json
import shutil
import subprocess
import uuid
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

import urllib3

from tests.support.loopback import accepts, azure_settings, free_port, wait_until

_AZURITE_BIN = Path(__file__).parents[2] / "build/azurite/node_modules/.bin"


def new_name():
    return f"b{uuid.uuid4().hex[:12]}"


def azurite_program():
    return shutil.which("azurite-blob") or shutil.which("azurite-blob", path=_AZURITE_BIN)


@contextmanager
def azurite(folder):
    """Yield the emulator's port."""
    port = free_port()
    flags = ["--disableTelemetry", "--inMemoryPersistence", "--skipApiVersionCheck", "--silent"]
    command = [azurite_program(), "--blobHost", "127.0.0.1", "--blobPort", str(port), *flags]
    account = f"test:{base64.b64encode(b'test').decode()}"
    env = {"PATH": str(Path(shutil.which("node")).parent), "AZURITE_ACCOUNTS": account}
    with subprocess.Popen(command, cwd=folder, env=env, stdout=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: accepts(port))
            yield port
        finally:
            process.kill()


@contextmanager
def gcs_emulator():
    """Yield the emulator's port."""
    from gcp_storage_emulator.server import create_server

    with create_server("127.0.0.1", port := free_port(), in_memory=True):
        yield port


class SftpFolder:
    def __init__(self, server, monkeypatch):
        self.server, self.port, self.name = server, server.port, new_name()
        self.folder = server.folder / self.name
        self.folder.mkdir()
        monkeypatch.setenv("HOME", str(server.home))

    def reach_at(self, port):
        """Send rowmill to another port, such as a relay's."""
        known = self.server.home / ".ssh/known_hosts"
        key = (self.server.root / "host_key.pub").read_text()
        known.write_text(f"{known.read_text()}[127.0.0.1]:{port} {key}")
        self.port = port

    def url(self, key):
        return f"sftp://{self.server.user}@127.0.0.1:{self.port}/~/{self.name}/{quote(key, safe='/*= ')}"

    def put(self, key, data):
        (self.folder / key).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / key).write_bytes(data)
        return self.url(key)

    def all(self):
        paths = sorted(path for path in self.folder.rglob("*") if path.is_file())
        return {str(path.relative_to(self.folder)): path.read_bytes() for path in paths}


class GcsBucket:
    def __init__(self, port, monkeypatch):
        self.port, self.name, self._monkeypatch = port, new_name(), monkeypatch
        self._server = f"http://127.0.0.1:{port}"
        self.reach_at(port)
        assert urllib3.request("POST", f"{self._server}/storage/v1/b", json={"name": self.name}).status == 200

    def reach_at(self, port):
        self._monkeypatch.setenv("STORAGE_EMULATOR_HOST", f"http://127.0.0.1:{port}")

    def url(self, key):
        return f"gs://{self.name}/{key}"

    def put(self, key, data):
        parts = [("application/json", json.dumps({"name": key}).encode()), ("application/octet-stream", data)]
        body = b"".join(
            b"--end\r\nContent-Type: %s\r\n\r\n%s\r\n" % (kind.encode(), part) for kind, part in parts
        )
        url = f"{self._server}/upload/storage/v1/b/{self.name}/o?uploadType=multipart"
        headers = {"Content-Type": 'multipart/related; boundary="end"'}
        assert urllib3.request("POST", url, body=body + b"--end--", headers=headers).status == 200
        return self.url(key)

    def all(self):
        objects = f"storage/v1/b/{self.name}/o"
        listed = urllib3.request("GET", f"{self._server}/{objects}").json().get("items", [])
        download = f"{self._server}/download/{objects}/{{}}?alt=media"
        keys = sorted(each["name"] for each in listed)
        return {key: urllib3.request("GET", download.format(quote(key, safe=""))).data for key in keys}


class AzureContainer:
    def __init__(self, port, monkeypatch):
        from azure.storage.blob import BlobServiceClient

        self.port, self.name, self._monkeypatch = port, new_name(), monkeypatch
        self.reach_at(port)
        self.client = BlobServiceClient.from_connection_string(azure_settings(port)).create_container(
            self.name
        )

    def reach_at(self, port):
        self._monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", azure_settings(port))

    def url(self, key):
        return f"az://{self.name}/{key}"

    def put(self, key, data):
        self.client.upload_blob(key, data, overwrite=True)
        return self.url(key)

    def all(self):
        return {key: self.client.download_blob(key).readall() for key in self.client.list_blob_names()}
