"""Loading small tables in a test."""

import json
import sqlite3
from contextlib import closing
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

import pytest

import rowmill
from tests.support.running import read_jsonl, write


def loaded(content, name="in.csv", **settings):
    """Loads to JSON Lines. Numbers with a point come back as decimals, so that every digit can be seen."""
    given = write(name, content) if isinstance(content, str | bytes) else content
    report = rowmill.load(given, "out.jsonl", **{"overwrite": True, "max_rejects": "100%", **settings})
    lines = Path("out.jsonl").read_bytes().splitlines()
    rejects = read_jsonl(report.reject_file) if report.rejected else []
    return SimpleNamespace(
        records=[json.loads(line, parse_float=Decimal) for line in lines],
        text=b"\n".join(lines).decode(),
        rejects=rejects,
        faults=[(each["line"], each["reason"]) for each in rejects],
        report=report,
        notes="\n".join(report.notes),
    )


def refusal(content, name="in.csv", **settings):
    with pytest.raises(rowmill.RowmillError) as failure:
        loaded(content, name, **settings)
    assert "unexpected" not in str(failure.value)
    return str(failure.value)


def schema(primaryKey=(), **fields):
    """Each field is its type, or its settings."""
    listed = [
        {"name": name, **(each if isinstance(each, dict) else {"type": each})}
        for name, each in fields.items()
    ]
    return {"fields": listed, "primaryKey": primaryKey}


def in_sqlite(statement):
    with closing(sqlite3.connect("shop.db")) as connection, connection:
        return connection.execute(statement).fetchall()
