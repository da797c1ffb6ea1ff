"""Loads into Delta tables, read back with Polars' own reader, with deltalake and from the log."""

import json
import os
import shutil
import sqlite3
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import polars as pl
import pytest
from deltalake import DeltaTable, Field, Schema, write_deltalake

import rowmill
from rowmill.connectors.sql.delta import held_rows, target
from rowmill.connectors.sql.delta.connection import DeltaConnection
from tests.support.bursts import Bursts
from tests.support.delta import commits, read_delta, s3_options, stray_files
from tests.support.running import read_jsonl, write

URL = "delta:///t"
UPSERT = f"{URL}?mode=upsert&key=id"


def jsonl(*records, name="in.jsonl"):
    return write(name, [json.dumps(record).encode() for record in records])


def load(given, url=URL, **options):
    return rowmill.load(given, url, rejects="rejects.jsonl", overwrite=True, **options)


def rows():
    frame = pl.read_delta("t")
    return frame.sort(pl.first()).rows()


def reasons():
    return [(each["line"], each["reason"]) for each in read_jsonl("rejects.jsonl")]


def types():
    return {each["name"]: each["type"] for each in json.loads(DeltaTable("t").schema().to_json())["fields"]}


def test_a_new_table_has_detected_types_in_one_commit():
    write("in.csv", b"id,zip,day,at,note\n1,00123,2024-03-04,2024-03-04T10:00:00+02:00,\n")
    assert load("in.csv").delivered == 1
    assert types() == {"id": "long", "zip": "string", "day": "date", "at": "timestamp", "note": "string"}
    assert rows()[0][:4] == (1, "00123", date(2024, 3, 4), datetime(2024, 3, 4, 8, tzinfo=UTC))
    assert len(commits("t")) == 1 and not stray_files("t")


def test_text_is_cast_to_an_existing_tables_types_and_never_rounded():
    dtypes = {"Id": pl.Int8, "unit price": pl.Decimal(5, 2), "f": pl.Float32, "at": pl.Datetime("us", "UTC")}
    write_deltalake("t", pl.DataFrame(schema=dtypes))
    good = ["1", "1.5", "0.1", "2024-01-01T00:00:00Z"]
    bad = [(0, "128"), (1, "1.239"), (1, "1000"), (2, "0.123456789012"), (2, "1e39"), (3, "2024-01-01 00:00")]
    lines = [",".join([*good[:at], text, *good[at + 1 :]]).encode() for at, text in bad]
    report = load(write("in.csv", [b"id,unit_price,f,at", ",".join(good).encode(), *lines]))
    assert (report.delivered, report.rejected) == (1, 6)
    assert rows() == [(1, Decimal("1.50"), pytest.approx(0.1), datetime(2024, 1, 1, tzinfo=UTC))]


@pytest.mark.parametrize(
    ("column", "kind", "value"),
    [
        (pl.Series([255], dtype=pl.UInt8), "short", 255),
        (pl.Series([2**32 - 1], dtype=pl.UInt32), "long", 2**32 - 1),
        (pl.Series([2**64 - 1], dtype=pl.UInt64), "decimal(20,0)", 2**64 - 1),
        (pl.Series([10**37], dtype=pl.Int128), "decimal(38,0)", 10**37),
        (pl.Series([Decimal("-0.05")], dtype=pl.Decimal(4, 2)), "decimal(4,2)", Decimal("-0.05")),
        (pl.Series([float("inf")], dtype=pl.Float32), "float", float("inf")),
        (pl.Series([time(1, 2, 3, 4)]), "string", "01:02:03.000004"),
        (pl.Series([timedelta(seconds=90)]), "string", "PT90S"),
        (pl.Series([None]), "string", None),
        (pl.Series(["a"], dtype=pl.Categorical), "string", "a"),
        (pl.Series([b"\xff"]), "binary", b"\xff"),
        (pl.Series([1000]).cast(pl.Datetime("ns")), "timestamp_ntz", datetime(1970, 1, 1, 0, 0, 0, 1)),
        (pl.Series([0]).cast(pl.Datetime("ms", "Asia/Tokyo")), "timestamp", datetime(1970, 1, 1, tzinfo=UTC)),
        (pl.Series([[1, 2]], dtype=pl.Array(pl.UInt8, 2)), None, [1, 2]),
        (pl.Series([{"a": [time(1)], "b": None}]), None, {"a": ["01:00:00"], "b": None}),
        (pl.Series([{"a": 1}], dtype=pl.Map(pl.String, pl.Int64)), None, {"a": 1}),
    ],
    ids=lambda each: str(each.dtype) if isinstance(each, pl.Series) else "",
)
def test_each_type_keeps_its_values_in_a_new_and_an_existing_table(column, kind, value):
    for _ in range(2):
        assert load(pl.DataFrame({"id": [1], "v": column})).delivered == 1
    assert rows() == [(1, value)] * 2
    assert kind in (None, types()["v"])


@pytest.mark.parametrize(
    "column",
    [
        pl.Series([1000, 1001]).cast(pl.Datetime("ns")),
        pl.Series([[1000], [1001]]).cast(pl.List(pl.Datetime("ns", "UTC"))),
        pl.Series([1, 2**127 - 1], dtype=pl.Int128),
        pl.Series([{"a": 1}, {"a": 2**127 - 1}], dtype=pl.Struct({"a": pl.Int128})),
    ],
    ids=lambda column: str(column.dtype),
)
def test_a_value_that_delta_cannot_hold_is_a_reject(column):
    report = load(pl.DataFrame({"id": [1, 2], "v": column}))
    assert (report.delivered, [line for line, _ in reasons()]) == (1, [2])


def test_objects_go_into_an_existing_struct_map_or_text_column():
    dtypes = {
        "id": pl.Int64,
        "s": pl.Struct({"a": pl.Int32, "b": pl.String}),
        "m": pl.Map(pl.String, pl.Int64),
    }
    write_deltalake("t", pl.DataFrame(schema=dtypes | {"j": pl.String}))
    first = {"id": 1, "s": {"a": 1}, "m": {"x": 1}, "j": {"x": 1}}
    load(jsonl(first, {"id": 2, "m": {"y": 2}, "j": {"y": 2}}, {"id": 3, "s": {"c": 1}}))
    assert rows() == [(1, {"a": 1, "b": None}, {"x": 1}, '{"x":1}'), (2, None, {"y": 2}, '{"y":2}')]
    assert [line for line, _ in reasons()] == [3]


def test_the_first_time_decides_whether_a_column_has_a_zone():
    schema = {"fields": [{"name": "id", "type": "integer"}, {"name": "at", "type": "datetime"}]}
    later = jsonl({"id": 2, "at": "2024-01-01T01:00:00+01:00"}, {"id": 3, "at": "2024-01-01T00:00:00"})
    load([jsonl({"id": 1}, name="first.jsonl"), later], schema=schema)
    assert rows() == [(1, None), (2, datetime(2024, 1, 1, tzinfo=UTC))]
    assert "has no time zone" in reasons()[0][1]


def test_names_that_differ_only_in_case_are_refused():
    with pytest.raises(rowmill.RowmillError, match="whatever their case"):
        load(pl.DataFrame({"a": [1], "A": [2]}))
    assert not os.path.exists("t")


def test_odd_names_stay_text_in_a_merge():
    names = ['a" = 1 OR "b', "a.b", "`x`", "*", "^a$", "Up per", "key", "has0", "it's\\"]
    url = f"{URL}?mode=upsert"
    schema = {"fields": [{"name": name, "type": "integer"} for name in names], "primaryKey": names[:3]}
    load(jsonl(dict.fromkeys(names, 1), dict.fromkeys(names, 2)), url, schema=schema)
    load(jsonl(dict.fromkeys(names[:3], 1) | {"*": 5}, dict.fromkeys(names[:3], 2) | {"has0": 6}), url)
    assert sorted(read_delta("t").rows()) == [(1, 1, 1, 5, 1, 1, 1, 1, 1), (2, 2, 2, 2, 2, 2, 2, 6, 2)]


@pytest.mark.parametrize("bucket_bytes", [1 << 26, 2000])
def test_the_last_value_of_each_field_wins_and_a_lacking_one_is_kept(bucket_bytes, monkeypatch):
    monkeypatch.setattr(held_rows, "MAX_BUCKET_BYTES", bucket_bytes)
    first = [{"id": 1, "a": "a", "b": [1]}, {"id": 2, "a": "a", "b": [2]}, {"id": 1, "a": "A"}]
    load(jsonl(*first), UPSERT)
    assert rows() == [(1, "A", [1]), (2, "a", [2])]
    second = [{"id": 1, "b": [5]}, {"id": 2, "a": None}, {"id": 3, "a": "x"}, {"id": 3, "b": []}, {"a": "?"}]
    report = load(jsonl(*second, {"id": 1, "b": [6]}), UPSERT)
    assert rows() == [(1, "A", [6]), (2, None, [2]), (3, "x", [])]
    assert (report.delivered, report.dropped, report.rejected, len(commits("t"))) == (3, 2, 1, 2)


def test_an_upsert_reads_only_the_files_near_its_keys():
    for number in (-(2**63), 0, 10**6, 2**63 - 1):
        write_deltalake("t", pl.DataFrame({"id": [number], "v": [0]}), mode="append")
    load([{"id": number, "v": 1} for number in (-(2**63), 5, 2**63 - 1)], UPSERT)
    assert [value for _, value in rows()] == [1, 0, 1, 0, 1]
    assert next(DeltaTable("t").history(1))["operationMetrics"]["num_target_files_scanned"] == 2


def test_an_upsert_into_another_programs_table_needs_a_key():
    write_deltalake("t", pl.DataFrame({"id": [1], "v": [1]}))
    with pytest.raises(rowmill.RowmillError, match="key="):
        load([{"id": 1, "v": 2}], f"{URL}?mode=upsert")
    schema = {
        "fields": [{"name": "ID", "type": "integer"}, {"name": "v", "type": "integer"}],
        "primaryKey": "ID",
    }
    load([{"id": 1, "v": 2}], f"{URL}?mode=upsert", schema=schema)
    assert rows() == [(1, 2)]


@pytest.fixture
def ruled():
    twice = Field("twice", "long", metadata={"delta.generationExpression": "n * 2"})
    fields = [Field("id", "long"), Field("name", "string", nullable=False), Field("n", "long"), twice]
    DeltaTable.create("t", Schema(fields)).alter.add_constraint({"above": "n > id"})


def test_a_row_that_breaks_a_tables_rule_is_a_reject(ruled):
    good = {"id": 1, "name": "a", "n": 5}
    load(jsonl(good, good | {"name": None}, good | {"n": 1}, good | {"n": None}, good | {"twice": 3}))
    assert rows() == [(1, "a", 5, 10)]
    assert [reason.split()[0] for _, reason in reasons()] == ["is", "breaks", "breaks", "differs"]


def test_an_upserts_rules_see_the_values_that_a_record_lacks(ruled):
    load([{"id": 1, "name": "a", "n": 5}, {"id": 4, "name": "d", "n": 5}])
    new = [{"id": 2, "n": 7}, {"id": 3, "name": "c", "n": 4}, {"id": 3, "n": 8}]
    load(jsonl({"id": 1, "n": 6}, {"id": 4, "name": "D"}, {"id": 4, "n": 0}, *new), UPSERT)
    assert rows() == [(1, "a", 6, 12), (3, "c", 8, 16), (4, "D", 5, 10)]
    assert [line for line, _ in reasons()] == [3, 4]


@pytest.mark.parametrize("url", [URL, UPSERT])
def test_text_longer_than_sparks_varchar_is_a_reject(url):
    code = Field("code", "string", metadata={"__CHAR_VARCHAR_TYPE_STRING": "varchar(3)"})
    DeltaTable.create("t", Schema([Field("id", "long"), code]))
    load(jsonl({"id": 1, "code": "été"}, {"id": 2, "code": "four"}, {"id": 3}), url)
    assert rows() == [(1, "été"), (3, None)]
    assert reasons() == [(2, "is too long for its column")]


def test_a_required_field_makes_a_not_null_column():
    load(
        [{"id": 1}], schema={"fields": [{"name": "id", "type": "integer", "constraints": {"required": True}}]}
    )
    assert not DeltaTable("t").schema().fields[0].nullable


def test_replace_has_the_safeguards_of_a_table():
    load([{"id": number} for number in range(10)])
    with pytest.raises(rowmill.RowmillError, match="would shrink from 10 rows to 1"):
        load([{"id": 1}], f"{URL}?mode=replace")
    with pytest.raises(rowmill.RowmillError, match="max-rejects"):
        load([{"id": "x"}, *[{"id": 1}] * 10], f"{URL}?mode=replace")
    load([{"id": 7}], f"{URL}?mode=replace&allow-shrink=true")
    assert (rows(), len(commits("t")), stray_files("t")) == ([(7,)], 2, [])


def test_an_append_only_table_refuses_other_modes():
    write_deltalake("t", pl.DataFrame({"id": [1]}), configuration={"delta.appendOnly": "true"})
    with pytest.raises(rowmill.RowmillError, match="append-only"):
        load([{"id": 1}], UPSERT)


def test_partition_values_come_back_as_they_were_or_are_rejects():
    values = ["a/b", None, "__HIVE_DEFAULT_PARTITION__", "..", "x y%20=é", "", "é" * 50]
    load(jsonl(*({"id": number, "p": value} for number, value in enumerate(values))), partition_by="P")
    assert rows() == list(enumerate(values[:5]))
    assert [line for line, _ in reasons()] == [6, 7]
    load(jsonl({"id": 0, "p": "moved"}), UPSERT)
    assert rows()[:2] == [(0, "moved"), (1, None)] and not stray_files("t")
    with pytest.raises(rowmill.RowmillError, match="is partitioned by p"):
        load([{"id": 1}], partition_by="id")


def test_a_table_with_column_mapping_gets_its_rows():
    write_deltalake(
        "t", pl.DataFrame({"id": [1], "a b": [1]}), configuration={"delta.columnMapping.mode": "name"}
    )
    load([{"id": 2, "a b": 2}])
    load([{"id": 1, "a b": 3}], UPSERT)
    assert sorted(read_delta("t").rows()) == [(1, 3), (2, 2)]
    with pytest.raises(rowmill.RowmillError, match="has column mapping"):
        load([{"id": 3, "new": 1}], f"{URL}?new-columns=add")


@pytest.mark.parametrize("mode", ["append", "upsert&key=id", "replace"])
def test_new_columns_are_added_in_the_commit_of_their_rows(mode):
    write_deltalake("t", pl.DataFrame({"id": [1]}))
    write("in.csv", b"id,n,at\n2,5,2024-01-01T10:00:00Z\n")
    with pytest.raises(rowmill.RowmillError, match="has no column n"):
        load("in.csv", f"{URL}?mode={mode}")
    assert load("in.csv", f"{URL}?mode={mode}&new-columns=reject", max_rejects=1, allow_shrink=True).rejected
    before = len(commits("t"))
    report = load("in.csv", f"{URL}?mode={mode}&new-columns=add", reload=True)
    assert read_delta("t").sort("id").to_dicts()[-1] == {
        "id": 2,
        "n": 5,
        "at": datetime(2024, 1, 1, 10, tzinfo=UTC),
    }
    assert ([each.column for each in report.changes], len(commits("t"))) == (["n", "at"], before + 1)


@pytest.mark.parametrize("url", [f"{URL}?mode=append", UPSERT])
def test_a_table_stays_readable_when_it_gains_local_times(url):
    write_deltalake("t", pl.DataFrame({"id": [1]}), configuration={"delta.enableChangeDataFeed": "true"})
    load(pl.DataFrame({"id": [2], "at": [[datetime(2024, 1, 1)]]}), f"{url}&new-columns=add")
    assert read_delta("t").sort("id").rows() == [(1, None), (2, [datetime(2024, 1, 1)])]
    assert "changeDataFeed" in DeltaTable("t").protocol().writer_features


def test_an_upsert_adds_a_column_that_some_records_lack():
    load([{"id": 1, "v": 1}, {"id": 2, "v": 2}])
    load(jsonl({"id": 1, "n": 5}, {"id": 2, "v": 7}), f"{UPSERT}&new-columns=add")
    assert rows() == [(1, 1, 5), (2, 7, None)]


def test_append_recognises_inputs_after_the_log_is_cleaned_and_the_table_moved():
    load(write("in.csv", b"id\n1\n"))
    write_deltalake("t", pl.DataFrame({"id": [9]}), mode="append")
    table = DeltaTable("t")
    table.create_checkpoint()
    table.vacuum(0, dry_run=False, enforce_retention_duration=False, full=True)
    Path("t/_delta_log", f"{0:020}.json").unlink()
    os.rename("t", "moved")
    assert load("in.csv", "delta:///moved").delivered == 0
    assert load(write("in.csv", b"id\n1\n2\n"), "delta:///moved").delivered == 1
    assert sorted(read_delta("moved")["id"]) == [1, 2, 9]


def test_the_state_is_one_sqlite_file_that_the_commit_names():
    for name in ("a.csv", "b.csv"):
        load(write(name, b"id\n" + name.encode()))
    (transaction,) = (action["txn"] for action in commits("t")[-1] if "txn" in action)
    assert transaction["appId"] == "rowmill"
    name = f"{transaction['version']:020}.sqlite"
    assert os.listdir("t/_rowmill") == [name]
    ledger = sqlite3.connect(f"t/_rowmill/{name}").execute(
        "SELECT version, table_name, source FROM _rowmill_loads"
    )
    assert ledger.fetchall() == [(2, "delta", "a.csv"), (2, "delta", "b.csv")]
    shutil.rmtree("t/_rowmill")
    with pytest.raises(rowmill.RowmillError, match="has lost _rowmill/"):
        load("a.csv")


def test_an_emptied_table_forgets_its_inputs():
    load(write("in.csv", b"id\n1\n"))
    DeltaTable("t").delete()
    assert load("in.csv").delivered == 1


def test_a_first_load_that_fails_in_its_commit_leaves_nothing(monkeypatch):
    def write_a_part(uri, *_, **__):
        Path(uri, "part-0.parquet").touch()
        raise OSError("No space left on device")

    monkeypatch.setattr(target, "write_deltalake", write_a_part)
    with pytest.raises(rowmill.RowmillError, match="cannot write t: No space"):
        load(write("in.csv", b"id\n1\n"))
    assert os.listdir() == ["in.csv"]


def test_a_folder_of_other_files_does_not_become_a_table():
    os.mkdir("t")
    write("t/notes.txt", b"")
    with pytest.raises(rowmill.RowmillError, match="has files, but no Delta table"):
        load([{"id": 1}])
    assert os.listdir("t") == ["notes.txt"]


@pytest.fixture(params=["local", "s3"])
def place(request):
    """A table's URL, and a function that returns its ids."""
    if request.param == "local":
        return URL, lambda: sorted(read_delta("t")["id"])
    bucket = request.getfixturevalue("bucket")
    options = s3_options(os.environ["AWS_ENDPOINT_URL"])
    return f"delta+{bucket.url('a b/t')}", lambda: sorted(read_delta(bucket.url("a b/t"), options)["id"])


@pytest.mark.parametrize("mode", ["append", "upsert&key=id"])
@pytest.mark.parametrize("exists", [False, True])
def test_of_two_runs_at_once_one_fails_rather_than_repeat_rows(place, exists, mode, monkeypatch):
    url, ids = place
    if exists:
        load([{"id": 0}], url)
    commit = DeltaConnection.commit

    def commit_after_a_rival(connection):
        monkeypatch.setattr(DeltaConnection, "commit", commit)
        monkeypatch.setenv("ROWMILL_HOME", os.path.abspath("another machine"))
        rowmill.load("in.csv", f"{url}?mode={mode}")
        commit(connection)

    monkeypatch.setattr(DeltaConnection, "commit", commit_after_a_rival)
    with pytest.raises(rowmill.RowmillError, match="another program has written"):
        load(write("in.csv", b"id\n1\n"), f"{url}?mode={mode}")
    assert ids() == [0] * exists + [1]


def test_a_second_run_on_one_machine_waits_for_the_first():
    def records():
        with pytest.raises(rowmill.RowmillError, match="another run is loading it"):
            rowmill.load([{"id": 2}], URL, timeout=0.1)
        yield {"id": 1}

    load(records())
    assert rows() == [(1,)]


def test_a_commit_whose_answer_is_lost_counts(place, monkeypatch):
    def write_and_fail(*arguments, **options):
        write_deltalake(*arguments, **options)
        raise OSError("connection reset")

    url, ids = place
    monkeypatch.setattr(target, "write_deltalake", write_and_fail)
    assert [load(given, url).delivered for given in (write("in.csv", b"id\n1\n"), [{"id": 2}], "in.csv")] == [
        1,
        1,
        0,
    ]
    assert ids() == [1, 2]


def test_follow_commits_as_it_goes():
    report = rowmill.load(Bursts([{"id": 1}], [{"id": 2}, {"id": 3, "other": 1}]), URL, follow=True)
    assert (rows(), len(commits("t")), report.rejected) == ([(1,), (2,)], 2, 1)


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("delta://t", "a Delta Lake URL is"),
        ("delta+s3://bucket", "delta\\+s3://BUCKET/PREFIX"),
        ("delta+s3://ann:secret@bucket/t", "credentials come from"),
        ("delta:///t?table=x", "takes no table"),
        ("delta:///a%2520b", "misreads a path"),
        ("delta:///a[1]", "misreads a path"),
        ("delta:///a\\b", "misreads a path"),
        ("delta:///batch#2?mode=replace", "write it as %23"),
        ("sqlite:///a.db?table=batch#2&mode=replace", "write it as %23"),
        ("delta+s3://bucket/a[1]", "misreads a prefix"),
        ("delta+s3://bucket/a|b", "misreads a prefix"),
        ("delta+s3://bucket/a\\b", "misreads a prefix"),
        ("delta:///no/t", "fourth slash"),
    ],
)
def test_a_wrong_url_is_explained(url, message, moto):
    with pytest.raises(rowmill.RowmillError, match=message):
        load([{"id": 1}], url)
