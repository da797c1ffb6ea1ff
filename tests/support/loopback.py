"""What keeps tests and benchmarks on this machine."""

import socket
import time


def environment(home):
    """Variables to set; None means unset."""
    return {
        "HOME": str(home),
        "ROWMILL_HOME": str(home / "rowmill"),
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{free_port()}",
        "AWS_ENDPOINT_URL_SQS": None,
        "AWS_PROFILE": None,
        "AWS_SESSION_TOKEN": None,
        "STORAGE_EMULATOR_HOST": f"http://127.0.0.1:{free_port()}",
        "GCSFS_NO_TELEMETRY": "true",
        "NO_GCE_CHECK": "true",
        "AZURE_STORAGE_CONNECTION_STRING": azure_settings(free_port()),
        "SSH_AUTH_SOCK": None,
        "AIDENTIFIED_URL": f"http://127.0.0.1:{free_port()}",
        "AID_EMAIL": None,
        "AID_PASSWORD": None,
        "ROWMILL_DATABASE": None,
        "XDG_CACHE_HOME": None,
        "no_proxy": "*",
    }


def azure_settings(port):
    return f"AccountName=test;AccountKey=dGVzdA==;BlobEndpoint=http://127.0.0.1:{port}/test"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"still false after {seconds} s: {condition}")
        time.sleep(0.02)
