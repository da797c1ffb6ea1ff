"""`--http-header`, pages chained by `Link`, and formats told by Content-Type."""

import gzip
import io
import os
import sqlite3
from pathlib import Path

import polars as pl
import pytest
import requests
from hypothesis import given
from hypothesis import strategies as st

import rowmill
from rowmill.storage.http import pages
from rowmill.storage.http.headers import next_link
from rowmill.storage.http.session import Session
from rowmill.support.location import Location
from tests.support import running
from tests.support.running import read_jsonl, write
from tests.support.web import http_server

TOKEN = "s3cret-token"
JSON, CSV = "application/json; charset=utf-8", "text/csv"


def read(url, **options):
    return list(rowmill.read(url, **options))


def paged(*bodies, kind=JSON, **headers):
    """Answers `?page=N`, with relative links whose query has a token."""

    def answer(request):
        number = int(request.path.partition("page=")[2] or 1)
        link = f'<?token={TOKEN}&page={number + 1}>; rel="next", ' * (number < len(bodies))
        link += '<?page=1>; rel="first"'
        request.reply(bodies[number - 1], Link=link, Content_Type=kind, **headers)

    return answer


def stored_secrets():
    paths = [path for root in (".", os.environ["ROWMILL_HOME"]) for path in Path(root).rglob("*")]
    return [path for path in paths if path.is_file() and TOKEN.encode() in path.read_bytes()]


def test_pages_are_read_in_order_on_one_connection():
    with http_server(paged(b'[{"n":1}]', b"[]", b"", b'[{"n":2},{"n":3}]')) as server:
        assert read(f"{server.url}/items") == [{"n": 1}, {"n": 2}, {"n": 3}]
    assert len(server.requests) == 4 and len({each.client_address for each in server.requests}) == 1


def test_pages_of_json_have_their_records_under_a_key():
    with http_server(paged(b'{"data":[{"n":1}]}', b'{"data":[]}', b'{"data":[{"n":2}]}')) as server:
        assert read(f"{server.url}/items", records_key="data") == [{"n": 1}, {"n": 2}]
        with pytest.raises(rowmill.RowmillError, match=r"pass --records-key data; .* pass --format json"):
            read(f"{server.url}/items")
        assert len(read(f"{server.url}/items", format="json")) == 3


def test_each_page_of_csv_has_its_own_header_and_a_reject_names_its_page():
    with http_server(paged(b"a,b\n1,2\n", b"b,a,c\n4,3,5\n6,7,8,9\n2,1,0\n", kind=CSV)) as server:
        rowmill.load(f"{server.url}/items?key={TOKEN}", "out.csv", rejects="r.jsonl", report="report.json")
    assert Path("out.csv").read_text() == "a,b,c\n1,2,\n3,4,5\n1,2,0\n"
    (reject,) = read_jsonl("r.jsonl")
    assert (reject["source"], reject["line"]) == (f"{server.url}/items (page 2)", 3)
    assert not stored_secrets()


@pytest.mark.parametrize(
    ("header", "target"),
    [
        ('<a>; rel="prev", <b>; rel="next", <c>; rel="last"', "b"),
        ("<b?x=1,2;3>;rel=next", "b?x=1,2;3"),
        ('<b>; REL="Last NEXT"', "b"),
        ('<a>; title="x, <b>; rel=next"; rel=help', None),
        ('<a>; title="a \\" rel=next", <b> ; type=text/csv ; rel = next', "b"),
        ('<a>; rel="next-archive"', None),
        ("<a>; rel=prev; rel=next", None),
        ('<a>; rel=next; anchor="#other"', None),
        ('<b>; rel="next"; results="true"', "b"),
        ("<caf\xc3\xa9 x>; rel=next", "caf%C3%A9%20x"),
        ("", None),
    ],
)
def test_the_next_link_is_found(header, target):
    assert next_link(header) == target


@given(st.lists(st.tuples(st.text("ab/?=&", min_size=1), st.sampled_from(["next", "prev"])), max_size=4))
def test_plain_links_are_read_as_requests_reads_them(links):
    header = ", ".join(f'<{url}>; rel="{rel}"' for url, rel in links)
    found = [each["url"] for each in requests.utils.parse_header_links(header) if each["rel"] == "next"]
    assert next_link(header) == next(iter(found), None)


def test_a_link_in_a_second_header_is_relative_to_where_a_redirect_led():
    def answer(request):
        if request.path == "/old":
            return request.reply(status=302, Location="/v2/one")
        if request.path == "/v2/one":
            return request.reply(b'{"n":1}', Link="<x>; rel=help", link="<two>; rel=next")
        return request.reply(b'{"n":2}', 200 if request.path == "/v2/two" else 404)

    with http_server(answer) as server:
        assert read(f"{server.url}/old") == [{"n": 1}, {"n": 2}]


@pytest.mark.parametrize(
    ("link", "reason"),
    [
        ("</a>; rel=next", r"\(page 2\) is page 1 again"),
        ("</b#end>; rel=next", r"\(page 3\) is page 2 again"),
        ("/b; rel=next", "its Link header does not give"),
        ("<file:///b>; rel=next", "its Link header does not give"),
        ("<http://127.0.0.1:port/>; rel=next", "its Link header does not give"),
    ],
)
def test_a_loop_or_a_bad_link_fails_the_run(link, reason):
    with (
        http_server(lambda request: request.reply(b'{"n":1}', Link=link)) as server,
        pytest.raises(rowmill.RowmillError, match=reason),
    ):
        rowmill.load(f"{server.url}/a", "out.jsonl")
    assert not os.path.exists("out.jsonl")


def test_empty_pages_without_end_fail_the_run(monkeypatch):
    monkeypatch.setattr(pages, "MAX_EQUAL_PAGES", 5)
    with (
        http_server(paged(b'[{"n":1}]', *[b"[]"] * 50)) as server,
        pytest.raises(rowmill.RowmillError, match=r"\(page 6\) ends 5 equal pages"),
    ):
        read(f"{server.url}/items")


@pytest.mark.parametrize("second_try", ["same", "changed", "gone"])
def test_a_page_that_breaks_off_is_asked_for_again(second_try):
    body = b'[{"n":2},{"n":3}]'
    answers = [
        {"body": b'[{"n":1}]', "Link": f"<?cursor={TOKEN}>; rel=next"},
        {"status": 429, "Retry_After": 0},
        {"body": body, "cut_at": 10, "ETag": 'W/"1"', "Link": "<stale>; rel=next"},
        {"same": {"body": body}, "changed": {"body": body.replace(b"2", b"4")}, "gone": {"status": 404}}[
            second_try
        ],
    ]
    with http_server(lambda request: request.reply(**answers.pop(0))) as server:
        if second_try == "same":
            assert read(f"{server.url}/items") == [{"n": 1}, {"n": 2}, {"n": 3}]
            return
        with pytest.raises(rowmill.RowmillError, match=r"items \(page 2\).*(has changed|404)") as failure:
            rowmill.load(f"{server.url}/items", "out.jsonl")
    assert TOKEN not in str(failure.value) and not os.path.exists("out.jsonl")


def test_the_ledger_knows_each_page_whatever_the_token():
    with http_server(paged(b"n\n1\n", b"n\n2\n", kind=CSV)) as server:
        inputs = [f"{server.url}/items", write("in.csv", "n\n0\n")]
        rowmill.load(inputs, "sqlite:///out.db?table=t", http_header="X-Key=old")
        server.answer = paged(b"n\n1\n", b"n\n2\n3\n", b"n\n4\n", kind=CSV)
        rowmill.load(inputs, "sqlite:///out.db?table=t", http_header="X-Key=new")
    assert sorted(sqlite3.connect("out.db").execute("SELECT n FROM t")) == [(0,), (1,), (2,), (3,), (4,)]


def test_resume_does_not_take_the_first_pages_etag_for_all():
    with http_server(paged(b'[{"n":1}]', b'[{"n":2}]', ETag='"same"')) as server:
        rowmill.load(f"{server.url}/items", "out.jsonl", resume=True, overwrite=True)
        server.answer = paged(b'[{"n":1}]', b'[{"n":3}]', ETag='"same"')
        rowmill.load(f"{server.url}/items", "out.jsonl", resume=True, overwrite=True)
    assert read_jsonl("out.jsonl") == [{"n": 1}, {"n": 3}]


def parquet():
    pl.DataFrame({"a": ["1"], "b": ["2"]}).write_parquet(out := io.BytesIO())
    return out.getvalue()


@pytest.mark.parametrize(
    ("path", "body", "headers"),
    [
        ("items", b"a,b\n1,2\n", {"Content_Type": "Text/CSV; header=present"}),
        ("export.php", gzip.compress(b"a\tb\n1\t2\n"), {"Content_Type": "text/tab-separated-values"}),
        ("items", b'[{"a":"1","b":"2"}]', {"Content_Type": "application/vnd.api+json"}),
        ("items", b'{"a":"1","b":"2"}\n', {"Content_Type": "application/x-ndjson"}),
        ("items", parquet(), {"Content_Type": "application/vnd.apache.parquet"}),
        ("get", b"a,b\n1,2\n", {"Content_Disposition": "attachment; filename*=UTF-8''caf%C3%A9.csv"}),
        ("a.csv", b"a,b\n1,2\n", {"Content_Type": "application/json"}),
    ],
    ids=range(7),
)
def test_the_answer_tells_the_format_where_the_url_does_not(path, body, headers):
    with http_server(lambda request: request.reply(body, **headers)) as server:
        assert read(f"{server.url}/{path}") == [{"a": "1", "b": "2"}]


def test_options_of_csv_apply_to_a_url_without_an_ending():
    with http_server(paged(b"a|b\n1|2\n", kind=CSV)) as server:
        assert read(f"{server.url}/items", separator="|") == [{"a": "1", "b": "2"}]


@pytest.mark.parametrize(
    "header",
    ["Authorization=Bearer env:T", ["Authorization = Bearer env:T"], {"Authorization": f"Bearer {TOKEN}"}],
)
def test_a_header_goes_with_every_page_and_is_stored_nowhere(header, monkeypatch):
    monkeypatch.setenv("T", f"{TOKEN}\n")
    with http_server(paged(b'[{"n":1}]', b'[{"n":2},3]')) as server:
        settings = {"report": "report.html", "resume": True, "http_header": header}
        rowmill.load(f"{server.url}/items", "sqlite:///out.db?table=t", **settings)
        assert [each.headers["Authorization"] for each in server.requests] == [f"Bearer {TOKEN}"] * 2
    assert not stored_secrets()


def test_the_command_and_a_pipeline_file_take_headers(monkeypatch):
    monkeypatch.setenv("T", TOKEN)
    with http_server(paged(b'[{"n":1}]')) as server, http_server(paged(b'[{"n":1}]')) as other:
        flags = ["--http-header", "X-Key=env:T", "--http-header", "User-Agent=a=b"]
        assert running.rowmill("check", f"{server.url}/items", *flags).returncode == 0
        source = f"{{url: '{server.url}/items', http-header: {{X-Key: env:T, User-Agent: a=b}}}}"
        write("p.yaml", f"source: {source}\nsink: out.jsonl\n")
        rowmill.read_pipeline("p.yaml").run()
        rowmill.read_pipeline("p.yaml", source=f"{other.url}/items", sink=[]).run()
    sent = [(each.headers["X-Key"], each.headers.get_all("User-Agent")) for each in server.requests]
    assert sent == [(TOKEN, ["a=b"])] * 2 and "X-Key" not in other.requests[0].headers


@pytest.mark.parametrize("way", ["redirect", "link"])
@pytest.mark.parametrize("differs", ["port", "host"])
def test_no_secret_goes_to_another_origin(way, differs):
    seen = []

    def answer(request):
        seen.append((request.headers["X-Key"], request.headers["Authorization"]))
        if request.path != "/first":
            request.reply(status=401)
        elif way == "link":
            request.reply(b"[]", Link=f"<{elsewhere}/next>; rel=next")
        else:
            request.reply(status=307, Location=f"{elsewhere}/next")

    with http_server(answer) as server, http_server(answer) as other:
        elsewhere = other.url if differs == "port" else server.url.replace("127.0.0.1", "localhost")
        with pytest.raises(rowmill.RowmillError, match=f"That was {elsewhere}, another origin"):
            read(server.url.replace("//", "//ann:pw@") + "/first", http_header=f"X-Key={TOKEN}")
    assert seen == [(TOKEN, "Basic YW5uOnB3"), (None, None)]


def test_the_scheme_is_part_of_the_origin_and_an_unsaid_port_is_its_own():
    session = Session(Location("https://Example.com/a"), 1, {"X-Key": TOKEN})
    assert not session.withholds_secrets("https://example.com:443/b")
    assert session.withholds_secrets("http://example.com:443/b")


@pytest.mark.parametrize(
    ("header", "reason"),
    [
        (f"Authorization: Bearer {TOKEN}==", "takes NAME=VALUE"),
        ("env:T", "takes NAME=VALUE"),
        (f"X Key={TOKEN}", "takes NAME=VALUE"),
        (f"X-Key={TOKEN}\r\nX-Other: 1", "line break"),
        ("X-Key=env:T", "line break"),
        ("X-Key=env:UNSET_TOKEN", "UNSET_TOKEN is not set"),
        (f"Range={TOKEN}", "cannot set Range"),
    ],
)
def test_a_bad_header_is_refused_without_its_value(header, reason, monkeypatch):
    monkeypatch.setenv("T", f"{TOKEN}\nX-Other: 1")
    with pytest.raises(rowmill.RowmillError, match=reason) as failure:
        rowmill.Pipeline("http://127.0.0.1/a", "out.csv", http_header=[header])
    assert TOKEN not in str(failure.value)


def test_a_header_needs_inputs_of_one_origin():
    for inputs in (["in.csv"], ["http://127.0.0.1/a", "http://localhost/a"]):
        with pytest.raises(rowmill.RowmillError, match="--http-header"):
            rowmill.Pipeline(inputs, "out.csv", http_header="X-Key=1")


def test_peek_sends_a_header_and_does_not_show_it():
    with http_server(paged(b"a,b\n1,2\n", b"a,b\n3,4\n", kind=CSV)) as server:
        found = rowmill.peek(f"{server.url}/items", http_header={"X-Key": TOKEN})
    assert {each.headers["X-Key"] for each in server.requests} == {TOKEN}
    assert (found.format, found.read) == ("csv", 2) and TOKEN not in repr(found)
