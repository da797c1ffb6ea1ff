"""Keys are told apart as SQLite tells them apart, in memory and in a temporary file."""

import random
import sqlite3
from contextlib import closing

import polars as pl
import pytest

from rowmill.model.batch import Batch, Origin
from rowmill.model.reject import Layout
from rowmill.steps import key_index
from rowmill.steps.key_index import KeyIndex, key_of
from rowmill.steps.unique import UniqueKeys


@pytest.fixture(params=["memory", "file", "collisions"], autouse=True)
def storage(request, monkeypatch):
    if request.param != "memory":
        for name, rows in {"PAGE_ROWS": 7, "MAX_RUN_ROWS": 20, "MAX_CODES_IN_MEMORY": 25}.items():
            monkeypatch.setattr(key_index, name, rows)
    if request.param == "collisions":
        monkeypatch.setattr(KeyIndex, "_hashes", lambda _, keys: (keys.hash() % 9).cast(pl.Int64))


def test_a_key_is_new_once_whether_it_is_an_integer_or_its_text():
    chance, index, seen = random.Random(1), KeyIndex(encrypted=True), set()
    integers = [*range(-30, 30), 2**63 - 1, -(2**63), None]
    texts = [*(f"k{n}" for n in range(40)), "7", "07", "+7", "", None]
    for _ in range(20):
        pool, dtype = chance.choice([(integers, pl.Int64), (texts, pl.String)])
        keys, expected = chance.choices(pool, k=chance.randrange(20)), []
        for key in keys:
            expected.append(key is None or str(key) not in seen)
            seen.add(str(key))
        assert index.add_new(pl.Series(keys, dtype=dtype)).to_list() == expected


def test_the_parts_of_a_key_do_not_run_together():
    keys = key_of([pl.Series(["a:1", "a", "1:a", None]), pl.Series(["b", "1:b", "b", "b"])])
    assert (keys.drop_nulls().n_unique(), keys[3]) == (3, None)


@pytest.mark.parametrize("updates", [False, True])
def test_the_same_records_are_refused_as_by_a_table(updates):
    chance, unique = random.Random(2), UniqueKeys([("a",), ("b", "c"), ("d",)], updates=updates)
    update = " ON CONFLICT (a) DO UPDATE SET line = ?1, b = ?3, c = ?4, d = ?5" if updates else ""
    with closing(sqlite3.connect(":memory:")) as table:
        table.execute("CREATE TABLE t (line, a UNIQUE, b, c, d UNIQUE, UNIQUE (b, c))")
        for first in range(1, 200, 20):
            pools = {"a": range(40), "b": "uvwxyz", "c": range(12), "d": [f"d{n}" for n in range(60)]}
            frame = pl.DataFrame({name: chance.choices([*pool, None], k=20) for name, pool in pools.items()})
            batch = Batch(Origin("in", Layout("csv"), [], 20, first), range(20), frame=frame)
            faults, expected = unique.repeats(batch, frame.to_dict(), {3}), set()
            for index, row in enumerate(frame.rows()):
                try:
                    if index != 3:
                        table.execute(
                            f"INSERT INTO t VALUES (?1, ?2, ?3, ?4, ?5){update}", [first + index, *row]
                        )
                except sqlite3.IntegrityError:
                    expected.add(index)
                    names = faults[index].field.split(", ")
                    where = " AND ".join(f"{name} = ?" for name in names)
                    holder = table.execute(f"SELECT line FROM t WHERE {where}", frame[names].row(index))
                    assert faults[index].detail.endswith(f"is also at line {holder.fetchone()[0]}")
            assert set(faults) == expected
