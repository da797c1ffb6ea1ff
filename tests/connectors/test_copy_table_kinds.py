"""Copies between tables that have generated columns, or that others inherit from."""

import sqlite3
from contextlib import closing

import pytest

import rowmill
from rowmill.model.errors import RowmillError

GENERATED = "(id integer PRIMARY KEY, twice integer GENERATED ALWAYS AS (id * 2) STORED)"
FAMILY = [
    "CREATE TABLE parent (id int PRIMARY KEY, name text)",
    "CREATE TABLE heir () INHERITS (parent)",
    "INSERT INTO parent VALUES (1, 'own')",
    "INSERT INTO heir VALUES (1, 'inherited')",
]


def beside(db, table):
    return db.url.replace("table=t", f"table={table}")


@pytest.fixture
def family(pg):
    for statement in FAMILY:
        pg.sql(statement)
    return pg


@pytest.mark.parametrize("options", ["", "&mode=upsert", "&new-columns=add", "&new-columns=reject"])
def test_a_table_is_copied_to_one_that_generates_the_same_column(db, options):
    db.sql(f"CREATE TABLE origin {GENERATED}")
    db.sql(f"CREATE TABLE t {GENERATED}")
    db.sql("INSERT INTO origin (id) VALUES (4)")
    report = rowmill.load(beside(db, "origin"), db.url + options)
    assert db.sql("SELECT * FROM t") == [(4, 8)]
    assert "generates the column: twice" in str(report)


def test_a_record_that_names_a_generated_column_is_told_so(db):
    db.sql(f"CREATE TABLE t {GENERATED}")
    with pytest.raises(RowmillError, match="generates its column twice"):
        rowmill.load([{"id": 1, "twice": 5}], db.url)


def test_inherited_rows_are_not_held_to_the_parents_key(family):
    rowmill.load(beside(family, "parent"), family.url)
    assert family.sql("SELECT name FROM t ORDER BY 1") == [("inherited",), ("own",)]


def test_an_upsert_does_not_merge_inherited_rows_by_the_parents_key(family):
    with pytest.raises(RowmillError, match="upsert needs a key"):
        rowmill.load(beside(family, "parent"), f"{family.url}&mode=upsert")


def test_a_parents_own_rows_keep_its_key(family):
    rowmill.load(beside(family, "*"), "sqlite:///out.db")
    with closing(sqlite3.connect("out.db")) as copy:
        assert copy.execute("SELECT name FROM pragma_table_info('parent') WHERE pk").fetchall() == [("id",)]


def test_replacing_a_parent_does_not_empty_the_tables_that_inherit_from_it(family):
    with pytest.raises(RowmillError, match=r"deleting its rows would change .*heir"):
        rowmill.load([{"id": 2, "name": "new"}], f"{beside(family, 'parent')}&mode=replace")
    assert family.sql("SELECT name FROM heir") == [("inherited",)]


@pytest.mark.parametrize(
    ("tables", "names"), [("parent,heir", ["own"]), ("parent,other", ["inherited", "own"])]
)
def test_a_list_of_tables_gives_each_inherited_row_once(family, tables, names):
    family.sql("CREATE TABLE other (id int)")
    rowmill.load(beside(family, tables), "sqlite:///out.db")
    with closing(sqlite3.connect("out.db")) as copy:
        assert [name for (name,) in copy.execute("SELECT name FROM parent ORDER BY 1")] == names


def test_a_list_with_only_some_of_a_parents_heirs_is_refused(family):
    family.sql("CREATE TABLE second () INHERITS (parent)")
    with pytest.raises(RowmillError, match=r"Name all or none of them: add .*second"):
        rowmill.load(beside(family, "parent,heir"), "sqlite:///out.db")
