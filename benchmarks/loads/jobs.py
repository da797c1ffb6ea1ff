"""What the wide benchmark does with an input: a command for rowmill, and one for its peer.

Each side runs in an empty folder of its own, beside the input. A job is a function of a `Setting` that writes
whatever else the sides need, and returns rowmill's side, then the peer's, then any further peer's.
"""

import json
import pickle
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import polars as pl

import rowmill
from benchmarks.loads.inputs import Column, Input, connect, copy, select
from benchmarks.measure import ROWMILL
from tests.support.postgres import PROGRAMS

WITHOUT = "without it"
"""The name of the peer that is rowmill itself, doing the same load without a feature."""


@dataclass(frozen=True)
class Setting:
    source: Input
    rows: int
    folder: Path
    postgres: Callable
    """Returns the PostgreSQL server, which it starts on first use."""

    def write_json(self, name, content):
        (self.folder / name).write_text(json.dumps(content))
        return f"../{name}"

    def write_csv(self, name, columns, rows):
        copy()(select(columns, rows), self.folder / name)
        return f"../{name}"


@dataclass(frozen=True)
class Side:
    name: str
    command: list
    result: str
    """The file or glob, in the side's folder, that has what the command delivered."""
    export: Callable = lambda folder: None
    """Writes `result` after the timing, if the command delivers to something other than such a file."""
    prepare: Callable = lambda folder: None
    """Runs before each timing."""


def _python(code):
    return [sys.executable, "-c", code]


def _duckdb(result, *statements, database=":memory:", **more):
    script = "; ".join(["SET enable_progress_bar = false", *statements])
    return Side(
        "DuckDB", _python(f"import duckdb; duckdb.connect({database!r}).execute({script!r})"), result, **more
    )


def _load(setting, output, *flags, schema=None):
    source = setting.source
    if source.has_schema:
        flags += ("--schema", setting.write_json("schema.json", source.schema() | (schema or {})))
    return [ROWMILL, "load", f"../{source.path}", output, *source.flags, *flags]


def _pipeline(setting, output, *steps, sinks=None):
    source = setting.source
    check = [{"check": {"schema": source.schema()}}] if source.has_schema else []
    pipeline = {"source": source.path, "steps": [*check, *steps], "sinks": sinks or [f"rowmill/{output}"]}
    return Side("rowmill", [ROWMILL, "run", setting.write_json("pipeline.yaml", pipeline)], output)


def _copy_to(output, query):
    options = " (FORMAT json)" if ".jsonl" in output else ""
    return f"COPY ({query}) TO '{output}'{options}"


def to_file(extension, query="FROM {}", **schema):
    """Converts the input. `query` is DuckDB's way to do what the schema asks of rowmill."""
    output = f"out.{extension}"

    def job(setting):
        ours = Side("rowmill", _load(setting, output, schema=schema), output)
        return ours, _duckdb(output, _copy_to(output, query.format(setting.source.read_in_duckdb())))

    return job


def with_rejects(setting):
    reader = setting.source.read_in_duckdb("store_rejects = true")
    statements = _copy_to("out.parquet", f"FROM {reader}"), _copy_to("rejects.jsonl", "FROM reject_errors")
    return Side("rowmill", _load(setting, "out.parquet"), "out.parquet"), _duckdb("out.parquet", *statements)


def to_partitions(setting):
    ours = Side(
        "rowmill",
        _load(setting, "out/", "--partition-by", "quantity", "--output-format", "parquet"),
        "out/*/*.parquet",
    )
    options = "FORMAT parquet, PARTITION_BY quantity, WRITE_PARTITION_COLUMNS true"
    return ours, _duckdb(ours.result, f"COPY (FROM {setting.source.read_in_duckdb()}) TO 'out' ({options})")


def with_steps(extension, steps, query):
    """Runs a pipeline file with `steps`, beside the DuckDB query that does the same."""
    output = f"out.{extension}"

    def job(setting):
        theirs = _duckdb(output, _copy_to(output, query.format(setting.source.read_in_duckdb())))
        return _pipeline(setting, output, *steps), theirs

    return job


def with_routes(setting):
    """Sends each row to one of two files. DuckDB reads the input once, and partitions by the condition."""
    sinks = [
        {"path": "rowmill/large.parquet", "where": "quantity > 100"},
        {"path": "rowmill/small.parquet", "where": "otherwise"},
    ]
    query = f"SELECT *, quantity > 100 AS large FROM {setting.source.read_in_duckdb()}"
    options = "FORMAT parquet, PARTITION_BY large"

    def export(large, small, folder):
        """Each row gets the route that it took, so that the comparison covers it."""
        routes = [
            f"SELECT *, '{route}' AS route FROM read_parquet('{folder}/{files}', hive_partitioning = false)"
            for route, files in (("large", large), ("small", small))
        ]
        connect().execute(_copy_to(f"{folder}/out.parquet", " UNION ALL ".join(routes)))

    ours = _pipeline(setting, "out.parquet", sinks=sinks)
    theirs = _duckdb("out.parquet", f"COPY ({query}) TO 'out' ({options})")
    return (
        replace(ours, export=partial(export, "large.parquet", "small.parquet")),
        replace(theirs, export=partial(export, "out/large=true/*", "out/large=false/*")),
    )


def with_report(setting):
    commands = {"rowmill": ["--report", "report.html"], WITHOUT: []}
    return [
        Side(name, _load(setting, "out.parquet", *flags), "out.parquet") for name, flags in commands.items()
    ]


def with_encryption(setting):
    """Encrypts a column in which no value comes twice. The result is compared once it is decrypted."""
    keys = setting.folder / "orders.key"
    subprocess.run([ROWMILL, "shuttle", "keygen", keys], check=True, capture_output=True)

    def export(folder):
        rowmill.load(
            folder / "out.parquet", folder / "clear.parquet", steps=[rowmill.decrypt("id", key_file=keys)]
        )

    command = _load(setting, "out.parquet", "--encrypt", "id", "--key-file", keys)
    ours = Side("rowmill", command, "clear.parquet", export)
    return ours, Side(WITHOUT, _load(setting, "out.parquet"), "out.parquet")


def from_library(setting):
    """Calls `rowmill.load` with its defaults, in a new process."""
    source = setting.source
    schema = setting.write_json("schema.json", source.schema()) if source.has_schema else None
    code = f"import rowmill; rowmill.load('../{source.path}', 'out.parquet', schema={schema!r})"
    _, theirs = to_file("parquet")(setting)
    return Side("rowmill", _python(code), "out.parquet"), theirs


def export_rejects(setting):
    """Writes the records of a reject file as CSV again. DuckDB copies each entry's raw text."""
    (folder := setting.folder / "first").mkdir()
    subprocess.run(_load(setting, "out.parquet"), cwd=folder, capture_output=True, check=False)
    rejects = "../first/out.rejects.jsonl"
    header = ",".join(setting.source.columns)
    raw = f"""SELECT raw AS "{header}" FROM read_ndjson('{rejects}', columns = {{raw: 'TEXT'}})"""
    theirs = _duckdb("out.csv", f"COPY ({raw}) TO 'out.csv' (DELIMITER '\t', QUOTE '', ESCAPE '')")
    return Side("rowmill", [ROWMILL, "rejects", "export", rejects, "out.csv"], "out.csv"), theirs


def infer_schema(setting):
    """Both sides look at every row. Their results are each column's name and type, in rowmill's words."""

    def export_ours(folder):
        fields = json.loads((folder / "schema.json").read_text())["fields"]
        pl.DataFrame(fields).select("name", "type").write_csv(folder / "out.csv")

    def export_theirs(folder):
        described = pl.read_csv(folder / "types.csv")
        types = {row["column_name"]: Column(row["column_type"], "") for row in described.to_dicts()}
        pl.DataFrame(setting.source.but(columns=types).schema()["fields"]).write_csv(folder / "out.csv")

    command = [ROWMILL, "schema", "infer", f"../{setting.source.path}", "--output", "schema.json"]
    describe = f"FROM (DESCRIBE FROM {setting.source.read_in_duckdb('sample_size = -1')})"
    theirs = _duckdb("out.csv", _copy_to("types.csv", describe), export=export_theirs)
    return Side("rowmill", command, "out.csv", export_ours), theirs


def load_lookup(*flags):
    """Stores the input as a table with a key, in a file."""

    def export_ours(folder):
        command = [ROWMILL, "lookup", "export", "orders", "out.parquet", "--quiet"]
        subprocess.run(command, cwd=folder, check=True)

    def export_theirs(folder):
        connect().execute(f"ATTACH '{folder}/out.db'; COPY out.orders TO '{folder}/out.parquet'")

    def job(setting):
        source = setting.source
        command = [ROWMILL, "lookup", "load", "orders", f"../{source.path}", "--key", "id", *flags]
        as_given = ["all_varchar = true"] if source.reader == "read_csv" else []
        reader = source.read_in_duckdb(*(["sample_size = -1"] if flags else as_given))
        statements = f"CREATE TABLE orders AS FROM {reader}", "ALTER TABLE orders ADD PRIMARY KEY (id)"
        theirs = _duckdb("out.parquet", *statements, database="out.db", export=export_theirs)
        return Side("rowmill", command, "out.parquet", export_ours), theirs

    return job


def from_workbook(setting):
    """Polars reads with fastexcel, which gives each column one type, whatever its cells hold."""
    code = f"import polars as pl; pl.read_excel('../{setting.source.path}').write_parquet('out.parquet')"
    ours = Side("rowmill", _load(setting, "out.parquet"), "out.parquet")
    return ours, Side("Polars", _python(code), "out.parquet")


_LXML_LOOP = """
import polars as pl
from lxml import etree

rows = []
for _, order in etree.iterparse("../in.xml", tag="order"):
    row = {{"id": order.get("id")}}
    {}
    rows.append(row)
    order.clear()
pl.DataFrame(rows).with_columns(
    pl.col("id", "quantity").cast(pl.Int64),
    pl.col("price").cast(pl.Float64),
    pl.col("paid") == "true",
    pl.col("due").str.to_date("%Y-%m-%d"),
    pl.col("placed").str.to_datetime("%Y-%m-%d %H:%M:%S"),
).write_parquet("out.parquet")
"""
_FLAT_ORDER = "for child in order: row[child.tag] = child.text"
_NESTED_ORDER = """for child in order:
        if (tag := child.tag) == "tags":
            row.setdefault(tag, []).append(child.text)
        elif tag == "buyer":
            row[tag] = {"id": int(child[0].text), "home": {"city": child[1][0].text}}
        else:
            row[tag] = child.text"""


def from_xml(setting):
    """The peer's loop is written for these very records."""
    code = _LXML_LOOP.format(_NESTED_ORDER if "tags" in setting.source.columns else _FLAT_ORDER)
    ours = Side("rowmill", _load(setting, "out.parquet"), "out.parquet")
    return ours, Side("lxml", _python(code), "out.parquet")


_POLARS_TYPES = "dict(postcode=pl.String, due=pl.Date, placed=pl.Datetime)"
_POLARS_SCANS = {
    "in.csv": f'pl.scan_csv("../in.csv", schema_overrides={_POLARS_TYPES})',
    "in.jsonl": 'pl.scan_ndjson("../in.jsonl")',
}
_POLARS_LOOP = f"""
import polars as pl
frame = {_POLARS_SCANS["in.csv"]}.collect()
rows = []
for row in frame.iter_rows(named=True):
    {{}}
pl.DataFrame(rows, frame.schema).write_parquet("out.parquet")
"""
_MSGSPEC_LOOP = """
import msgspec

def main():
    decode, encode = msgspec.json.Decoder().decode, msgspec.json.Encoder().encode
    with open("../in.jsonl", "rb") as lines, open("out.jsonl", "wb") as out:
        for row in map(decode, lines):
            if row["quantity"] > 100:
                out.write(encode(row) + b"\\n")

main()
"""
_UPPER_CASE = 'row["name"] = row["name"].upper()'
_LARGE_ORDERS = {"rowfilter": 'if row["quantity"] > 100: yield row'}


def with_apply(setting):
    loop = _POLARS_LOOP.format(f"{_UPPER_CASE}; rows.append(row)")
    return _pipeline(setting, "out.parquet", {"apply": _UPPER_CASE}), Side(
        "Polars", _python(loop), "out.parquet"
    )


def with_rowfilter(setting):
    """The peer is a bare loop: over a Polars frame for CSV, and over msgspec's dicts for JSON Lines."""
    if setting.source.path == "in.jsonl":
        return _pipeline(setting, "out.jsonl", _LARGE_ORDERS), Side(
            "msgspec", _python(_MSGSPEC_LOOP), "out.jsonl"
        )
    loop = _POLARS_LOOP.format('if row["quantity"] > 100: rows.append(row)')
    return _pipeline(setting, "out.parquet", _LARGE_ORDERS), Side("Polars", _python(loop), "out.parquet")


_POLARS_JOIN = """
import polars as pl
buyers = pl.scan_csv("../buyers.csv")
{scan}.join(buyers, on="id", how="left").sink_parquet("out.parquet")
"""


def with_join(setting):
    """Joins to a CSV file of as many rows, which both sides read in the timed run."""
    buyers = {"id": Column("BIGINT", "i * 2"), "buyer": Column("VARCHAR", "'buyer ' || i")}
    setting.write_csv("buyers.csv", buyers, setting.rows)
    ours = _pipeline(
        setting, "out.parquet", {"enrich": {"file": "buyers.csv", "on": "id", "types": "int,str"}}
    )
    code = _POLARS_JOIN.format(scan=_POLARS_SCANS[setting.source.path])
    return ours, Side("Polars", _python(code), "out.parquet")


_TIMED_CALL = """
import pickle, time
with open("../records.pickle", "rb") as file:
    records = pickle.load(file)
started = time.perf_counter()
{call}
with open("seconds", "w") as file:
    print(time.perf_counter() - started, file=file)
"""


def from_dicts(setting):
    """Each side reports the seconds of its import and its call, without the time to make the dicts."""
    records = pl.read_parquet(setting.folder / setting.source.path).to_dicts()
    (setting.folder / "records.pickle").write_bytes(pickle.dumps(records))
    calls = {
        "rowmill": "import rowmill; rowmill.load(records, 'out.parquet')",
        "Polars": "import polars; polars.DataFrame(records).write_parquet('out.parquet')",
    }
    return [Side(name, _python(_TIMED_CALL.format(call=call)), "out.parquet") for name, call in calls.items()]


def _create_table(name, source, has_key):
    types = [
        f"{column} {kind.replace('DOUBLE', 'DOUBLE PRECISION')}" for column, kind in source.types().items()
    ]
    key = ", PRIMARY KEY (id)" if has_key else ""
    return f"CREATE TABLE {name} ({', '.join(types)}{key})"


def _upsert_from_staging(source):
    updates = ", ".join(f"{name} = excluded.{name}" for name in source.columns if name != "id")
    return f"INSERT INTO orders SELECT * FROM staging WHERE true ON CONFLICT (id) DO UPDATE SET {updates}"


def _old_rows(setting):
    """Writes the rows that a table has before an upsert: half of the keys, with other values."""
    columns = setting.source.with_column("id", "i * 2").columns
    return setting.write_csv("old.csv", columns, setting.rows // 2)


def to_sqlite(mode):
    """Loads a table that exists. The shell stores cells as the columns' affinities convert them."""

    def export(folder):
        shell = ["sqlite3", "-csv", "-header", "out.db", ".once out.csv", "SELECT * FROM orders"]
        subprocess.run(shell, cwd=folder, check=True)

    def job(setting):
        before = [_create_table("orders", setting.source, has_key=mode == "upsert")]
        statements = [".import --csv --skip 1 ../in.csv orders"]
        if mode == "upsert":
            before.append(f".import --csv --skip 1 {_old_rows(setting)} orders")
            statements = [
                "CREATE TEMP TABLE staging AS SELECT * FROM orders LIMIT 0",
                ".import --csv --skip 1 --schema temp ../in.csv staging",
                _upsert_from_staging(setting.source),
            ]

        def prepare(folder):
            subprocess.run(["sqlite3", "-bail", "out.db", *before], cwd=folder, check=True)

        commands = {
            "rowmill": _load(setting, f"sqlite:///out.db?table=orders&mode={mode}"),
            "sqlite3": ["sqlite3", "-bail", "out.db", *statements],
        }
        return [Side(name, command, "out.csv", export, prepare) for name, command in commands.items()]

    return job


def to_postgresql(mode):
    """Loads a table that exists. psql cannot read JSON Lines, so it always gets the same rows as CSV."""

    def job(setting):
        url = setting.postgres().url

        def psql(*statements):
            flags = [f"--command={statement}" for statement in statements]
            return [PROGRAMS / "psql", url, "--quiet", "--set=ON_ERROR_STOP=1", *flags]

        rows = setting.write_csv("rows.csv", setting.source.columns, setting.rows)
        before = [
            "SET client_min_messages = warning; DROP TABLE IF EXISTS orders, _rowmill_loads",
            _create_table("orders", setting.source, mode == "upsert") + " WITH (autovacuum_enabled = off)",
        ]
        statements = [f"\\copy orders FROM {rows} CSV HEADER"]
        if mode == "upsert":
            before.append(f"\\copy orders FROM {_old_rows(setting)} CSV HEADER")
            statements = [
                "CREATE TEMP TABLE staging (LIKE orders)",
                f"\\copy staging FROM {rows} CSV HEADER",
                _upsert_from_staging(setting.source),
            ]

        def prepare(folder):
            subprocess.run(psql(*before, "CHECKPOINT"), cwd=folder, check=True)

        def export(folder):
            subprocess.run(psql("\\copy orders TO out.csv CSV HEADER"), cwd=folder, check=True)

        commands = {"rowmill": _load(setting, f"{url}?table=orders&mode={mode}"), "psql": psql(*statements)}
        return [Side(name, command, "out.csv", export, prepare) for name, command in commands.items()]

    return job
