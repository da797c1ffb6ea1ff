"""A canary is put where each kind of failure would quote it, and looked for in all that the run leaves."""

import ast
import gzip
import json
import pickle
import sqlite3
import tempfile
import traceback
from base64 import b64encode
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest
import xlsxwriter

import rowmill
from rowmill.engine.redaction import Redactor
from rowmill.engine.reject_file import RejectFile
from rowmill.model.message import Message, Public
from rowmill.model.protocols import Step, StepSpec
from rowmill.model.protocols.step import KEEPS_STATE
from rowmill.model.reject import Fault, Layout, Reject
from rowmill.steps.secrets import Secrets
from rowmill.support.keys import generate_key
from rowmill.support.spool import Spool
from tests.descriptors.support import lay_out, simple
from tests.support import running
from tests.support.running import read_jsonl, write

CANARY = "c4nary"
SECRET = f"{CANARY}@example.com"
TRACES = [CANARY.encode(), *(b64encode(b"..."[:shift] + SECRET.encode())[4:-4] for shift in range(3))]
CSV = f"id,email\n1,{SECRET}\n2,{SECRET}\n"
JSONL = f'{{"id": 1, "email": "{SECRET}"}}\n' * 2


def checking(**field):
    return {"check": {"schema": {"fields": [{"name": "id", "type": "string"}, {"name": "email", **field}]}}}


def leaks(*said):
    places = {str(path): path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    places = {name: data for name, data in places.items() if not name.startswith("in.")}
    places |= {f"stream {number}": str(each).encode() for number, each in enumerate(said)}
    return [name for name, data in places.items() if any(trace in data for trace in TRACES)]


@pytest.fixture(autouse=True)
def ring():
    return generate_key("k")


CASES = {
    "type": ("in.csv", CSV, [checking(type="integer")], {}, "not an integer"),
    "unique": ("in.csv", CSV, [checking(type="string", constraints={"unique": True})], {}, "not unique"),
    "sql": ("in.jsonl", JSONL, [{"derive": {"n": "CAST(email AS INT)"}}], {}, "cannot work out"),
    "python": ("in.jsonl", JSONL, [{"apply": "int(row['email'])"}], {}, "ValueError"),
    "exit": ("in.jsonl", JSONL, [{"apply": "raise SystemExit(row['email'])"}], {}, "called exit()"),
    "set-up": (
        "in.csv",
        CSV,
        [{"apply": {"code": "pass", "setup": "int(open('in.csv').read())"}}],
        {},
        "ValueError",
    ),
    "cut json": ("in.jsonl", JSONL + JSONL[:35], [], {}, "not valid JSON"),
    "not utf-8": ("in.csv", CSV.encode() + b"\xff," + SECRET.encode(), [], {}, "UTF-8"),
    "too long": ("in.jsonl", JSONL + SECRET * 99, [], {"max-record-bytes": 200}, "longer than"),
    "ragged": ("in.csv", CSV + f"3,x,{SECRET}\n", [], {}, "has 3 fields"),
    "title": ("in.csv", f"Export for {SECRET}\n\n{CSV}", [], {}, "above the header: in.csv line 1"),
    "footer": ("in.csv", f"{CSV}by,{SECRET}\n", [], {"skip-footer": 1}, "footer: in.csv line 4"),
    "no header": ("in.csv", CSV[9:], [], {}, "looks like a record"),
    "record as header": ("in.csv", f"ana,{CANARY}\nbo,x\n", [], {}, "no field email"),
    "record as header, listed": (
        "in.csv",
        f"ana,{CANARY}\nbo,x\n",
        [{"select": ["email"]}],
        {},
        "choices are",
    ),
    "record as header, checked": (
        "in.csv",
        f"ana,{CANARY}\nbo,x\n",
        [checking(type="string")],
        {},
        "read as",
    ),
    "lookup": (
        "in.csv",
        CSV,
        [{"enrich": {"file": "known.csv", "key": "k", "on": "email", "on-miss": "reject"}}],
        {},
        "not in the lookup",
    ),
}


@pytest.mark.parametrize(("name", "content", "steps", "options", "told"), CASES.values(), ids=CASES)
def test_no_failure_shows_a_value(name, content, steps, options, told):
    write("known.csv", "k,v\na,b\n")
    pipeline = {
        "source": {"path": write(name, content), **options},
        "steps": [*steps, {"encrypt": {"key-file": "k", "fields": ["email"]}}],
        "sinks": ["-", "out.csv"],
    }
    result = running.rowmill("run", write("p.yaml", json.dumps(pipeline)), "--debug", "--report", "r.html")
    assert told in result.stderr and Path("r.html").exists()
    assert leaks(result.stdout, result.stderr) == []


def test_a_dry_run_shows_records_only_once_they_are_encrypted(ring):
    steps = [
        {"apply": "row['id'] == '1' or int(row['email'])\nreturn row"},
        {"encrypt": {"key-file": "k", "fields": "email"}},
    ]
    write("p.yaml", json.dumps({"source": write("in.csv", CSV), "steps": steps, "sink": "out.csv"}))
    result = running.rowmill("run", "p.yaml", "--dry-run")
    assert ring.encrypt(SECRET).encode() in result.stdout and b"line 3: ValueError" in result.stdout
    assert leaks(result.stdout, result.stderr) == []


def test_a_sink_s_refusal_and_the_wait_for_its_columns_show_nothing(monkeypatch):
    with closing(sqlite3.connect("out.db")) as database:
        database.execute("CREATE TABLE t (id, email TEXT UNIQUE)")
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: open("spool", "w+b"))  # noqa: SIM115
    steps = [rowmill.encrypt("email", key_file="k")]
    report = rowmill.load(write("in.jsonl", JSONL), "sqlite:///out.db?table=t", steps=steps, report="r.json")
    assert (report.delivered, report.rejected) == (1, 1) and Path("spool").stat().st_size
    assert leaks(report) == []
    rowmill.export_rejects(report.reject_file, "mend.jsonl", key_file="k")
    assert Path("mend.jsonl").read_text() * 2 == JSONL


class Careless(Step):
    """It marks a field, and repeats its value wherever it can, with no quotes around it."""

    secrets = Secrets(marked=[("email",)])

    def __init__(self, error=None, parallel=False):
        self.error, self.spec = error, StepSpec() if parallel else KEEPS_STATE

    def process(self, batch):
        value = batch.dicts()[0]["email"]
        if self.error:
            raise self.error(f"bad {value}") from KeyError(value)
        batch.warn("seen", [value])
        batch.warn(f"saw {value}", ["once"])
        batch.reject({0: Fault(f"{value} is not 'web'", "email", value), 1: Fault("is not 'app'", "email")})
        return batch

    def summarise(self, stats, report):
        report.findings.append(f"commonest: {SECRET}")
        report.findings.append(Message("{} of {}", Public("2"), SECRET))


@pytest.mark.parametrize("name", ["r.json", "r.html"])
def test_without_a_key_the_text_is_left_out_and_the_commands_say_so(name):
    report = rowmill.check(write("in.csv", CSV + "3,\n"), steps=[Careless()], report=name, rejects="r.jsonl")
    assert {each.reason for each in report.reasons} == {"(not shown)", "is not 'app'"}
    assert report.notes == ["seen: (not shown)", "(not shown): (not shown)"]
    assert report.findings == ["(not shown)", "2 of (not shown)"]
    shown = running.rowmill("rejects", "show", "r.jsonl")
    exported = running.rowmill("rejects", "export", "r.jsonl", "mend.csv", "--key-file", "k")
    assert b"the run had no key" in shown.stdout and "the run had no key" in exported.stderr
    assert exported.returncode == 1 and not Path("mend.csv").exists() and leaks(report, shown.stdout) == []


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("error", [ValueError, rowmill.RowmillError])
def test_an_exception_keeps_its_place_and_loses_its_values(error, workers):
    with pytest.raises(rowmill.RowmillError) as caught:
        rowmill.check(
            write("in.jsonl", JSONL), steps=[Careless(error, True)], report="r.json", workers=workers
        )
    told = "".join(traceback.format_exception(caught.value))
    assert "in process" in told and leaks(told) == []


def test_a_hidden_reason_is_kept_with_the_encrypted_detail(ring):
    steps = [Careless(), rowmill.encrypt("email", key_file="k")]
    report = rowmill.load(write("in.csv", CSV + "3,\n"), "out.csv", steps=steps)
    entry = read_jsonl(report.reject_file)[0]
    assert f"{SECRET} is not 'web'" in ring.decrypt(entry["detail_encrypted"]) and leaks(report) == []


def test_a_run_without_secrets_keeps_every_text(monkeypatch):
    monkeypatch.setattr(Careless, "secrets", Secrets())
    source = write("in.csv", CSV + "3,\n")
    report = rowmill.load(source, "out.csv", steps=[Careless()], report="r.json", resume=False)
    assert read_jsonl(report.reject_file)[0]["reason"] == f"{SECRET} is not 'web'"
    assert report.notes == [f"seen: {SECRET}", f"saw {SECRET}: once"]
    assert json.loads(Path("r.json").read_text())["findings"] == [f"commonest: {SECRET}", f"2 of {SECRET}"]


@pytest.mark.parametrize("workers", [1, 2])
def test_an_error_with_a_template_loses_only_its_values(workers):
    step = Careless(_with_a_template, True)
    with pytest.raises(rowmill.RowmillError, match=r"^in.jsonl: \(not shown\), \(not shown\)"):
        rowmill.check(write("in.jsonl", JSONL), steps=[step], workers=workers)


def _with_a_template(text):
    return rowmill.RowmillError(Message("{}: {}", Public("in.jsonl"), Message("{}, {}", text, 4111)))


def test_no_template_has_values_formatted_into_it():
    templates = []
    for path in Path(rowmill.__file__).parent.rglob("*.py"):
        if "model.message import" in (text := path.read_text()):
            for node in ast.walk(ast.parse(text)):
                if isinstance(node, ast.Call) and ast.unparse(node.func) == "Message":
                    templates.append(node.args[0])
                elif isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "template":
                    templates.append(node.value)
    computed = {ast.unparse(each) for each in templates if not isinstance(each, ast.Constant)}
    assert templates and computed <= {"template"}


def test_decrypt_delivers_clear_values_and_tells_none(ring):
    records = [{"id": n, "email": ring.encrypt(SECRET)} for n in ("1", "1", "x")]
    schema = {"fields": [{"name": "id", "type": "integer"}, {"name": "email", "type": "string"}]}
    steps = [rowmill.decrypt(key_file="k")]
    report = rowmill.load(records, "out.csv", steps=steps, schema=schema, report="r.html")
    assert report.rejected == 1 and leaks(report) == ["out.csv"]


def test_the_key_shows_and_exports_the_very_bytes():
    bad = b"\xff," + SECRET.encode() + b"\n"
    write(
        "in.schema.json", json.dumps(checking(type="string", constraints={"unique": True})["check"]["schema"])
    )
    flags = "--encrypt", "email", "--key-file", "k", "--schema", "in.schema.json"
    assert running.rowmill("load", write("in.csv", CSV.encode() + bad), "out.csv", *flags).returncode == 3
    assert leaks() == []
    assert b"--key-file shows them" in running.rowmill("rejects", "show", "out.rejects.jsonl").stdout
    shown = running.rowmill("rejects", "show", "out.rejects.jsonl", "--key-file", "k").stdout.decode()
    assert f"2,{SECRET}" in shown and "is also at line 2" in shown
    generate_key("other")
    for key, code, told in [
        ((), 2, "pass --key-file"),
        (("--key-file", "other"), 1, "not in the key file"),
        (("--key-file", "k"), 0, "2 records"),
    ]:
        result = running.rowmill("rejects", "export", "out.rejects.jsonl", "mend.csv", *key)
        assert result.returncode == code and told in result.stderr
    assert Path("mend.csv").read_bytes() == f"id,email\n2,{SECRET}\n".encode() + bad


def test_a_workbook_s_rejects_are_encrypted_with_their_header():
    with xlsxwriter.Workbook("in.xlsx") as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([["id", "email"], ["a", SECRET], ["b", "1"]]):
            sheet.write_row(number, 0, row)
    schema = checking(type="integer")["check"]["schema"]
    rowmill.load("in.xlsx", "out.csv", steps=[rowmill.encrypt("email", key_file="k")], schema=schema)
    assert leaks() == [] and "header" not in read_jsonl("out.rejects.jsonl")[0]
    rowmill.export_rejects("out.rejects.jsonl", "mend.xlsx", key_file="k")
    rowmill.load("mend.xlsx", "mend.jsonl")
    assert read_jsonl("mend.jsonl") == [{"id": "a", "email": SECRET}]


@pytest.mark.parametrize("name", ["mend.tsv", "mend.json", "mend", "mend.log.gz"])
def test_logs_are_exported_as_they_are_to_any_ending(name):
    lines = [b'{"a": 1}', b"a\tb\t{}"]
    rejects = RejectFile("r.jsonl", Redactor([rowmill.decrypt(key_file="k")], ()))
    rejects.write([Reject("in", 1, Fault("bad"), line, Layout("logs")) for line in lines])
    rejects.close()
    rowmill.export_rejects("r.jsonl", name, key_file="k")
    data = Path(name).read_bytes()
    assert (gzip.decompress(data) if name.endswith(".gz") else data) == running.joined(lines)


@pytest.mark.parametrize("output", ["out.jsonl", "sqlite:///out.db?table=t"])
@pytest.mark.parametrize("format", ["parquet", "xlsx", "csv"])
def test_the_copy_of_an_input_never_has_a_name(format, output, ring, monkeypatch):
    def look(row):
        assert list(Path("temporary").iterdir()) == []
        return row

    rowmill.load([{"email": SECRET}], f"in.{format}")
    packed = write(f"in.{format}.gz", gzip.compress(Path(f"in.{format}").read_bytes()))
    Path("temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(Path("temporary").absolute()))
    report = rowmill.load(packed, output, steps=[rowmill.apply(look), rowmill.encrypt("email", key_file="k")])
    assert report.delivered == 1 and ring.encrypt(SECRET).encode() in next(Path().glob("out.*")).read_bytes()


@pytest.fixture
def keys_on_disk(monkeypatch):
    """Send every key to a temporary file, and keep those files where `leaks` looks."""
    monkeypatch.setattr("rowmill.steps.key_index.PAGE_ROWS", 1)
    monkeypatch.setattr(
        tempfile, "TemporaryFile", partial(tempfile.NamedTemporaryFile, dir=".", delete=False)
    )


def test_unique_keys_are_not_kept_in_clear(keys_on_disk):
    schema = checking(type="string", constraints={"unique": True})["check"]["schema"]
    steps = [rowmill.encrypt("email", key_file="k")]
    report = rowmill.load(write("in.csv", CSV + "3,\n4,\n"), "out.csv", steps=steps, schema=schema)
    assert (report.delivered, report.rejected) == (3, 1)
    assert list(Path().glob("rowmill-*")) and leaks() == []


@pytest.mark.parametrize("policy", ["check", "overwrite"])
def test_a_descriptors_keys_and_waiting_rows_are_not_kept_in_clear(keys_on_disk, policy):
    table = simple("id email", attributes=f'primary="email" dupePolicy="{policy}"')
    source = rowmill.descriptor(lay_out(table, f"id,email\n1,{SECRET}\n1,{SECRET}\n"))
    report = rowmill.load(source, "out.jsonl", steps=[rowmill.encrypt("email", key_file="k")])
    assert (report.delivered, report.dropped) == (1, 1)
    assert list(Path().glob("rowmill-*")) and leaks() == ["s/data/in.csv"]


@pytest.mark.parametrize("output", ["out.vot", "out/"])
def test_a_frame_that_waits_in_a_temporary_file_brings_no_replaced_text_along(output, monkeypatch):
    spooled = []
    put = Spool.put

    def watched(spool, value):
        spooled.append(pickle.dumps(value))
        return put(spool, value)

    monkeypatch.setattr(Spool, "put", watched)
    cell = json.dumps({"email": SECRET}).replace('"', '""')
    source = write("in.csv", f'id,data\n1,"{cell}"\n2,some other long text\n')
    settings = {"output_format": "parquet"} if output == "out/" else {}
    report = rowmill.load(source, output, steps=[rowmill.encrypt("email", key_file="k")], **settings)
    assert report.delivered == 2 and spooled and not leaks(*spooled)
