from pathlib import Path

import polars as pl
import pytest

import rowmill
from rowmill.support.keys import generate_key, looks_encrypted
from tests.support import running
from tests.support.running import read_jsonl, write
from tests.support.tables import loaded, refusal

HOSTS = "host,owner,port\nweb,ann,80\nDB,bob,5432\n"
EVENTS = {
    "in.csv": "host\nweb\ndb\nDB\n",
    "in.jsonl": '{"host": "web"}\n{"host": "db"}\n{"host": "DB"}\n',
}


@pytest.fixture(autouse=True)
def hosts():
    rowmill.load_lookup("hosts", write("hosts.csv", HOSTS), key="host", detect_types=True)


@pytest.fixture(params=EVENTS)
def enriched(request):
    def run(lookup="hosts", **options):
        step = rowmill.enrich(lookup, on="host", **options)
        return loaded(EVENTS[request.param], request.param, steps=[step])

    return run


def column(result, name):
    return [record[name] for record in result.records]


def test_all_columns_are_added_and_a_miss_is_kept(enriched):
    result = enriched()
    assert result.records == [
        {"host": "web", "owner": "ann", "port": 80},
        {"host": "db", "owner": None, "port": None},
        {"host": "DB", "owner": "bob", "port": 5432},
    ]
    assert "not found in hosts: 1 of 3 records" in result.notes


def test_chosen_columns_take_a_prefix(enriched):
    assert enriched(columns=["port"], prefix="h_").records[0] == {"host": "web", "h_port": 80}


def test_a_miss_can_be_rejected(enriched):
    result = enriched(on_miss="reject")
    assert column(result, "host") == ["web", "DB"]
    assert [reason for _, reason in result.faults] == ["not in the lookup"]


def test_a_miss_can_take_defaults(enriched):
    result = enriched(default={"owner": "nobody", "port": 0})
    assert result.records[1] == {"host": "db", "owner": "nobody", "port": 0}


def test_case_can_be_ignored(enriched):
    assert column(enriched(ignore_case=True), "owner") == ["ann", "bob", "bob"]


def test_a_file_serves_as_a_lookup(enriched):
    name = write("other.csv", HOSTS.replace("host", "name"))
    assert column(enriched(name, key="name", types="port=int"), "port") == [80, None, 5432]
    assert column(enriched("hosts.csv"), "port") == ["80", None, "5432"]


def test_an_empty_lookup_misses_everything(enriched):
    assert column(enriched(write("none.csv", "host,owner\n")), "owner") == [None] * 3


def test_the_narrowest_network_wins():
    networks = "0.0.0.0/0,any\n10.0.0.0/8,a\n10.1.0.0/16,b\n10.1.2.3,c\n2001:db8::/32,d\n2001:db8:1::/48,e\n"
    rowmill.load_lookup("nets", write("nets.csv", f"net,zone\n{networks}"), key="net")
    zones = {
        "10.9.9.9": "a",
        "10.1.9.9": "b",
        "10.1.2.3": "c",
        "::ffff:10.1.2.3": "c",
        "::ffff:10.1.0.1": "b",
        "11.0.0.1": "any",
        "2001:DB8:2::1": "d",
        "2001:db8:1::1": "e",
        "::1": None,
        "nonsense": None,
    }
    result = loaded("ip\n" + "\n".join(zones), steps=[rowmill.enrich("nets", on="ip")])
    assert column(result, "zone") == list(zones.values())
    assert {ip: (rowmill.get_lookup("nets", ip) or {}).get("zone") for ip in zones} == zones


def test_a_number_is_found_as_a_number_or_as_text():
    rowmill.load_lookup("ports", "hosts.csv", key="port", detect_types=True)
    lines = '{"p": 80}\n{"p": "5432"}\n{"p": "x"}\n{"p": null}\n{}\n{"p": [80]}\n'
    result = loaded(lines, "in.jsonl", steps=[rowmill.enrich("ports", on="p")])
    assert column(result, "owner") == ["ann", "bob", None, None, None, None]


def test_records_without_any_key_miss_in_a_lookup_of_networks():
    step = rowmill.enrich(write("nets.csv", "ip,zone\n10.0.0.0/8,a\n"), on="ip")
    assert column(loaded('{"ip": null}\n', "in.jsonl", steps=[step]), "zone") == [None]


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (HOSTS, {"columns": ["ownr"]}, "did you mean owner"),
        (HOSTS, {"default": {"port": "x"}, "detect_types": True}, "the default"),
        (HOSTS + "web,eve,1\n", {}, "different values"),
        (HOSTS + "WEB,eve,1\n", {"ignore_case": True}, "WEB and web are one"),
        (HOSTS + "x,eve,many\n", {"types": "port=int"}, "t.csv, line 4"),
        ("host,kind\nweb,x\n", {}, "already have a field kind"),
    ],
)
def test_what_cannot_be_joined_is_refused(table, options, message):
    step = rowmill.enrich(write("t.csv", table), on="host", **options)
    assert message in refusal("host,kind\nweb,get\n", steps=[step])


def test_an_unknown_lookup_is_named():
    assert "did you mean hosts" in refusal(EVENTS["in.csv"], steps=[rowmill.enrich("host", on="host")])


def test_one_run_sees_one_version():
    def reload(row):
        if not Path("new.csv").exists():
            rowmill.load_lookup("hosts", write("new.csv", HOSTS.replace("ann", "eve")))
        return row

    inputs = [write(name, "host\nweb\n") for name in ("a.csv", "b.csv")]
    result = loaded(inputs, steps=[rowmill.apply(reload), rowmill.enrich("hosts", on="host")])
    assert column(result, "owner") == ["ann", "ann"]
    assert rowmill.get_lookup("hosts", "web")["owner"] == "eve"


def test_a_pipeline_file_enriches_from_a_lookup_and_a_file():
    Path("job").mkdir()
    write("job/in.csv", EVENTS["in.csv"])
    write("job/teams.csv", "name,team\nann,red\n")
    write(
        "job/p.yaml",
        """\
source: in.csv
steps:
  - enrich: {lookup: hosts, on: host, columns: [owner], ignore-case: true}
  - enrich:
      file: teams.csv
      key: name
      on: owner
      on-miss: default
      default: {team: none}
sinks: [out.jsonl]
""",
    )
    result = running.rowmill("run", "job/p.yaml")
    assert result.returncode == 0, result.stderr
    assert [tuple(row.values()) for row in read_jsonl("job/out.jsonl")] == [
        ("web", "ann", "red"),
        ("db", "bob", "none"),
        ("DB", "bob", "none"),
    ]


def test_columns_added_after_a_check_reach_a_table_with_their_types():
    steps = [rowmill.validate({"fields": [{"name": "host"}]}), rowmill.enrich("hosts", on="host")]
    for name, content in EVENTS.items():
        rowmill.load(write(name, content), "out.parquet", steps=steps, overwrite=True)
        rows = [("web", "ann", 80), ("db", None, None), ("DB", "bob", 5432)]
        assert pl.read_parquet("out.parquet").rows() == rows


def test_a_key_may_be_inside_an_object():
    content = '{"a": {"b": {"host": "web"}}}\n{"a": 1}\n{"a.b.host": "DB"}\n{"a": {"b.host": "DB"}}\n'
    result = loaded(content, "in.jsonl", steps=[rowmill.enrich("hosts", on="a.b.host")])
    assert column(result, "port") == [80, None, 5432, 5432]
    assert "no record has a field a.c" in refusal(
        content, "in.jsonl", steps=[rowmill.enrich("hosts", on="a.c")]
    )


@pytest.mark.parametrize("content", ["", "not a log\n"])
def test_a_key_inside_the_body_is_not_missed_where_there_are_no_logs(content):
    shop = Path(__file__).parents[2] / "examples/story/shop.yaml"
    steps = [rowmill.log_step(shop), rowmill.enrich("hosts", on="body.customer_no")]
    report = rowmill.check(write("app.log", content), steps=steps, max_rejects=1)
    assert (report.exit_code, report.rejected) == (0, content.count("\n"))


def test_what_was_passed_over_in_the_joined_file_is_in_the_summary():
    step = rowmill.enrich(write("titled.csv", f"Hosts of May\n\n{HOSTS}"), on="host")
    assert "Hosts of May" in str(rowmill.load([{"host": "web"}], "out.jsonl", steps=[step]).notes)


def test_a_joined_copy_of_an_encrypted_field_is_encrypted_too():
    generate_key("k.key")
    join = rowmill.enrich("hosts", on="name", columns=["host", "owner", "port"], prefix="h_")
    rowmill.load(
        [{"name": "web"}], "out.jsonl", steps=[join, rowmill.encrypt(["name", "owner"], key_file="k.key")]
    )
    (record,) = read_jsonl("out.jsonl")
    assert [name for name, value in record.items() if not looks_encrypted(str(value))] == ["h_port"]
