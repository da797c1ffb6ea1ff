import subprocess
from pathlib import Path

from tests.support.running import COMMAND
from tests.support.server import Server


def test_generated_requests_find_no_server_error(database):
    with Server(database=database) as server:
        api = server.account()
        api.upload("first_name,last_name,city\nAnn,Lee,Oslo\n")
        command = [
            Path(COMMAND).with_name("schemathesis"),
            "run",
            f"{server.url}/openapi.json",
            "--seed",
            "1",
        ]
        command += ["--checks", "not_a_server_error", "--max-examples", "10", "--generation-database", "none"]
        command += ["--header", f"Authorization: {api.headers['Authorization']}"]
        result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0 and "generated" in result.stdout, result.stdout
