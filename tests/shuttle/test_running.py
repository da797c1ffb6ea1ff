import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl
import pytest

import rowmill as library
from rowmill.support.keys import generate_key
from tests.support.logs import HEADER, client, converted, envelope, log, schema, server
from tests.support.running import read_json, read_jsonl, rowmill, write

SECRET = "s3cret-value"
MARKED = ("device_id", "width", "word", "tags", "stock", "price")
PRIVATE = ({"word": SECRET, "price": 2.5, "tags": [SECRET, "", None], "stock": {"a": 7}}, SECRET)


def saved(log_schema):
    return write("shop.yaml", json.dumps(log_schema))


def everything_written():
    kept = [path for path in Path().rglob("*") if path.is_file() and path.name != "in.log"]
    return b"".join(path.read_bytes() for path in kept)


def without(text, name):
    changed = json.loads(text)
    del changed[name]
    return json.dumps(changed).encode()


def through_a_queue(broker, queue, logs, log_schema=None, **settings):
    url = f"{broker.url}?queue-name={queue}"
    library.convert_logs(log_schema or schema(), write("in.log", logs), url, **settings)
    return broker.bodies(queue)


@pytest.mark.parametrize("name", ["device_id", "width"])
def test_a_clients_empty_header_is_empty_text_on_a_queue_and_an_empty_cell_when_stored(broker, queue, name):
    given = [without(client(), name), client(**{name: None}), client(**{name: ""})]
    messages = through_a_queue(broker, queue, given)
    assert [json.loads(message) for message in messages] == [json.loads(client())] * 3
    assert converted(given)[0] == converted(messages)[0] == [server()] * 3


def test_a_servers_empty_header_is_an_empty_cell_on_a_queue_and_when_stored(broker, queue):
    line = server(device_id="")
    assert through_a_queue(broker, queue, [line]) == converted([line])[0] == [line]


@pytest.mark.parametrize("form", [client, envelope, server])
@pytest.mark.parametrize(("body", "kept"), [({}, {}), ({"word": None}, {}), ({"word": ""}, {"word": ""})])
def test_a_body_leaves_out_null_and_keeps_empty_text_on_a_queue_and_when_stored(
    broker, queue, form, body, kept
):
    (message,) = through_a_queue(broker, queue, [form(body)])
    read = bytes if form is server else json.loads
    assert read(message) == read(form(kept))
    assert converted([form(body)])[0] == [server(kept)]


def test_sqs_gets_each_log_in_its_own_form(moto, queue):
    url = moto.create(queue)
    library.convert_logs(schema(), write("in.log", [server(), client()]), url)
    assert sorted(body.count(b"\t") for body in moto.bodies(url)) == [0, len(HEADER)]


@pytest.mark.parametrize(
    ("escaping", "cell", "body"),
    [
        ("reversible", rb"a\tb\\n\u000b\u2028", '{"word":"a\\tb\\\\n\\u000b\u2028","tags":["\\t"]}'),
        ("sentinel", "a\\tb\\n0x0b\u2028".encode(), '{"word":"a\\\\tb\\\\n0x0b\u2028","tags":["\\t"]}'),
    ],
)
def test_escaping_follows_the_schema_and_converting_again_changes_nothing(escaping, cell, body):
    text = "a\tb\\n\v\u2028"
    lines, *_ = converted([client({"word": text, "tags": ["\t"]}, device_id=text)], schema(escaping=escaping))
    assert lines[0].split(b"\t")[4::3] == [cell, body.encode()]
    assert converted(lines, schema(escaping=escaping))[0] == lines


@pytest.mark.parametrize("output", ["out.jsonl", "out.parquet", "out.csv", "out.tsv.gz", "out.xlsx"])
def test_every_stored_form_reads_back_as_the_same_logs(output):
    given = [
        server({"word": "", "price": 1.5, "stock": {"a": 1}, "new": [True]}, width=3, ratio=0.5),
        server(),
    ]
    library.convert_logs(schema(), write("in.log", given), output)
    library.convert_logs(schema(), output, "back.tsv")
    assert Path("back.tsv").read_bytes().splitlines() == given


def test_tables_have_typed_headers_and_the_body_as_json():
    write("in.log", [client({"count": 1}, width=3), client()])
    library.convert_logs(schema(), "in.log", ["out.parquet", "sqlite:///out.db?table=logs"])
    frame = pl.read_parquet("out.parquet")
    assert frame.dtypes == [pl.String] * 5 + [pl.Int64, pl.Float64, pl.String]
    rows = [(3, '{"count":1}'), (None, "{}")]
    assert frame.select("width", "body").rows() == rows
    assert sqlite3.connect("out.db").execute("select width, body from logs").fetchall() == rows


@pytest.mark.parametrize(
    ("flags", "ending"),
    [([], "tsv"), (["--report", "page.html"], "tsv"), (["--output-format", "parquet"], "parquet")],
)
def test_a_folder_is_split_by_hour_and_then_by_the_extra_partition(flags, ending):
    hours = ["2026120114", "2026120115", "2026120114"]
    logs = [client(log_time=f"{hour}3000123", device_id="../a\\") for hour in hours]
    write("in.log", [*logs, client()])
    result = rowmill("shuttle", "convert", saved(schema(partition="device_id")), "in.log", "table/", *flags)
    assert result.returncode == 3 and "device_id: empty" in result.stderr
    made = sorted(Path("table").rglob("*.*" + ending[1:]))
    assert list(map(str, made)) == [
        f"table/part_hour={hour}/part_device_id=%2E.%2Fa%5C/part-0.{ending}" for hour in hours[:2]
    ]
    assert library.verify_logs(schema(), str(made[0])).delivered == 2


def test_workers_give_the_same_lines_and_true_line_numbers():
    logs = [client(width=number if number % 5000 else "bad") for number in range(1, 15001)]
    lines, rejects, _ = converted(logs, workers=2)
    assert [reject["line"] for reject in rejects] == [5000, 10000, 15000]
    assert lines == [server(width=number) for number in range(1, 15001) if number % 5000]


def test_verify_delivers_nothing_and_its_rejects_can_be_mended_and_converted():
    write("in.log", [server(), server(log_time="", width=5), client(width="x")])
    result = rowmill("shuttle", "verify", saved(schema()), "in.log", "--report", "report.json")
    assert (result.returncode, result.stdout, read_json("report.json")["delivered"]) == (3, b"", 1)
    rowmill("rejects", "export", "in.rejects.jsonl", "mend.tsv")
    mended = (b"20261201143000123" + Path("mend.tsv").read_bytes()).replace(b'"x"', b"6")
    result = rowmill("shuttle", "convert", "shop.yaml", "-", "-", input=mended)
    assert result.stdout.splitlines() == [server(width=5), server(width=6)]


def test_convert_refuses_marked_fields_without_a_key():
    result = rowmill("shuttle", "convert", saved(schema(["word"])), write("in.log", [client()]), "out.tsv")
    assert result.returncode == 2 and "--key-file" in result.stderr and not Path("out.tsv").exists()


@pytest.mark.parametrize("escaping", ["reversible", "sentinel"])
def test_the_schema_decides_what_is_encrypted_and_every_form_gets_the_same_tokens(escaping):
    generate_key("key")
    marked = schema(MARKED, escaping=escaping)
    body, header = PRIVATE[0] | {"device_id": SECRET}, {"device_id": SECRET + "\t", "width": 7}
    lying = client(body, {"_$encryptionFields": ["page_id"]}, **header)
    clear = converted([lying], schema(escaping=escaping))[0]
    lines, *_ = converted([lying, envelope(body, **header), *clear], marked, key_file="key")
    assert lines == lines[:1] * 3 and SECRET.encode() not in lines[0] and b"\t/any\t" in lines[0]
    cells = lines[0].decode().split("\t")
    stored = json.loads(cells[-1])
    assert stored["tags"] == [stored["word"], "", None] and stored["stock"] == {"a": cells[5]}
    assert converted(lines, marked, key_file="key")[0] == lines
    library.decrypt_logs(marked, "out.tsv", "clear.tsv", key_file="key")
    assert Path("clear.tsv").read_bytes().splitlines() == clear * 3


def test_converting_again_moves_stored_logs_to_the_newest_key():
    generate_key("key")
    old, *_ = converted([client(device_id="d")], schema(MARKED), key_file="key")
    generate_key("key", rotate=True)
    (moved, fresh), *_ = converted([*old, client(device_id="d")], schema(MARKED), key_file="key")
    assert moved == fresh != old[0]
    generate_key("other")
    assert "not in the key file" in converted(old, schema(MARKED), key_file="other")[1][0]["reason"]
    report = library.verify_logs(schema(MARKED), write("stored.tsv", old))
    assert report.delivered == 1 and "device_id" in report.notes[0]


@pytest.mark.parametrize("report", ["report.html", "report.json"])
@pytest.mark.parametrize(
    "command",
    [["verify"], ["convert", "out.tsv"], ["convert", "out.jsonl"], ["convert", "table/"]],
    ids=" ".join,
)
def test_a_marked_value_is_nowhere_in_clear(command, report):
    generate_key("key")
    good = client(PRIVATE[0], device_id=SECRET)
    bad = [client(width=SECRET), good[:-3], server(device_id=f"a\t{SECRET}"), client(page_id=SECRET)]
    write("in.log", [good, *bad, client(**{SECRET: 1}), SECRET.encode() + b"\xff"])
    keyed = ["--key-file", "key"] * (command[0] == "convert")
    result = rowmill(
        "shuttle", command[0], saved(schema(MARKED)), "in.log", *command[1:], "--report", report, *keyed
    )
    assert result.returncode == 3
    assert SECRET.encode() not in everything_written() + result.stdout + result.stderr.encode()
    rejects = read_jsonl(next(Path().glob("*.rejects.jsonl")))
    assert ["raw_encrypted" in reject for reject in rejects] == [bool(keyed)] * 6


def test_a_pipeline_file_can_enrich_logs_before_they_are_encrypted(broker, queue):
    generate_key("key")
    saved(schema(["device_id"]))
    write("owners.csv", f"device_id,segment\n{SECRET},gold\n")
    write("in.log", [client({"count": 1}, device_id=SECRET)])
    pipeline = {
        "source": "in.log",
        "steps": [{"logs": "shop.yaml"}, {"enrich": {"file": "owners.csv", "on": "device_id"}}],
        "sinks": [f"{broker.url}?queue-name={queue}", "out.parquet", {"path": "out.tsv", "format": "logs"}],
    }
    assert rowmill("run", write("p.yaml", json.dumps(pipeline))).returncode == 2
    pipeline["steps"].append({"encrypt": {"key-file": "key"}})
    assert rowmill("run", write("p.yaml", json.dumps(pipeline))).returncode == 0
    (row,) = pl.read_parquet("out.parquet").to_dicts()
    body = {"count": 1, "segment": "gold"}
    assert row["segment"] == "gold" and row["device_id"] != SECRET
    assert Path("out.tsv").read_bytes() == server(body, device_id=row["device_id"]) + b"\n"
    assert json.loads(broker.bodies(queue)[0]).items() >= log(body, device_id=row["device_id"]).items()


@pytest.mark.parametrize("name", ["in.tsv", "in.json", "app.log.2026-12-01"])
def test_the_step_has_a_file_of_any_name_read_as_logs(name):
    assert library.check(write(name, [server()] * 3), steps=[library.log_step(schema())]).delivered == 3


@pytest.mark.parametrize(
    ("part", "marked", "clear"),
    [
        ("body", "device_id", "DeviceId"),
        ("header", "device_id", "device-id"),
        ("header", "device_id", "Body"),
        ("body", "user.id", "user"),
    ],
)
def test_an_unmarked_field_stays_clear_however_like_a_marked_one_it_is_named(part, marked, clear):
    generate_key("key")
    alike = schema(events=[], log_key=[])
    alike["header"][4] |= {"name": marked, "encrypt": True}
    alike[part].append({"name": clear, "type": "string"})
    given = log({marked: SECRET}) | {marked: SECRET}
    (given if part == "header" else given["_$body"])[clear] = "plain"
    ((stored,), rejects, _) = converted([json.dumps(given).encode()], alike, "out.jsonl", key_file="key")
    assert (rejects, (stored | stored["body"])[clear]) == ([], "plain")
    assert stored[marked] == stored["body"][marked] != SECRET


def test_a_token_under_a_key_that_will_not_be_encrypted_is_not_opened():
    generate_key("key")
    alike = schema(["device_id"])
    alike["body"].append({"name": "DeviceId", "type": "string"})
    (stored,), *_ = converted([client(device_id=SECRET)], alike, "out.jsonl", key_file="key")
    body = dict.fromkeys(["DeviceId", "DEVICE_ID"], stored["device_id"])
    assert converted([client(body)], alike, key_file="key")[0] == [server(body)]


@pytest.mark.parametrize("form", [client, envelope, server])
@pytest.mark.parametrize("key", ["unknown", "extra"])
def test_a_marked_name_is_encrypted_at_any_depth_of_an_unknown_key_or_a_json_field(form, key):
    def nested(secret):
        return {key: {"a": [1.5, "x", {"Device-Id": [secret]}], "b": '{ "c": 1 }', "word": secret}}

    token = generate_key("key").encrypt(SECRET)
    lines, rejects, _ = converted([form(nested(SECRET))], schema(MARKED), key_file="key")
    assert (lines, rejects) == ([server(nested(token))], [])
    assert converted(lines, schema(MARKED), key_file="key")[0] == lines
    assert library.verify_logs(schema(MARKED), "out.tsv").delivered == 1
    library.decrypt_logs(schema(MARKED), "out.tsv", "clear.tsv", key_file="key")
    assert Path("clear.tsv").read_bytes() == server(nested(SECRET)) + b"\n"


def test_naming_a_marked_field_to_encrypt_takes_it_at_any_depth_too():
    token = generate_key("key").encrypt(SECRET)
    steps = [library.log_step(schema(["word"])), library.encrypt("body.word", key_file="key")]
    library.load(write("in.log", [client({"word": "", "new": {"word": SECRET}})]), "out.jsonl", steps=steps)
    assert read_jsonl("out.jsonl")[0]["body"] == {"word": "", "new": {"word": token}}


@pytest.mark.parametrize("form", [client, envelope, server])
def test_a_marked_name_is_encrypted_in_a_map_a_declared_child_and_json_in_a_string(form):
    def body(text, number):
        inside = json.dumps({"word": text})
        return {"tags": [inside], "stock": {"a": 1, "word": number}, "extra": {"all": [{"word": number}]}}

    def page(text):
        return json.dumps({"twice": json.dumps({"word": text})})

    token, declared = generate_key("key").encrypt, schema(["word"])
    extra = next(field for field in declared["body"] if field["name"] == "extra")
    extra["children"] = [{"name": "extra.all[*].word", "type": "long", "rule": ">0"}]
    clear = form(body(SECRET, 4), device_id=page(SECRET))
    if form is server:
        clear = clear.replace(page(SECRET).encode(), page(SECRET).replace("\\", "\\\\").encode())
    ((stored,), rejects, _) = converted([clear], declared, "out.jsonl", key_file="key")
    assert (stored["body"], rejects) == (body(token(SECRET), token("4")), [])
    assert stored["device_id"] == page(token(SECRET))
    assert library.verify_logs(declared, "out.jsonl").delivered == 1
    library.convert_logs(declared, "out.jsonl", "again.tsv", key_file="key")
    library.decrypt_logs(declared, "again.tsv", "clear.jsonl", key_file="key")
    (back,) = read_jsonl("clear.jsonl")
    assert (back["body"], back["device_id"]) == (body(SECRET, 4), page(SECRET))


@pytest.mark.parametrize("name", ["word", "device_id"])
@pytest.mark.parametrize(
    "wrap", [lambda said, log: log | {"sentinel_meta": said}, lambda said, log: said | {"properties": log}]
)
def test_a_known_field_that_a_newer_revision_marks_is_not_delivered_in_clear(name, wrap):
    said = {"_$schemaId": "Shop", "_$encryptionFields": [name]}
    logs = [log({"word": SECRET}, device_id=SECRET, log_version=f"26.12.01:0.1.0:{n}") for n in (2, 3)]
    lines, rejects, _ = converted([json.dumps(wrap(said, each)).encode() for each in logs])
    assert len(lines) == 1 and [(each["line"], each["field"]) for each in rejects] == [(2, name)]


def test_a_derived_copy_of_a_log_s_marked_field_is_encrypted():
    token = generate_key("key").encrypt
    steps = [library.log_step(schema(["device_id"])), library.derive(device="upper(device_id)")]
    steps += [library.select("page_id", "device"), library.encrypt(key_file="key")]
    library.load(write("in.log", [client(device_id=SECRET)]), "out.jsonl", steps=steps)
    assert read_jsonl("out.jsonl") == [{"page_id": "/any", "device": token(SECRET.upper())}]


@pytest.mark.parametrize("rule", ["regex((a|aa)+)", "not(regex((a|aa)+[0-9]))"])
def test_a_regex_that_backtracks_without_end_rejects_its_logs(rule):
    slow = schema()
    slow["body"][0]["rule"] = rule
    logs = [client({"word": "a" * 80 + "!"})] * 200 + [client({"word": "aa"})]
    with ThreadPoolExecutor() as threads:
        lines, rejects, _ = threads.submit(converted, logs, slow).result()
    assert len(lines) == 1 and len(rejects) == 200
    assert {(each["field"], each["reason"]) for each in rejects} == {
        ("word", "takes too long to match the rule's regex")
    }


def test_a_folder_given_as_input_is_answered_with_a_glob_that_reads_it():
    generate_key("key")
    library.convert_logs(schema(MARKED), write("in.log", [client()]), "table/", key_file="key")
    command = ["shuttle", "verify", saved(schema(MARKED))]
    glob = rowmill(*command, "table/").stderr.split()[-1]
    assert (glob, rowmill(*command, glob).returncode) == ("table/*/*.tsv", 0)


@pytest.mark.parametrize("output", ["out.tsv", "out.jsonl"])
@pytest.mark.parametrize("encrypt", [(), MARKED], ids=["clear", "marked"])
def test_a_log_too_deep_for_python_is_one_reject(output, encrypt):
    generate_key("key")
    deep = [
        client({name: 0}).replace(b'": 0}', b'": %b}' % (b'{"a":' * depth + b"1" + b"}" * depth))
        for name in ("extra", "new", "device_id")
        for depth in (300, 480, 900, 20_000)  # how deep Python can go depends on its version
    ]
    lines, rejects, _ = converted(
        [client(), *deep], schema(encrypt), output, key_file="key", max_depth=50_000
    )
    assert len(lines) + len(rejects) == 13 and rejects


@pytest.mark.parametrize("name", ["in.log", "in.tsv", "in.jsonl"])
def test_a_dry_run_reads_logs_as_the_run_would_and_shows_them_once_encrypted(name):
    generate_key("key")
    write(name, [server(device_id=SECRET), client(device_id=SECRET), client(width=SECRET)])
    steps = [{"logs": saved(schema(MARKED))}, {"encrypt": {"key-file": "key"}}]
    write("p.yaml", json.dumps({"source": name, "steps": steps, "sinks": ["out.jsonl"]}))
    result = rowmill("run", "p.yaml", "--dry-run")
    shown = result.stdout.decode() + result.stderr
    assert shown.count('"device_id":"rm1.') == 2 and "width: not of type long" in shown
    assert SECRET not in shown


def test_a_dry_run_shows_the_sources_lines_as_they_came():
    write("in.log", [server(), b"[%b,%b]" % (envelope(), envelope())])
    steps = [{"logs": saved(schema())}]
    write("p.yaml", json.dumps({"source": "in.log", "steps": steps, "sinks": ["out.jsonl"]}))
    shown = rowmill("run", "p.yaml", "--dry-run").stdout
    assert server().replace(b"\t", rb"\t") in shown and b"logs (3 records)" in shown


@pytest.mark.parametrize("sink", ["out.tsv", {"path": "table/", "format": "tsv"}])
def test_a_pipeline_file_writes_the_same_tsv_as_convert(sink):
    write("in.log", [client({"word": "tea"})])
    pipeline = {"source": "in.log", "steps": [{"logs": saved(schema())}], "sink": sink}
    assert rowmill("run", write("p.yaml", json.dumps(pipeline))).returncode == 0
    assert [path.read_bytes() for path in Path().rglob("*.tsv")] == [server({"word": "tea"}) + b"\n"]


def test_an_upload_that_repeats_its_data_key_loses_no_log():
    upload = b'{"data":[%b],"data":[%b]}' % (client({"word": "data"}), client({"word": "b"}))
    assert converted([upload])[:2] == ([server({"word": "data"}), server({"word": "b"})], [])


def test_convert_takes_the_flags_that_its_sinks_ask_for():
    def convert(name, *flags):
        given = write(name, [client()])
        return rowmill(
            "shuttle", "convert", saved(schema()), given, "sqlite:///logs.db?table=t&mode=append", *flags
        )

    assert convert("a.log").returncode == 0
    assert "--reload" in convert("b.log").stderr
    assert convert("b.log", "--reload").returncode == 0
