"""`rowmill move`, file to file, beside DuckDB and jq; and its memory at ten times the size."""

import sys
import tempfile
from pathlib import Path

from benchmarks import senzing_records
from benchmarks.measure import ROWMILL, agree, describe_machine, digest, fresh, ratio, run, side_by_side

DUCKDB = """
import duckdb
duckdb.sql('SET enable_progress_bar = false')
duckdb.sql('''
    COPY (
        SELECT json FROM (
            SELECT json, json_extract_string(json, ['DATA_SOURCE', 'RECORD_ID']) AS keys
            FROM read_ndjson_objects('in.jsonl', ignore_errors = true)
        ) WHERE keys[1] <> '' AND keys[2] <> ''
    ) TO 'duckdb.jsonl' (FORMAT csv, HEADER false, QUOTE '', ESCAPE '', DELIMITER '\t')
''')
"""
JQ = 'fromjson? | select((.DATA_SOURCE | strings) != "" and (.RECORD_ID | strings) != "")'


def main(folder):
    def move():
        fresh(folder, "rowmill*")
        return run([ROWMILL, "move", "--input-url", "in.jsonl", "--output-url", "rowmill.jsonl"], cwd=folder)

    def duckdb():
        fresh(folder, "duckdb*")
        return run([sys.executable, "-c", DUCKDB], cwd=folder)

    def jq():
        with open(folder / "jq.jsonl", "wb") as out:
            return run(["jq", "-cR", JQ, "in.jsonl"], cwd=folder, stdout=out)

    senzing_records.write(folder / "in.jsonl", 1_000_000)
    title = f"1M records, {(folder / 'in.jsonl').stat().st_size / 1e6:.0f} MB, 0.1% bad"
    small = side_by_side(title, {"rowmill move": move, "DuckDB COPY": duckdb}, rounds=7)
    small |= side_by_side(title, {"jq": jq}, rounds=1)
    agree("rowmill, DuckDB, jq", *(digest(folder / f"{name}.jsonl") for name in ("rowmill", "duckdb", "jq")))
    ratio("wall, rowmill / DuckDB", small["rowmill move"].wall / small["DuckDB COPY"].wall)
    ratio("wall, jq / rowmill", small["jq"].wall / small["rowmill move"].wall)

    fresh(folder, "*")
    senzing_records.write(folder / "in.jsonl", 10_000_000)
    large = side_by_side("10M records", {"rowmill move": move, "DuckDB COPY": duckdb}, rounds=1)
    agree("rowmill, DuckDB", digest(folder / "rowmill.jsonl"), digest(folder / "duckdb.jsonl"))
    ratio("memory, 10M / 1M", large["rowmill move"].tree_mb / small["rowmill move"].tree_mb)
    ratio("MB of the largest process", large["rowmill move"].process_mb)


if __name__ == "__main__":
    describe_machine()
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
