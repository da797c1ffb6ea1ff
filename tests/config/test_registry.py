import os
import subprocess
import sys
from pathlib import Path

from tests.support.running import records, rowmill, write

PLUGIN = """
from rowmill.connectors.discard import DiscardSink

class Shredder(DiscardSink):
    name = "the shredder"
    def __init__(self, location): pass
"""


def test_another_package_adds_a_sink_by_entry_point():
    Path("shredder-1.dist-info").mkdir()
    write("shredder-1.dist-info/METADATA", "Name: shredder\nVersion: 1\n")
    write("shredder-1.dist-info/entry_points.txt", "[rowmill.sinks]\nshred = shredder:Shredder\n")
    write("shredder.py", PLUGIN)
    result = rowmill("load", write("in.jsonl", records(2)), "shred://", env=os.environ | {"PYTHONPATH": "."})
    assert result.returncode == 0 and "in.jsonl -> the shredder" in result.stderr


def test_a_missing_extra_is_named_in_one_line():
    write("boto3.py", "raise ModuleNotFoundError(name='boto3')")
    result = rowmill("load", "-", "sqs://lookup?queue-name=q", env=os.environ | {"PYTHONPATH": "."})
    assert result.stderr == "rowmill: error: the sqs sink needs an extra: install rowmill[aws]\n"


def test_a_small_move_imports_nothing_heavy():
    arguments = ["move", "--input-url", write("in.jsonl", records(100)), "--output-url", "out.jsonl"]
    command = [sys.executable, "-X", "importtime", "-m", "rowmill", *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "msgspec" in imported
    assert not imported & {
        "polars",
        "rich",
        "pika",
        "boto3",
        "urllib3",
        "yaml",
        "tenacity",
        "multiprocessing",
    }
