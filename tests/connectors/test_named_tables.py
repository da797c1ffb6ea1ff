"""A source that only names its tables has them loaded as any input is, all in one commit."""

import os

import pytest

import rowmill
from rowmill.model.protocols import SourceSpec
from tests.support.declared import Declaring, table
from tests.support.running import read_jsonl


class Naming(Declaring):
    spec = SourceSpec(tables="named")


def copy_of(people, places):
    tables = [table("people", key=["id"]), table("places", key=["id"]), table("unused", key=["id"])]
    return Naming(tables, ("people", people[:1]), ("places", places), ("people", people[1:]))


def stored(db):
    return [db.sql(f"SELECT id, name FROM {name} ORDER BY 1") for name in ("people", "places", "unused")]


@pytest.mark.parametrize(
    ("mode", "people", "rejected"),
    [
        ("append", [(1, "a"), (2, "b"), (3, "c")], 2),
        ("upsert", [(1, "a"), (2, "new"), (3, "c")], 0),
        ("replace", [(2, "new"), (3, "c")], 0),
    ],
)
def test_a_database_loads_each_table_in_the_mode_of_its_url(db, mode, people, rejected):
    rowmill.load(copy_of([(1, "a"), (2, "b")], [(1, "x")]), db.base)
    again = copy_of([(2, "new"), (3, "c")], [(1, "x"), (2, "y")])
    report = rowmill.load(again, f"{db.base}?mode={mode}")
    assert stored(db) == [people, [(1, "x"), (2, "y")], []]
    assert [each.table for each in report.outputs] == ["people", "places", "unused"]
    assert report.rejected == rejected


def test_no_table_changes_if_one_fails(db):
    rowmill.load(copy_of([(1, "a")], [(1, "x")]), db.base)
    with pytest.raises(rowmill.RowmillError, match="every record of table places was rejected"):
        rowmill.load(copy_of([(2, "b")], [(1, "again")]), db.base)
    assert stored(db) == [[(1, "a")], [(1, "x")], []]


def test_a_folder_gets_a_file_for_each_table():
    rowmill.load(copy_of([(1, "a"), (2, "b")], [(1, "x")]), "out")
    assert sorted(os.listdir("out")) == ["people.jsonl", "places.jsonl", "unused.jsonl"]
    assert [each["name"] for each in read_jsonl("out/people.jsonl")] == ["a", "b"]
