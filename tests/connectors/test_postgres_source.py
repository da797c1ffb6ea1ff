"""PostgreSQL as a source: what is read, from which snapshot, and what is refused."""

import json
import threading
import time
import uuid
from urllib.parse import quote, urlencode

import psycopg
import pytest
from click.testing import CliRunner

import rowmill
from rowmill.cli.app import rowmill as cli
from rowmill.connectors.sql.postgres import copy_out
from rowmill.model.errors import RowmillError, UsageError
from rowmill.model.protocols import Step
from tests.support.running import read_jsonl


@pytest.fixture
def schema(postgres, tmp_path, monkeypatch):
    """A schema of this test's own, with the table `t`."""
    monkeypatch.chdir(tmp_path)
    name = f"s{uuid.uuid4().hex[:10]}"
    postgres.sql(
        f"CREATE SCHEMA {name}; CREATE TABLE {name}.t (id int PRIMARY KEY, note text);"
        f"INSERT INTO {name}.t VALUES (1, 'a'), (2, 'b'), (3, NULL)"
    )
    return name


@pytest.fixture
def url(postgres, schema):
    def make(user="test", **parameters):
        parameters = {"options": f"-c search_path={schema}"} | parameters
        return f"{postgres.url.replace('test@', f'{user}@')}?{urlencode(parameters, quote_via=quote)}"

    return make


@pytest.fixture
def sql(postgres, schema):
    def run(statement):
        with psycopg.connect(postgres.url, autocommit=True, options=f"-c search_path={schema}") as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    return run


@pytest.fixture
def reader_only(sql, schema):
    sql(f"CREATE ROLE {schema} LOGIN PASSWORD 'secret'; GRANT USAGE ON SCHEMA {schema} TO {schema}")
    sql(f"GRANT SELECT ON t TO {schema}")
    return f"{schema}:secret"


def ids(source, **settings):
    return [row["id"] for row in rowmill.read(source, **settings)]


class AtFirstBatch(Step):
    def __init__(self, act):
        self.acts = [act]

    def process(self, batch):
        while self.acts:
            self.acts.pop()()
        return batch


def test_a_table_a_view_a_partitioned_table_and_a_query_are_read(url, sql, schema):
    sql(
        "CREATE VIEW v AS SELECT * FROM t WHERE id > 1; CREATE MATERIALIZED VIEW m AS SELECT * FROM v;"
        "CREATE TABLE p (id int) PARTITION BY RANGE (id); CREATE TABLE p1 PARTITION OF p DEFAULT;"
        "INSERT INTO p VALUES (9)"
    )
    found = {table: ids(url(table=table)) for table in ("T", f"{schema}.t", "v", "m", "p")}
    assert found == {"T": [1, 2, 3], f"{schema}.t": [1, 2, 3], "v": [2, 3], "m": [2, 3], "p": [9]}
    assert ids(url(query="SELECT id FROM t WHERE note LIKE '%' ORDER BY 1 DESC -- last first\n;")) == [2, 1]
    assert ids(url(table="t"), limit=2) == [1, 2]


def test_odd_names_are_quoted(url, sql):
    sql("""CREATE TABLE "a""; %s ?.b" ("x"" y" int, "%" int, "*" int, "^é$" int, "select" int)""")
    sql("""INSERT INTO "a""; %s ?.b" VALUES (1, 2, 3, 4, 5)""")
    assert list(rowmill.read(url(table='a"; %s ?.b'))) == [{'x" y': 1, "%": 2, "*": 3, "^é$": 4, "select": 5}]


def test_rows_of_one_empty_or_null_cell_are_not_taken_for_blank_lines(url):
    rows = rowmill.read(url(query="SELECT unnest(ARRAY['', NULL, '', '#', '']) AS id"))
    assert [row["id"] for row in rows] == ["", None, "", "#", ""]


def test_a_table_without_rows_keeps_its_columns_and_types(url):
    frame = rowmill.read(url(query="SELECT * FROM t WHERE false")).to_polars()
    assert (frame.height, list(map(str, frame.dtypes))) == (0, ["Int32", "String"])


def test_long_rows_come_in_blocks_of_bounded_size(url, monkeypatch):
    monkeypatch.setattr(copy_out, "MAX_BLOCK_BYTES", 100_000)
    sizes = []

    class Sizes(Step):
        def process(self, batch):
            sizes.append(len(batch))
            return batch

    query = "SELECT id, repeat('x', 50000) AS text FROM generate_series(1, 200) AS id"
    assert ids(url(query=query), steps=[Sizes()]) == list(range(1, 201))
    assert max(sizes) < 20


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("DELETE FROM t RETURNING id", "only reads"),
        ("WITH gone AS (DELETE FROM t RETURNING id) SELECT * FROM gone", "only reads"),
        ("SELECT * INTO u FROM t", "only reads"),
        ("COMMIT", "only reads"),
        ("SELECT 1; DELETE FROM t", "multiple commands"),
        ("SELECT 1) AS a, (SELECT 2", "syntax error"),
        ("SELECT * FROM t FOR UPDATE", "read-only transaction"),
        ("SELECT empty_t()", "read-only transaction"),
        ("SELECT id, id FROM t", "two columns called id"),
        ("SELECT FROM t", "has no columns"),
    ],
)
def test_a_query_that_does_more_than_read_one_table_is_refused(url, sql, query, message):
    sql("CREATE FUNCTION empty_t() RETURNS int AS 'DELETE FROM t RETURNING 1' LANGUAGE sql")
    with pytest.raises(RowmillError, match=message):
        rowmill.check(url(query=query))
    assert sql("SELECT count(*), to_regclass('u') FROM t") == [(3, None)]


@pytest.mark.parametrize(
    "query",
    [
        "SELECT 1+2 AS id",
        "SELECT%201+2%20AS%20id",
        "SELECT+1%2B2+AS+id",
        "SELECT -- three\n7 % 4\tAS id",
        "SELECT 1 # 2 AS id",
    ],
)
def test_a_query_means_the_same_typed_or_encoded(postgres, query):
    assert ids(f"{postgres.url}?query={query}") == [3]


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        ("?query=SELECT 1 WHERE 'a' LIKE '%2024%'", "may be SQL or an escape"),
        ("?query=SELECT 1 # 2&sslmode=require", "hides the parameters"),
        ("", "either"),
        ("?table=t&query=SELECT 1", "either"),
    ],
)
def test_an_ambiguous_url_is_refused(postgres, ending, message):
    with pytest.raises(UsageError, match=message):
        rowmill.check(postgres.url + ending)


def test_a_pipeline_file_gives_a_query_without_escapes(url, tmp_path):
    source = {"url": url(), "query": "SELECT id FROM t WHERE '2024' LIKE '%2024%' AND id & 2 = 0"}
    (tmp_path / "p.yaml").write_text(json.dumps({"source": source, "sinks": ["out.jsonl"]}))
    assert CliRunner().invoke(cli, ["run", "p.yaml"]).exit_code == 0
    assert read_jsonl("out.jsonl") == [{"id": 1}]


def test_a_missing_table_and_an_option_for_files_are_named(url):
    with pytest.raises(RowmillError, match="has no table tt: did you mean t"):
        rowmill.check(url(table="tt"))
    with pytest.raises(UsageError, match="--separator does not apply to a database"):
        rowmill.check(url(table="t"), separator=";")


def test_a_user_who_may_only_select_can_read_and_no_password_is_shown(url, sql, reader_only):
    report = rowmill.check(url(reader_only, table="t"))
    assert (report.delivered, report.notes) == (3, [])
    sql("CREATE TABLE other (id int)")
    with pytest.raises(RowmillError, match="permission denied for table other") as raised:
        rowmill.load(url(reader_only, table="other"), "out.csv")
    assert "secret" not in str(raised.value) + repr(report)


@pytest.mark.parametrize("part", [{"table": "t"}, {"query": "SELECT id FROM t"}])
def test_row_level_security_is_named_for_the_user_whom_it_binds(url, sql, reader_only, part):
    sql("ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY few ON t USING (id < 3)")
    report = rowmill.check(url(reader_only, **part))
    assert (report.delivered, report.notes) == (
        2,
        ['row-level security may hide rows from this user: "t"'],
    )
    assert rowmill.check(url(**part)).notes == []


def test_writers_at_work_do_not_change_what_is_read(url, sql):
    sql("INSERT INTO t SELECT id, repeat('x', 200) FROM generate_series(4, 120000) AS id")
    step = AtFirstBatch(lambda: sql("DELETE FROM t WHERE id > 119000; INSERT INTO t VALUES (0)"))
    frame = rowmill.read(url(table="t"), steps=[step]).to_polars()
    assert frame["id"].sort().to_list() == list(range(1, 120_001))


@pytest.mark.parametrize(
    "reload",
    [
        "TRUNCATE t; INSERT INTO t VALUES (7)",
        "CREATE TABLE new AS SELECT 7 AS id; DROP TABLE t; ALTER TABLE new RENAME TO t",
    ],
)
def test_a_table_that_is_reloaded_as_the_run_begins_is_not_read_as_empty(postgres, url, sql, schema, reload):
    def commit_once_waited_for():
        while not sql("SELECT 1 FROM pg_locks WHERE NOT granted LIMIT 1") and not has_ended.is_set():
            time.sleep(0.01)
        writer.commit()

    has_ended = threading.Event()
    with psycopg.connect(postgres.url, options=f"-c search_path={schema}") as writer:
        writer.execute(reload)
        (thread := threading.Thread(target=commit_once_waited_for)).start()
        try:
            assert ids(url(table="t")) == [7]
        finally:
            has_ended.set()
            thread.join()


@pytest.mark.parametrize("stop", ["pg_terminate_backend", "pg_cancel_backend"])
def test_a_read_that_the_server_ends_early_fails_and_leaves_no_output(url, sql, schema, tmp_path, stop):
    step = AtFirstBatch(
        lambda: sql(f"SELECT {stop}(pid) FROM pg_stat_activity WHERE application_name = '{schema}'")
    )
    source = url(query="SELECT generate_series(1, 100000000) AS id", application_name=schema)
    with pytest.raises(RowmillError, match=r"terminating|canceling|closed"):
        rowmill.load(source, "out.csv", steps=[step])
    assert not list(tmp_path.glob("*out.csv*"))


@pytest.mark.parametrize(("mode", "count"), [("append", 6), ("replace", 3)])
def test_a_table_loaded_onto_itself_is_read_as_it_was(url, sql, mode, count):
    sql("CREATE TABLE u AS SELECT * FROM t")
    rowmill.load(url(table="u"), url(table="u", mode=mode), timeout=5)
    assert sql("SELECT count(*), count(DISTINCT id) FROM u") == [(count, 3)]


def test_a_reject_has_its_table_number_and_key_and_can_be_shown_and_exported(url, sql, tmp_path):
    sql("CREATE TABLE d (day date, n int, k text, PRIMARY KEY (k, n))")
    sql("INSERT INTO d VALUES ('2024-01-02', 8, 'x'), ('infinity', 9, 'y')")
    report = rowmill.load(url(table="d"), "out.parquet")
    (entry,) = read_jsonl(tmp_path / "out.rejects.jsonl")
    assert (report.delivered, entry["line"], entry["key"], entry["field"]) == (
        1,
        2,
        {"k": "y", "n": 9},
        "day",
    )
    assert entry["source"].endswith("/postgres (table d)")
    assert (
        'row 2, k "y", n 9 (infinity)'
        in CliRunner().invoke(cli, ["rejects", "show", "out.rejects.jsonl"]).output
    )
    rowmill.export_rejects("out.rejects.jsonl", "mend.jsonl")
    assert json.loads((tmp_path / "mend.jsonl").read_text()) == {"day": "infinity", "n": 9, "k": "y"}


def test_a_run_with_secrets_keeps_the_key_out_of_the_reject_file(url, sql, tmp_path):
    sql("CREATE TABLE d AS SELECT 'ann@example.com' AS mail, date 'infinity' AS day")
    sql("ALTER TABLE d ADD PRIMARY KEY (mail); INSERT INTO d VALUES ('bob@example.com', NULL)")
    CliRunner().invoke(cli, ["shuttle", "keygen", "key"])
    assert (
        rowmill.load(url(table="d"), "out.parquet", steps=[rowmill.encrypt("mail", key_file="key")]).rejected
        == 1
    )
    assert "ann@" not in (tmp_path / "out.rejects.jsonl").read_text()


def test_an_encrypted_field_does_not_reach_a_table_as_the_source_had_it(url, sql):
    sql(
        """CREATE TABLE d AS SELECT 'ann@example.com'::varchar(15) AS mail, '{"pin": "ann@"}'::jsonb AS doc"""
    )
    CliRunner().invoke(cli, ["shuttle", "keygen", "key"])
    step = rowmill.encrypt(["mail", "doc.pin"], key_file="key")
    assert rowmill.load(url(table="d"), url(table="e"), steps=[step]).delivered == 1
    assert "ann@" not in str(sql("SELECT * FROM e"))


def test_a_schema_checks_the_rows(url):
    schema = {
        "fields": [{"name": "id", "type": "string"}, {"name": "note", "constraints": {"required": True}}]
    }
    result = rowmill.read(url(table="t"), schema=schema)
    assert ([row["id"] for row in result], [each.line for each in result.rejects]) == (["1", "2"], [3])


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        (["peek", "URL"], "3, all read"),
        (["schema", "infer", "URL"], "name: note"),
        (["lookup", "load", "notes", "URL", "--key", "id"], "3 added"),
    ],
)
def test_other_commands_take_the_source(url, command, shown):
    result = CliRunner().invoke(cli, [url(table="t") if each == "URL" else each for each in command])
    assert (result.exit_code, shown in result.output) == (0, True), result.output


def test_match_takes_contacts_and_a_reference_from_tables(url, sql, tmp_path):
    sql(
        "CREATE TABLE people AS SELECT 4 AS id, 'Ann' AS first_name, 'Quillfeather' AS last_name,"
        "'ann.q@example.com' AS email, date '1980-02-03' AS date_of_birth"
    )
    people = url(table="people")
    result = CliRunner().invoke(cli, ["match", people, "out.jsonl", "--reference", people])
    assert result.exit_code == 0, result.output
    assert str(read_jsonl(tmp_path / "out.jsonl")[0]["match_id"]) == "4"
