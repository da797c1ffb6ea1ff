"""Every local sink, read back without rowmill."""

import csv
import sqlite3
import uuid
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path

import fastavro
import openpyxl
import psycopg
import pyarrow as pa
import pyarrow.parquet as pq
from psycopg.rows import dict_row
from psycopg.types.json import set_json_loads

from tests.parity.kinds import parse_json


@dataclass(frozen=True)
class Output:
    address: str
    """A template of the sink's path or URL, in which `name` is new for each run."""
    read: Callable
    types: dict = field(default_factory=dict)
    """The Python types that the reader may give for each kind of typed value. Other kinds are text."""
    is_json: bool = False
    has_empty_text: bool = True
    """Whether the format tells empty text from null."""

    def new_address(self, server=None):
        return self.address.format(name=new_name(), server=server)


def new_name():
    return f"t{uuid.uuid4().hex[:12]}"


def read_jsonl(path):
    return [parse_json(line) for line in Path(path).read_bytes().splitlines()]


def _json(path):
    return parse_json(Path(path).read_bytes())


def _folder(path):
    return [record for part in sorted(Path(path).iterdir()) for record in read_jsonl(part)]


def _csv(path):
    with open(path, encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, strict=True))


def _parquet(path):
    return pq.ParquetFile(path).read().to_pylist()


def _arrow(path):
    return pa.ipc.open_file(path).read_all().to_pylist()


def _avro(path):
    with open(path, "rb") as file:
        reader = fastavro.reader(file)
        names = [each.get("rowmill.name", each["name"]) for each in reader.writer_schema["fields"]]
        return [dict(zip(names, row.values(), strict=True)) for row in reader]


def _xlsx(path):
    header, *rows = openpyxl.load_workbook(path, data_only=True).active.values
    return [dict(zip(header, row, strict=True)) for row in rows]


def _sqlite(url):
    path, table = url.removeprefix("sqlite:///").split("?table=")
    with closing(sqlite3.connect(path)) as connection:
        connection.row_factory = sqlite3.Row
        return [dict(row) for row in connection.execute(f"SELECT * FROM {table} ORDER BY rowid")]


def _postgresql(url):
    server, table = url.split("?table=")
    with psycopg.connect(server, row_factory=dict_row) as connection:
        # As text, a JSON string cannot be mistaken for the number or the boolean that it spells.
        set_json_loads(lambda data: JsonColumn(bytes(data).decode()), connection)
        return connection.execute(f"SELECT * FROM {table} ORDER BY ctid").fetchall()


class JsonColumn(str):
    """The text of a value in a `json` or `jsonb` column."""


_NUMBERS = {"id": int, "integer": int, "long": int, "float": float}
_JSON_TYPES = _NUMBERS | {
    "huge": int,
    "float": Decimal | int,
    "decimal": Decimal,
    "boolean": bool,
    "list": list,
    "object": dict,
    "mixed": object,
}
# JSON's numbers have no declared type, so those that no float holds may be stored as decimals or as text.
_TABLE_TYPES = _NUMBERS | {
    "huge": Decimal,
    "decimal": Decimal | str,
    "boolean": bool,
    "date": date,
    "time": time,
    "timestamp": datetime,
    "instant": datetime,
}
_XLSX_TYPES = _NUMBERS | {
    "long": int | str,
    "huge": int | float | str,
    "float": float | int,
    "decimal": float | int | str,
    "boolean": bool,
    "date": datetime,
    "time": time,
    "timestamp": datetime,
}
OUTPUTS = {
    "jsonl": Output("{name}.jsonl", read_jsonl, _JSON_TYPES, is_json=True),
    "json": Output("{name}.json", _json, _JSON_TYPES, is_json=True),
    "folder": Output("{name}/", _folder, _JSON_TYPES, is_json=True),
    "csv": Output("{name}.csv", _csv, has_empty_text=False),
    "parquet": Output("{name}.parquet", _parquet, _TABLE_TYPES | {"list": list, "object": dict}),
    "arrow": Output("{name}.arrow", _arrow, _TABLE_TYPES | {"list": list, "object": dict}),
    "avro": Output("{name}.avro", _avro, _TABLE_TYPES | {"list": list, "object": dict}),
    "xlsx": Output("{name}.xlsx", _xlsx, _XLSX_TYPES, has_empty_text=False),
    "sqlite": Output("sqlite:///{name}.db?table=records", _sqlite, _NUMBERS | {"boolean": int}),
    "postgresql": Output(
        "{server}?table={name}",
        _postgresql,
        _TABLE_TYPES | {"list": list | JsonColumn, "object": JsonColumn},
    ),
}
