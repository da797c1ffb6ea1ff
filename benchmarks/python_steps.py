"""One rowfilter and one apply, JSON Lines to JSON Lines, beside a bare msgspec loop."""

import sys
import tempfile
from pathlib import Path

from benchmarks import orders
from benchmarks.measure import ROWMILL, agree, describe_machine, digest, ratio, run, side_by_side, writing

STEPS = """
def paid_or_large(row):
    if row["paid"] or row["quantity"] > 50:
        yield row

def add_total(row):
    row["total"] = row["quantity"] * row["price"]
    row["city"] = row["city"].upper()
"""
PIPELINE = """
source: in.jsonl
steps:
  - rowfilter: {function: "steps:paid_or_large"}
  - apply: {function: "steps:add_total"}
sink: rowmill.jsonl
"""
BARE = """
import msgspec
from steps import add_total, paid_or_large

def main():
    decode, encode = msgspec.json.Decoder().decode, msgspec.json.Encoder().encode
    with open("in.jsonl", "rb") as lines, open("bare.jsonl", "wb") as out:
        for line in lines:
            for row in paid_or_large(decode(line)):
                add_total(row)
                out.write(encode(row) + b"\\n")

main()
"""


def main(folder):
    orders.write(folder, 1_000_000, dirty=False)
    run([ROWMILL, "load", "in.csv", "in.jsonl", "--schema", "schema.json"], cwd=folder)
    (folder / "steps.py").write_text(STEPS)
    (folder / "pipeline.yaml").write_text(PIPELINE)
    contenders = {
        "rowmill run": writing(folder, "rowmill.jsonl", ROWMILL, "run", "pipeline.yaml"),
        "bare msgspec loop": writing(folder, "bare.jsonl", sys.executable, "-c", BARE),
    }
    ours, bare = side_by_side("1M records of ten fields", contenders, rounds=7).values()
    agree("rowmill, the loop", digest(folder / "rowmill.jsonl"), digest(folder / "bare.jsonl"))
    ratio("rate, rowmill / the loop", bare.wall / ours.wall, at_least=0.7)


if __name__ == "__main__":
    describe_machine()
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
