import json
import resource
import subprocess
import sys
import weakref
from datetime import timedelta
from pathlib import Path

import duckdb
import numpy
import polars as pl
import pytest

import rowmill
from rowmill.connectors.sql.duckdb.connection import BATCH
from rowmill.model.protocols import Context
from tests.support import running
from tests.support.duck import BASE, NO_EXTENSIONS, as_text, in_duckdb, types_of
from tests.support.running import files, make_sink, read_jsonl, write
from tests.support.tables import schema

URL = f"{BASE}?table=t"


def load(content, more="", name="in.csv", **settings):
    """Returns the reason of each reject, by its line."""
    if isinstance(content, list):
        content, name = "".join(json.dumps(each) + "\n" for each in content), "in.jsonl"
    given = write(name, content) if isinstance(content, str) else content
    report = rowmill.load(given, URL + more, **{"max_rejects": "100%", "overwrite": True, **settings})
    return (
        {each["line"]: each["reason"] for each in read_jsonl(report.reject_file)} if report.rejected else {}
    )


def test_a_new_table_has_the_types_key_and_nested_values_of_its_records():
    record = {
        "id": 1,
        "tags": ["a", None],
        "who": {"name": "Ann", "pets": [{"age": 2}]},
        "any": {"a": 1, "A": 2},
    }
    assert not load([record, {"id": 2}], "&key=id")
    assert types_of() == {
        "id": "BIGINT",
        "tags": "VARCHAR[]",
        "who": 'STRUCT("name" VARCHAR, pets STRUCT(age BIGINT)[])',
        "any": "JSON",
    }
    assert in_duckdb("FROM t") == [(1, record["tags"], record["who"], '{"a":1,"A":2}'), (2, None, None, None)]
    assert list(load([{"id": 2}, {"id": 3}])) == [1]


def test_append_skips_what_the_table_has_had_and_replace_keeps_its_key():
    keyed = schema(["id"], id="integer", name="string")
    for content in ("id,name\n1,a\n", "id,name\n1,a\n", "id,name\n1,a\n2,b\n"):
        assert not load(content, schema=keyed)
    assert in_duckdb("FROM t") == [(1, "a"), (2, "b")]
    assert not load("id,name\n2,c\n3,d\n", "&mode=replace")
    assert in_duckdb("FROM t") == [(2, "c"), (3, "d")]


# For each type: the cells that it stores, with DuckDB's text; and those that it would change or refuse.
CELLS = {
    "TINYINT": ({"-128": "-128", "7.0": "7"}, ["128", "1.5"]),
    "UBIGINT": ({str(2**64 - 1): str(2**64 - 1)}, ["-1", str(2**64), "1.5", "0x10"]),
    "HUGEINT": ({str(-(2**127)): str(-(2**127))}, [str(2**127), "1.5"]),
    "BIGNUM": ({"9" * 60: "9" * 60}, ["2.5"]),
    "FLOAT": ({"0.1": "0.1"}, ["16777217", "0.123456789", "1e39"]),
    "DECIMAL(4,2)": ({"12.5": "12.50"}, ["1.239", "100"]),
    "DATE": ({"2024-02-29": "2024-02-29"}, ["2023-02-29", "2024-01-01T10:00:00"]),
    "TIME": ({"10:00:00.000001": "10:00:00.000001"}, ["10:00:00.0000001", "10:00:00+02:00"]),
    "TIME_NS": ({"10:00:00.000000010": "10:00:00.00000001"}, ["10:00:00.0000000001", "10:00:00+02:00"]),
    "TIMETZ": (
        {"10:00:00+02:00": "10:00:00+02"},
        ["10:00:00", "10:00:00.0000001Z", "2024-01-01 10:00:00+02"],
    ),
    "TIMESTAMP": ({"2024-01-01T10:00:00": "2024-01-01 10:00:00"}, ["2024-01-01T10:00:00Z"]),
    "TIMESTAMPTZ": ({"2024-01-01T10:00:00+02:00": "2024-01-01 08:00:00+00"}, ["2024-01-01T10:00:00"]),
    "TIMESTAMP_S": ({"2024-01-01T10:00:01": "2024-01-01 10:00:01"}, ["2024-01-01T10:00:00.5"]),
    "TIMESTAMP_NS": (
        {"1960-01-01T10:00:00.12345678": "1960-01-01 10:00:00.12345678"},
        ["2024-01-01T10:00:00.0000000001", "2300-01-01T00:00:00", "2024-01-01T10:00:00Z"],
    ),
    "INTERVAL": (
        {
            "P1Y2M3DT4H0.5S": "1 year 2 months 3 days 04:00:00.5",
            "-P1D": "-1 day",
            "2 mons +01:00": "2 months 01:00:00",
        },
        ["1.5 microseconds", "PT0.0000001S", "5", "P0.1M"],
    ),
    "UUID": ({"A" * 32: "aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa"}, ["abc"]),
    "ENUM('a', 'b''c')": ({"b'c": "b'c"}, ["A", "c"]),
    "BIT": ({"0101": "0101"}, ["x1F", "2"]),
    "BLOB": ({"\\x41": "\\x5Cx41"}, []),
    "JSON": ({'{"a": 1.10}': '{"a": 1.10}'}, ["{"]),
    "INTEGER[]": ({"[1, null]": "[1, NULL]", "[]": "[]"}, ["[1.5]", "[3000000000]", "1"]),
    "INTEGER[2]": ({"[1,2]": "[1, 2]"}, ["[1]", "[]"]),
    "STRUCT(a INT, b DATE)": (
        {'{"b":"2024-01-01","A":1}': "{'a': 1, 'b': 2024-01-01}"},
        ['{"c":1}', '{"a":0.5}', "[1]"],
    ),
    "MAP(INT, JSON)": ({'{"1":"x"}': "{1='\"x\"'}"}, ['{"1":1,"01":2}', '{"x":1}']),
    "UNION(n INT, s VARCHAR)": ({'{"s":"1"}': "1"}, ['{"n":1,"s":"1"}', "{}", '{"n":1.5}']),
}


@pytest.mark.parametrize("kind", CELLS)
def test_a_cell_is_stored_exactly_or_is_a_reject(kind):
    stored, refused = CELLS[kind]
    in_duckdb(f"CREATE TABLE t (id INT, v {kind})")
    cells = [*refused, *stored, None]
    content = pl.DataFrame({"id": range(len(cells)), "v": cells}).write_csv()
    assert list(load(content)) == list(range(2, 2 + len(refused)))
    assert [text for _, text in as_text()] == [*stored.values(), None]


def test_typed_values_keep_nanoseconds_and_structs_match_by_name():
    in_duckdb("CREATE TABLE t (at_ns TIMESTAMP_NS, at_us TIMESTAMP, s STRUCT(b INT, a INT), d INTERVAL)")
    times = pl.Series([1, 2, 3], dtype=pl.Datetime("ns"))
    frame = pl.DataFrame({"at_ns": times, "at_us": pl.Series([1000, 1, 1000], dtype=pl.Datetime("ns"))})
    members = pl.Series([{"a": 1.0, "b": 2}, None, {"a": 1.5, "b": 2}])
    frame.with_columns(s=members, d=timedelta(days=1, seconds=1)).write_parquet("in.parquet")
    assert list(load(Path("in.parquet"))) == [2, 3]
    assert as_text() == [
        ("1970-01-01 00:00:00.000000001", "1970-01-01 00:00:00.000001", "{'b': 2, 'a': 1}", "1 day 00:00:01")
    ]


def test_a_timestamp_column_takes_the_kind_of_its_first_value():
    fields = schema(id="integer", at="datetime")
    assert not load("id,at\n1,\n", schema=fields)
    assert list(load("id,at\n2,2024-01-01T10:00:00+02:00\n3,2024-01-01T10:00:00\n", schema=fields)) == [3]
    assert as_text() == [("1", None), ("2", "2024-01-01 08:00:00+00")]


def test_each_kind_of_refused_row_is_a_reject_and_the_rest_go_on():
    in_duckdb(
        """
        CREATE TABLE p (id INT PRIMARY KEY); INSERT INTO p VALUES (1);
        CREATE TABLE t (id INT PRIMARY KEY, name VARCHAR COLLATE nocase UNIQUE, n INT CHECK (n > 0),
            p INT REFERENCES p (id), code VARCHAR, q INT NOT NULL,
            number INT GENERATED ALWAYS AS (code::INT));
        CREATE UNIQUE INDEX tens ON t ((n // 10)); INSERT INTO t VALUES (1, 'a', 10, 1, '1', 0)
        """
    )
    rows = ["1,b,,,1,0", "2,c,,,1,", "2,a,,,1,0", "2,c,0,,1,0", "2,c,,2,1,0", "2,c,,,x,0", "2,c,11,,1,0"]
    rows += ["2,A,20,1,1,0", "2,d,,,1,0", "3,d,,,1,0", "4,e,21,,1,0"]
    reasons = load("id,name,n,p,code,q\n" + "\n".join(rows) + "\n")
    assert sorted(reasons) == [2, 3, 4, 5, 6, 7, 8, 10, 12]
    for line, word in {2: "key", 3: "NOT NULL", 5: "CHECK", 6: "foreign key", 7: "generated"}.items():
        assert word in reasons[line]
    assert in_duckdb("SELECT id, name FROM t") == [(1, "a"), (2, "A"), (3, "d")]


def test_a_row_may_refer_to_another_of_its_batch():
    in_duckdb("CREATE TABLE t (id INT PRIMARY KEY, boss INT REFERENCES t (id))")
    assert list(load("id,boss\n1,\n2,1\n3,2\n4,9\n")) == [5]
    assert in_duckdb("FROM t") == [(1, None), (2, 1), (3, 2)]


def test_defaults_are_computed_once_and_checked():
    in_duckdb(
        "CREATE SEQUENCE s; CREATE TABLE t "
        "(id INT PRIMARY KEY DEFAULT nextval('s'), n INT DEFAULT 5, m INT, k INT DEFAULT 9, CHECK (m < k))"
    )
    assert list(load([{"m": 1}, {"m": 2, "n": None}, {"m": 3, "n": 4}, {"m": 9}])) == [4]
    assert in_duckdb("FROM t") == [(1, 5, 1, 9), (2, None, 2, 9), (3, 4, 3, 9)]


def test_an_upsert_keeps_and_checks_the_columns_that_it_does_not_set():
    in_duckdb(
        "CREATE TABLE t (id INT PRIMARY KEY, low INT, high INT NOT NULL, u INT UNIQUE, CHECK (low < high));"
        "INSERT INTO t VALUES (1, 0, 5, 1), (2, 0, 5, 2), (3, 0, 5, 3), (4, 0, 5, 4)"
    )
    assert sorted(load("id,low,u\n1,4,2\n2,1,7\n3,5,3\n4,1,3\n5,1,5\n", "&mode=upsert")) == [4, 5, 6]
    assert in_duckdb("FROM t ORDER BY id") == [(1, 4, 5, 2), (2, 1, 5, 7), (3, 0, 5, 3), (4, 0, 5, 4)]


def test_an_upsert_updates_a_referenced_row_as_far_as_duckdb_lets_it():
    in_duckdb(
        "CREATE TABLE t (id INT PRIMARY KEY, u INT UNIQUE, n INT); CREATE TABLE c (t INT REFERENCES t (id));"
        "INSERT INTO t VALUES (1, 1, 0), (2, 2, 0), (3, 3, 0); INSERT INTO c VALUES (1), (2)"
    )
    assert list(load("id,u,n\n1,1,1\n2,5,1\n3,6,1\n4,7,1\n", "&mode=upsert")) == [3]
    assert in_duckdb("FROM t ORDER BY id") == [(1, 1, 1), (2, 2, 0), (3, 6, 1), (4, 7, 1)]


def test_what_cannot_be_foreseen_fails_and_changes_nothing():
    in_duckdb("CREATE TABLE t (a INT, b INT DEFAULT error('no default')); INSERT INTO t VALUES (1, 1)")
    with pytest.raises(rowmill.RowmillError, match=r"shop\.duckdb.*no default"):
        load("a\n2\n", "&mode=replace")
    assert in_duckdb("FROM t") == [(1, 1)]


def test_names_are_quoted_and_match_in_any_case():
    names = ['a"; DROP', "*", "^x$", "c0", "é", "É", "{}", "rowid"]
    for table in ('Shop.a"b', 'shop.A"B'):
        rowmill.load([dict.fromkeys(names, table)], f"{BASE}?table={table}&mode=upsert&key=c0")
    assert list(types_of('shop.shop."a""b"')) == names
    assert len(as_text('shop.shop."a""b"')) == 2
    with pytest.raises(rowmill.RowmillError, match="id and ID for one column"):
        load([{"id": 1, "ID": 2}])


def test_a_failed_first_load_leaves_no_file():
    with pytest.raises(rowmill.RowmillError):
        load("id\n1\nx\n", schema=schema(id="integer"), max_rejects=0)
    assert not [name for name in files() if "duckdb" in name]


@pytest.mark.parametrize("name", ["other.csv", "other.db"])
def test_a_file_of_another_kind_is_refused(name):
    write(name, "SQLite format 3\0" + "\0" * 5000 if name.endswith("db") else "a\n1\n")
    before = Path(name).read_bytes()
    with pytest.raises(rowmill.RowmillError, match="is not a DuckDB database"):
        rowmill.load([{"a": 1}], f"duckdb:///{name}?table=t")
    assert Path(name).read_bytes() == before


def test_a_file_that_is_open_elsewhere_is_waited_for():
    code = "import duckdb; held = duckdb.connect('shop.duckdb'); print(flush=True); input()"
    with subprocess.Popen(
        [sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as other:
        other.stdout.readline()
        with pytest.raises(rowmill.RowmillError, match=r"another program has the database open.*--timeout"):
            load("a\n1\n", timeout=0.1)
        other.communicate(b"\n")
    with (
        duckdb.connect("shop.duckdb", config=NO_EXTENSIONS),
        pytest.raises(rowmill.RowmillError, match="this program"),
    ):
        load("a\n1\n", timeout=0.1)
    sink = make_sink(URL)
    sink.open(Context(print, print))
    with pytest.raises(rowmill.RowmillError, match="another load"):
        load("a\n1\n", timeout=0.1)
    sink.abort()
    assert not load("a\n1\n")


@pytest.mark.parametrize("redacts", [False, True])
def test_no_extension_can_be_loaded_and_no_secret_is_spilled(redacts):
    sink = make_sink(URL)
    sink.open(Context(print, print, redacts=redacts))
    settings = dict(sink._transaction.connection.execute("SELECT name, value FROM duckdb_settings()"))
    sink.abort()
    assert {settings[name] for name in [*NO_EXTENSIONS, "enable_external_access"]} == {"false"}
    assert bool(settings["temp_directory"]) is not redacts


def test_a_stored_batch_is_let_go_before_the_commit():
    sink = make_sink(f"{URL}&memory-limit=100MiB")
    sink.open(Context(print, print))
    connection = sink._transaction.connection
    assert connection.execute("SELECT current_setting('memory_limit')") == [("100.0 MiB",)]
    numbers = numpy.arange(10)
    with connection.showing([pl.Series(numbers)]):
        connection.execute(f"CREATE TABLE t AS FROM {BATCH}")
    held = weakref.ref(numbers)
    del numbers
    assert held() is None
    sink.abort()


def test_a_child_and_its_parent_share_a_transaction():
    in_duckdb("CREATE TABLE p (id INT PRIMARY KEY); CREATE TABLE c (id INT REFERENCES p (id))")
    rowmill.load(write("in.csv", "id\n1\n2\n"), [f"{BASE}?table=c", f"{BASE}?table=p"])
    assert in_duckdb("FROM c") == in_duckdb("FROM p") == [(1,), (2,)]
    with pytest.raises(rowmill.RowmillError, match=r"cannot be replaced.*foreign key"):
        rowmill.load([{"id": 3}, {"id": 4}], [f"{BASE}?table=c&mode=replace", f"{BASE}?table=p&mode=replace"])
    assert in_duckdb("FROM c") == [(1,), (2,)]


def test_new_columns_are_added_and_narrow_ones_widened_where_duckdb_can():
    in_duckdb("CREATE TABLE t (id TINYINT PRIMARY KEY, n SMALLINT, d DECIMAL(3,1), day DATE)")
    in_duckdb("INSERT INTO t VALUES (1, 1, 1.5, '2024-01-01')")
    content = "id,n,d,day,note\n2,70000,1.25,2024-01-02T10:00:00,x\n300,1,1,2024-01-02,y\n"
    assert list(load(content, "&new-columns=add")) == [3]
    assert list(types_of().values()) == ["TINYINT", "INTEGER", "DECIMAL(4,2)", "TIMESTAMP", "VARCHAR"]
    assert as_text() == [
        ("1", "1", "1.50", "2024-01-01 00:00:00", None),
        ("2", "70000", "1.25", "2024-01-02 10:00:00", "x"),
    ]


def test_a_disk_that_fills_while_the_file_is_made_leaves_no_broken_file():
    write("in.csv", "id\n1\n")
    small = (5000, 5000)
    result = running.rowmill(
        "load", "in.csv", URL, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, small)
    )
    assert result.returncode == 1 and files() == ["in.csv"]
