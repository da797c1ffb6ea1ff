"""examples/story, run as its README says."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import polars as pl

from tests.support.running import COMMAND, rowmill, write

STORY = Path(__file__).parents[1] / "examples/story"


def tell_the_story(queue):
    shutil.copytree(STORY, ".", dirs_exist_ok=True)
    own = {"PATH": f"{Path(COMMAND).parent}:{os.defpath}", "QUEUE": queue}
    blocks = re.findall(r"```sh\n(.*?)```", Path("README.md").read_text(), re.DOTALL)
    results = {
        command: subprocess.run(command, shell=True, env=os.environ | own, capture_output=True, text=True)
        for command in filter(None, "".join(blocks).splitlines())
    }
    codes = {command: result.returncode for command, result in results.items() if result.returncode}
    assert codes == {"rowmill run logs.yaml": 3}, [result.stderr for result in results.values()]
    return results


def test_a_file_can_stand_in_for_the_queue():
    tell_the_story("queue.jsonl")
    assert len(pl.read_ndjson("queue*.jsonl")) == len(pl.read_parquet("purchases/*/*.parquet")) == 3


def test_the_story_ends_with_every_purchase_enriched_encrypted_and_delivered_once(broker, queue):
    results = tell_the_story(f"{broker.url}?queue-name={queue}")
    customer = json.loads(results["rowmill lookup get customers 00101"].stdout)
    assert (customer["name"], customer["credit"], customer["segment"]) == (
        "Robert Lindqvist",
        "1250.00",
        "gold",
    )
    table = pl.read_parquet("purchases/*/*.parquet").sort("log_time")
    assert table.select("region", "segment").rows() == [
        ("Americas", "gold"),
        ("Europe", "gold"),
        ("Europe", None),
    ]
    messages = sorted(map(json.loads, broker.bodies(queue)), key=lambda log: log["log_time"])
    assert [log["device_id"] for log in messages] == table["device_id"].to_list()
    assert [log["_$body"]["region"] for log in messages] == table["region"].to_list()
    assert not table["device_id"].str.contains("phone").any() and table["device_id"].n_unique() == 3


def test_a_part_replaces_no_earlier_one_unless_told_to():
    def add(value, *flags):
        return rowmill("load", write("in.jsonl", f'{{"a":{value}}}'), "out/", "--part", *flags).returncode

    assert [add(1, "x"), add(2, "y"), add(3, "x"), add(4, "y", "--overwrite"), add(5, "../z")] == [
        0,
        0,
        1,
        0,
        2,
    ]
    assert [path.read_text() for path in sorted(Path("out").iterdir())] == ['{"a":1}\n', '{"a":4}\n']


def test_another_source_is_read_in_the_same_encoding_but_from_its_first_line():
    write("p.yaml", "source: {path: in.csv, encoding: cp1252, header-row: 3}\nsink: '-'")
    result = rowmill(
        "run", "p.yaml", "--source", write("mended.csv", "name,city\nZoë,Köln\n".encode("cp1252"))
    )
    assert json.loads(result.stdout) == {"name": "Zoë", "city": "Köln"}
