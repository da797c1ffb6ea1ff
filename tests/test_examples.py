"""Each section of examples/README.md, run as it says."""

import json
import os
import re
import shlex
import shutil
import sqlite3
import subprocess
from contextlib import ExitStack, closing
from pathlib import Path

import polars as pl

from tests.support.loopback import accepts, free_port, wait_until
from tests.support.running import COMMAND, read_jsonl, start

EXAMPLES = Path(__file__).parents[1] / "examples"
README = (EXAMPLES / "README.md").read_text()


def run_section(title):
    """Gives the last command's stdout. A server gets a free port in place of its usual one."""
    port = free_port()
    shutil.copytree(EXAMPLES, ".", dirs_exist_ok=True)
    config = Path("devo/devo.yaml")
    config.write_text(config.read_text().replace("5140", str(port)))
    (section,) = (each for each in README.split("\n## ")[1:] if title in each.partition("\n")[0])
    script = re.sub("5140|8400", str(port), "".join(re.findall(r"```sh\n(.*?)```", section, re.DOTALL)))
    environment = os.environ | {"PATH": f"{Path(COMMAND).parent}:{os.defpath}"}
    with ExitStack() as servers:
        for line in script.splitlines():
            words = shlex.split(line)
            if words[0] == "export":
                environment |= dict(word.split("=", 1) for word in words[1:])
            elif words[-1] == "&":
                servers.callback(servers.enter_context(start(*words[1:-1])).terminate)
                wait_until(lambda: accepts(port))
            else:
                result = subprocess.run(line, shell=True, env=environment, capture_output=True, text=True)
                assert result.returncode == (3 if line.endswith("# exit 3") else 0), result.stderr
    return result.stdout


def test_the_orders_reach_their_tables():
    run_section("CSV")
    with closing(sqlite3.connect("shop.db")) as database:
        counts = database.execute("SELECT (SELECT count(*) FROM orders), count(*) FROM paid").fetchone()
    # Order 00102 comes twice, and only the second is paid: an upsert takes it, and a file rejects it.
    assert counts == (4, 4) and len(read_jsonl("paid.jsonl")) == 3


def test_move_passes_only_senzing_records():
    run_section("Senzing")
    assert [each["RECORD_ID"] for each in read_jsonl("checked.jsonl")] == [
        "1001",
        "1002",
        "1004",
        "1006",
        "1008",
    ]


def test_the_sent_lookup_is_received():
    assert json.loads(run_section("Devo"))["site"] == "Madrid"


def test_the_descriptor_makes_its_table():
    run_section("DaCHS")
    (table,) = Path("tables").iterdir()
    assert [star["name"].lower() for star in read_jsonl(table)] == ["sirius", "vega", "rigel"]


def test_the_shuttle_is_generated_and_its_logs_are_stored_encrypted():
    run_section("Shuttle")
    stored = "".join(path.read_text() for path in Path("logs").rglob("*.tsv"))
    assert stored.count("\n") == 3 and "buyer@example.com" not in stored
    assert Path("app/shop_sentinel_shuttle.py").exists()


def test_contacts_are_matched_alike_with_and_without_the_server():
    run_section("Aidentified")
    local, served = (pl.read_csv(name)["ref_segment"].to_list() for name in ("matched.csv", "served.csv"))
    assert local == served == ["gold", None, "gold", None]
