import json
import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import openpyxl
import polars as pl
import pytest

import rowmill
from rowmill.lookups.store import UNDO_DEPTH, Store, lookups
from tests.support import running
from tests.support.running import read_jsonl, start, write

HOSTS = "id,name,port\na,web,80\nb,db,5432\nc,mail,25\n"
ROWS = [("a", "web", 80), ("b", "db", 5432), ("c", "mail", 25)]


def load(content, name="in.csv", **settings):
    return rowmill.load_lookup("t", write(name, content), **settings)


def table():
    rowmill.load("lookup:t", "table.jsonl", overwrite=True, allow_shrink=True)
    return [tuple(row.values()) for row in read_jsonl("table.jsonl")]


def get(key, **settings):
    return rowmill.get_lookup("t", key, **settings)


def command(*arguments):
    return running.rowmill("lookup", *arguments)


def types():
    with Store("t") as store:
        return store.current().shape.types


def roll_back():
    with Store("t") as store:
        store.rollback()


@pytest.fixture
def hosts():
    load(HOSTS, key="id", types="port=int")


def test_a_full_load_replaces_and_keeps_the_key_and_types(hosts):
    report = load("PORT,Id,name\n81,a,web\n5432,b,db\n53,d,dns\n")
    assert "1 added, 1 changed, 1 deleted; 3 rows" in "".join(report.findings)
    assert (get("a"), get("c")) == ({"id": "a", "name": "web", "port": 81}, None)


def test_an_inc_load_adds_and_overwrites(hosts):
    load("port,id,name\n81,a,www\n53,d,dns\n", action="Inc")
    assert table() == [("a", "www", 81), *ROWS[1:], ("d", "dns", 53)]


@pytest.mark.parametrize("has_schema", [False, True])
def test_in_an_inc_load_the_last_record_of_a_key_wins(hosts, has_schema):
    fields = [{"name": name, "type": "string"} for name in ("id", "name", "do")]
    checked = {"fields": [*fields, {"name": "port", "type": "integer"}], "primaryKey": "id"}
    content = "id,name,port,do\na,www,81,add\nb,db,1,add\na,www,82,add\nb,,,delete\n"
    steps = [rowmill.validate(checked)] if has_schema else []
    report = load(content, steps=steps, action_field="do")
    assert (table(), report.delivered, report.dropped) == ([("a", "www", 82), ROWS[2]], 2, 2)


def test_an_action_field_is_read_in_any_case(hosts):
    load("id,name,port,do\na,,none, DELETE\nd,dns,53,Add\nz,,,delete\n", action_field="do")
    assert table() == [*ROWS[1:], ("d", "dns", 53)]


def test_a_deletion_needs_only_its_key(hosts):
    load("id,do\nb,delete\n", action_field="do")
    assert table() == [ROWS[0], ROWS[2]]


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        (HOSTS, {"action": "append"}, "full or inc"),
        ("id,name,port,do\nd,dns,53,remove\n", {"action_field": "do"}, "reject"),
        ("id,name,port,do\nd,dns,53,\n", {"action_field": "do"}, "reject"),
        (
            "id,name,port,do\na,,,delete\nb,db,1,add\nc,c,1,add\n",
            {"action_field": "do", "action": "full"},
            "reject",
        ),
        (HOSTS + "d,dns,many\n", {}, "reject"),
        (HOSTS + ",dns,53\n", {}, "reject"),
        (HOSTS + "d,dns,053\n", {"detect_types": True}, "reject"),
        (HOSTS + "10.1.0.0/16,a,1\n10.1.2.3/16,b,2\n", {}, "would be one network"),
        ("id,name,port\n10.1.0.0/16,a,1\n10.1.2.3/16,b,2\n", {"action": "inc"}, "would be one network"),
        (HOSTS + "d,dns,53,more\n", {}, "reject"),
        (HOSTS + "a,web,81\n", {}, "different values at line 2 of in.csv and line 5 of in.csv"),
        ("id,name,port\na,web,80\n", {}, "lose 2 of its 3 keys"),
        ("id,name,port\nx,web,80\ny,web,80\nz,web,80\n", {}, "lose 3 of its 3 keys"),
        ("id,name,port\n", {}, "lose 3 of its 3 keys"),
        ("", {}, "lose 3 of its 3 keys|empty"),
        ("id,name\nd,dns\n", {"action": "inc"}, "an inc load cannot change"),
        (HOSTS, {"action": "inc", "key": "name"}, "an inc load cannot change"),
        (HOSTS, {"key": "nme"}, "did you mean name"),
        (HOSTS, {"types": "str,int"}, "2 types for the 3 columns"),
        (HOSTS, {"types": "port=long"}, "no type long"),
    ],
)
def test_a_bad_load_leaves_the_table_as_it_was(hosts, content, settings, message):
    with pytest.raises(rowmill.RowmillError, match=message):
        load(content, **settings)
    assert table() == ROWS


def test_a_refused_load_reports_no_new_version(hosts):
    with pytest.raises(rowmill.RowmillError, match="--allow-shrink") as failure:
        load("id,name,port\na,web,80\n")
    assert failure.value.report.findings == []
    assert load(HOSTS + "d,dns,53\n").findings == ["version 2: 1 added, 0 changed, 0 deleted; 4 rows"]


def test_a_row_that_is_there_twice_is_taken_once():
    load(HOSTS + "a,web,80\n", key="id", types="str,str,int")
    assert table() == ROWS


def test_half_a_table_may_go_and_more_only_when_allowed():
    load(HOSTS + "d,dns,53\n", key="id", detect_types=True)
    load("id,name,port\na,web,80\nb,db,5432\n")
    assert table() == ROWS[:2]
    load("id,name,port\n", allow_shrink=True)
    assert table() == []


@pytest.mark.parametrize("action", ["full", "inc"])
@pytest.mark.parametrize("kind", ["jsonl", "parquet", "xlsx"])
def test_a_refresh_from_a_typed_file_keeps_the_stored_types(kind, action):
    load("k,f,n,ip,b\n1,1.5,1,10.0.0.1,true\n", key="k", types="str,float,int4,ip4,bool")
    before = types()
    rowmill.load(write("new.json", '[{"k": 1, "f": 2, "n": 3, "ip": "10.0.0.2", "b": null}]'), f"in.{kind}")
    rowmill.load_lookup("t", f"in.{kind}", action=action)
    assert (types(), table()) == (before, [("1", 2.0, 3, "10.0.0.2", None)])


def test_json_deletions_may_leave_out_the_other_fields(hosts):
    lines = '{"id": "a", "do": "delete"}\n{"id": "d", "name": "dns", "port": 53, "do": "add"}\n'
    load(lines, "in.jsonl", action_field="do")
    assert table() == [*ROWS[1:], ("d", "dns", 53)]


def test_a_lookup_can_be_loaded_again_after_its_first_load_is_undone(hosts):
    roll_back()
    with pytest.raises(rowmill.RowmillError, match="there is no lookup t"):
        get("a")
    load("x\n1\n", key="x")
    assert table() == [("1",)]


def test_every_type_comes_back_as_it_went_in():
    lines = "k,s,a,b,f,t,ip\n7,007,-2147483648,9223372036854775807,1.5,TRUE,10.0.0.1\n8,,,,,,\n"
    load(lines, key="k", types="int,str,int4,int8,float,bool,ip4")
    row = (7, "007", -(2**31), 2**63 - 1, 1.5, True, "10.0.0.1")
    assert json.dumps([*get("7").values()]) == json.dumps(row) == json.dumps(table()[0])
    assert table()[1][2:] == (None,) * 5
    assert get("seven") is None and get("9" * 30) is None


@pytest.mark.parametrize(
    ("kind", "value"),
    [("int", "1.5"), ("int4", 2**31), ("int8", 2**63), ("float", "inf"), ("bool", "2"), ("ip4", "1.2.3.256")],
)
def test_a_value_must_fit_its_type(kind, value):
    with pytest.raises(rowmill.RowmillError, match="reject"):
        load(f"k,v\na,{value}\n", key="k", types=f"v={kind}")
    with pytest.raises(rowmill.RowmillError, match="there is no lookup t"):
        get("a")


def test_detection_reads_the_whole_file_and_keeps_leading_zeros():
    lines = "".join(f"{number},10000,1,true,10.0.0.1,5\n" for number in range(60_000))
    load(f"k,zip,f,b,ip,late\n{lines}-1,01234,2.5,false,10.0.0.2,x\n", key="k", detect_types=True)
    assert types() == {"k": "int", "zip": "str", "f": "float", "b": "bool", "ip": "ip4", "late": "str"}
    assert get(-1) == {"k": -1, "zip": "01234", "f": 2.5, "b": False, "ip": "10.0.0.2", "late": "x"}
    assert table() == table()  # the second time from the Parquet copy
    load("k,zip,f,b,ip,late\n-1,00001,3,true,10.0.0.3,6\n", action="inc", detect_types=True)
    assert table()[0] == (-1, "00001", 3.0, True, "10.0.0.3", "6")


def test_detection_keeps_doubtful_numbers_as_text_and_says_so():
    report = load('k,n,m\na,"1,200",1\nb,3,2\n', key="k", detect_types=True)
    assert table() == [("a", "1,200", 1), ("b", "3", 2)]
    assert "detected: k str, n str, m int" in report.findings


def test_a_schema_gives_the_key_and_the_types():
    fields = [{"name": "id"}, {"name": "name"}, {"name": "port", "type": "integer"}]
    load(HOSTS, schema=write("s.json", json.dumps({"fields": fields, "primaryKey": "id"})))
    assert table() == ROWS


def test_json_lines_workbooks_and_parquet_can_be_loaded():
    records = [dict(zip(("id", "name", "port"), row, strict=True)) for row in ROWS]
    write("in.jsonl", [json.dumps(record).encode() for record in records])
    pl.DataFrame(records).write_parquet("in.parquet")
    book = openpyxl.Workbook()
    for row in [("id", "name", "port"), *ROWS]:
        book.active.append(row)
    book.save("in.xlsx")
    for kind in ("jsonl", "xlsx", "parquet"):
        rowmill.load_lookup(kind, f"in.{kind}", key="id")
        assert [rowmill.get_lookup(kind, key) for key in "abc"] == records


def test_a_lookup_is_a_source_and_a_sink(hosts):
    rowmill.load("lookup:t", "lookup:ports?key=port")
    assert rowmill.get_lookup("ports", 25) == {"id": "c", "name": "mail", "port": 25}


def test_get_finds_the_narrowest_network():
    load("net,n\n10.0.0.0/8,a\n10.1.0.0/16,b\n10.1.2.3,c\n2001:db8::/32,d\n2001:db8:1::/48,e\n", key="net")
    keys = ["10.9.9.9", "10.1.9.9", "10.1.2.3", "2001:DB8:2::1", "2001:db8:1::1", "10.0.0.0/8"]
    assert [get(key)["n"] for key in keys] == list("abcdea")
    assert get("11.0.0.1") is None


def test_get_ignores_case_only_when_asked(hosts):
    assert (get("A"), get("A", ignore_case=True)["name"]) == (None, "web")


def test_rollbacks_go_back_load_by_load(hosts):
    load("id,name,port,do\na,,,delete\nb,pg,1,add\nd,dns,53,add\n", action_field="do")
    roll_back()
    assert table() == ROWS
    load("id,port\na,1\nb,2\n")
    load("id,port\nc,3\n", action="inc")
    roll_back()
    assert table() == [("a", 1), ("b", 2)]
    roll_back()
    assert table() == ROWS
    with pytest.raises(rowmill.RowmillError, match="undo version 1"):
        roll_back()
    load("id,name,port\nd,dns,53\n", action="inc")
    assert table() == [*ROWS, ("d", "dns", 53)]
    roll_back()
    assert table() == ROWS


def test_only_the_latest_loads_can_be_rolled_back(hosts):
    for port in range(UNDO_DEPTH + 2):
        load(f"id,name,port\na,web,{port}\n", action="inc")
    for _ in range(UNDO_DEPTH):
        roll_back()
    with pytest.raises(rowmill.RowmillError, match="undo version 3"):
        roll_back()
    assert get("a")["port"] == 1


def test_the_commands_from_load_to_drop():
    assert command("load", "t", write("a.csv", HOSTS), "--key", "id", "--detect-types").returncode == 0
    assert command("load", "t", write("b.csv", "id,name,port\nd,dns,53\n"), "--action", "INC").returncode == 0
    assert json.loads(command("get", "t", "d").stdout) == {"id": "d", "name": "dns", "port": 53}
    listed = command("list").stdout.decode()
    assert listed.startswith("t  4 rows  version 2") and listed.endswith("id str (key), name str, port int\n")
    assert "has 3 rows, as at version 1" in command("rollback", "t").stderr
    absent = command("get", "t", "d")
    assert (absent.returncode, absent.stdout) == (1, b"")
    newer, older = command("history", "t").stdout.decode().splitlines()
    assert newer.endswith("INC   1 added, 0 changed, 0 deleted; 4 rows  from b.csv  (rolled back)")
    assert older.endswith("FULL  3 added, 0 changed, 0 deleted; 3 rows  from a.csv")
    assert command("export", "t", "out.csv").returncode == 0 and Path("out.csv").read_text() == HOSTS
    assert command("drop", "t").returncode == 0 and command("list").stdout == b""
    load("x\n1\n", key="x")
    assert table() == [("1",)]


def test_a_failed_load_names_the_row(hosts):
    result = command("load", "t", write("in.csv", HOSTS + "d,dns,many\n"))
    assert result.returncode == 1 and "line 5" in result.stderr and "port" in result.stderr


def test_a_dry_run_shows_the_changes_and_makes_none(hosts):
    result = command("load", "t", write("in.csv", "id,name,port\na,web,81\nb,db,5432\nd,x,1\n"), "--dry-run")
    assert (result.returncode, result.stdout) == (0, b"1 added: d\n1 changed: a\n1 deleted: c\n")
    assert table() == ROWS


def test_a_dry_run_makes_no_lookup():
    load(HOSTS, key="id", dry_run=True)
    assert not os.path.exists(os.environ["ROWMILL_HOME"])


STOPS_BEFORE_THE_COMMIT = """
import sys, rowmill
from rowmill.lookups.store import Store
commit = Store.commit
Store.commit = lambda store: (print("ready", flush=True), sys.stdin.read(), commit(store))
rowmill.load_lookup("t", sys.argv[1], action=sys.argv[2])
"""


def held_load(content, action):
    arguments = [sys.executable, "-c", STOPS_BEFORE_THE_COMMIT, write("held.csv", content), action]
    process = subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert process.stdout.readline() == b"ready\n"
    return process


@pytest.mark.parametrize("action", ["full", "inc"])
def test_a_killed_load_leaves_the_old_table(hosts, action):
    # More than SQLite's cache holds, so that some of it is on disk.
    more = "".join(f"k{number},{'x' * 2000},1\n" for number in range(40_000))
    with held_load(HOSTS.replace("web", "new") + more, action) as process:
        assert table() == ROWS
        process.kill()
    assert process.returncode == -signal.SIGKILL and table() == ROWS
    load("id,name,port\nd,dns,53\n", action="inc")
    assert table() == [*ROWS, ("d", "dns", 53)]


def test_a_second_load_waits_for_the_first(hosts):
    with held_load("id,name,port\nd,dns,53\n", "inc"):
        with pytest.raises(rowmill.RowmillError, match="another load is under way"):
            load("id,name,port\nz,lost,1\n", action="inc", timeout=0.2)
        second = start("lookup", "load", "t", write("e.csv", "id,name,port\ne,ntp,123\n"), "--action", "inc")
    second.communicate()
    assert second.returncode == 0 and table() == [*ROWS, ("d", "dns", 53), ("e", "ntp", 123)]


def test_first_loads_at_once_leave_one_whole_table():
    for mark in "xyz":
        write(f"{mark}.csv", "k,v\n" + "".join(f"{number},{mark}\n" for number in range(20_000)))
    loads = [start("lookup", "load", "t", f"{mark}.csv", "--key", "k") for mark in "xyz"]
    said = b"".join(each.communicate()[1] for each in loads)
    assert [each.returncode for each in loads] == [0] * 3
    assert all(b"version %d:" % version in said for version in (1, 2, 3))
    rows = table()
    assert len(rows) == 20_000 and len({mark for _, mark in rows}) == 1


def test_a_key_is_never_detected_as_a_float():
    load("version,state\n3.9,old\n3.10,new\n", key="version", detect_types=True)
    assert (get("3.10"), get("3.1")) == ({"version": "3.10", "state": "new"}, None)


def test_a_file_that_lacks_a_column_cannot_hide_beside_a_whole_one(hosts):
    inputs = [write("whole.csv", "id,name,port\nd,dns,53\n"), write("part.csv", "id,name\na,www\n")]
    with pytest.raises(rowmill.RowmillError, match="have only id, name"):
        rowmill.load_lookup("t", inputs, action="inc")
    assert table() == ROWS


def test_get_and_enrich_agree_on_a_respelt_address():
    load("ip,site\n10.0.0.1,lab\n", key="ip")
    spellings = ["::ffff:10.0.0.1", " 10.0.0.1", " other", "10.0.0.2"]
    rowmill.load([{"ip": each} for each in spellings], "out.jsonl", steps=[rowmill.enrich("t", on="ip")])
    sites = [row["site"] for row in read_jsonl("out.jsonl")]
    assert sites == [(get(each) or {}).get("site") for each in spellings] == ["lab", "lab", None, None]


def test_a_quiet_load_without_problems_prints_nothing():
    result = command("load", "t", write("in.csv", HOSTS), "--key", "id", "--detect-types", "--quiet")
    assert (result.returncode, result.stderr, table()) == (0, "", ROWS)


def test_a_file_in_place_of_the_name_is_told_the_order():
    assert "Give the name first" in command("load", write("in.csv", HOSTS), "t").stderr


def test_a_damaged_lookup_is_named_by_its_file(hosts):
    path = Path(os.environ["ROWMILL_HOME"], "lookups", "junk.sqlite")
    path.write_text("junk" * 100)
    result = command("list")
    assert result.returncode == 1 and f"restore or delete {path}" in result.stderr
    assert result.stdout.startswith(b"t  3 rows")


def test_a_damaged_lookup_does_not_hide_the_others(hosts):
    Path(os.environ["ROWMILL_HOME"], "lookups", "junk.sqlite").write_text("junk" * 100)
    rowmill.load_lookup("garbled", "in.csv", key="id")
    with closing(sqlite3.connect(Path(os.environ["ROWMILL_HOME"], "lookups", "garbled.sqlite"))) as database:
        database.executescript("UPDATE loads SET facts = '{'")
    errors = []
    assert list(lookups(errors.append)) == ["t"]
    assert ["restore or delete" in str(error) for error in errors] == [True, True]
    with pytest.raises(rowmill.RowmillError, match="there is no lookup tt"):
        rowmill.get_lookup("tt", "a")


@pytest.mark.parametrize("is_a_file", [True, False])
def test_an_inc_record_that_lacks_a_field_is_rejected_and_null_empties_one(hosts, is_a_file):
    records = [
        {"do": "add", "id": "a", "name": "www"},
        {"do": "add", "id": "b", "name": None, "port": 1},
        {"do": "delete", "id": "c"},
    ]
    given = write("in.jsonl", "\n".join(map(json.dumps, records))) if is_a_file else records
    with pytest.raises(rowmill.RowmillError, match="--max-rejects"):
        rowmill.load_lookup("t", given, action_field="do")
    assert table() == ROWS
    report = rowmill.load_lookup("t", given, action_field="do", max_rejects=1)
    assert [(each["line"], each["field"]) for each in read_jsonl(report.reject_file)] == [(1, "port")]
    assert table() == [("a", "web", 80), ("b", None, 1)]
