"""Sources with cursors in each kind of database, for tests of incremental runs."""

import re
import sqlite3
from contextlib import closing
from functools import partial
from types import SimpleNamespace

import duckdb
import pytest

import rowmill


def in_file(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        run = connection.execute if statement.startswith("SELECT") else connection.executescript
        return run(statement).fetchall()


def copied(columns="id", table="t"):
    """The rows that `copy` has delivered, sorted."""
    return sorted(in_file("copy.db", f"SELECT {columns} FROM {table}"), key=repr)


def ids(table="t"):
    return sorted(number for (number,) in copied("id", table))


def as_source(base, sql):
    def url(more="", cursor="at"):
        return f"{base}?table=s&cursor={cursor}{more}"

    def copy(more="", to="sqlite:///copy.db?table=t", cursor="at", **settings):
        return rowmill.load(url(more, cursor), to, **settings)

    return SimpleNamespace(base=base, sql=sql, url=url, copy=copy)


@pytest.fixture
def lite():
    return as_source("sqlite:///source.db", partial(in_file, "source.db"))


@pytest.fixture
def post(pg):
    return as_source(pg.base, pg.sql)


@pytest.fixture
def maria(my):
    return as_source(my.base, lambda statements: my.sql(*statements.split("; ")))


@pytest.fixture
def duck():
    def sql(statement):
        with duckdb.connect("source.duckdb") as connection:
            return connection.execute(re.sub(r"\bat\b", '"at"', statement)).fetchall()  # it is a keyword

    return as_source("duckdb:///source.duckdb", sql)


@pytest.fixture(params=["lite", "post"])
def source(request):
    return request.getfixturevalue(request.param)
