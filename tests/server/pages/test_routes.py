import gzip
import io
import os
import re
import socket
import uuid
import zipfile
from datetime import date
from pathlib import Path

import pytest
import xlsxwriter
import yaml

from rowmill.database.datasets import DatasetFile, NightlyFile, Status
from rowmill.server.pages import datasets, files, login, lookups, schemas, upload
from rowmill.shuttle import generation
from tests.support.browser import Visitor, found
from tests.support.lists import two_sheets
from tests.support.log_schemas import field, log_schema
from tests.support.loopback import wait_until
from tests.support.running import write
from tests.support.server import EMAIL, Server

CONTACTS = b"first_name,last_name,email\nWei,Okafor,wei@example.net\n"
HOSTILE = "<img src=x onerror=alert(1)>'{{7*7}}"
ESCAPED = "&lt;img src=x onerror=alert(1)&gt;&#39;{{7*7}}"
ROUTES = [
    (method, route.path)
    for module in (datasets, files, login, lookups, schemas, upload)
    for route in module.router.routes
    for method in route.methods
    if route.path != "/log-in"
]


def filled(path, **values):
    return re.sub(r"\{(\w+)\}", lambda name: values.get(name[1]) or str(uuid.uuid4()), path)


def settled(visitor, response):
    """The page of the file that was uploaded."""
    path = response.headers["location"]
    wait_until(lambda: "data-watch" not in visitor.get(path).text)
    return visitor.get(path)


def arriving(site):
    return list((site.store.folder / "arriving").glob("*"))


def begin_upload(site, visitor, length):
    connection = socket.create_connection(("127.0.0.1", site.port))
    connection.sendall(
        f"POST {visitor.upload_path()} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: {length}\r\n"
        f"Cookie: rowmill_login={visitor.cookies['rowmill_login']}\r\n"
        "Content-Type: multipart/form-data; boundary=b\r\n\r\n".encode()
    )
    return connection


def test_every_route_needs_a_login(new_visitor):
    nobody = new_visitor(logged_in=False)
    for method, path in ROUTES:
        assert nobody.request(method, filled(path)).headers["location"].startswith("/log-in"), path
    assert not {path for _, path in ROUTES} & set(nobody.get("/openapi.json").json()["paths"])


def test_every_form_needs_its_own_visitors_csrf_token(visitor, new_visitor):
    others = new_visitor().csrf()
    for path in ["/log-in", *(path for method, path in ROUTES if method == "POST")]:
        for token in ("", others, "é"):
            answer = visitor.post(filled(path), params={"csrf": token}, data={"csrf": token, "name": "a"})
            assert (answer.status_code, answer.headers["content-type"][:9]) == (403, "text/html"), path
    assert "No datasets yet" in visitor.get("/datasets").text


def test_another_accounts_objects_answer_as_absent_ones(visitor, new_visitor, site):
    page = settled(visitor, visitor.upload(CONTACTS))
    with site.store.writing() as session:
        file = session.get(DatasetFile, uuid.UUID(page.url.path.rpartition("/")[2]))
        session.add(nightly := NightlyFile(file_id=file.id, kind="delta", day=date(2020, 1, 1), rows=0))
    ids = {"file_id": str(file.id), "dataset_id": str(file.dataset_id), "nightly_id": str(nightly.id)}
    stranger = new_visitor()
    own = stranger.upload(CONTACTS).headers["location"]
    asked = [(method, path) for method, path in ROUTES if "_id}" in path]
    asked += [
        ("POST", stranger.upload_path() + "&dataset_id={dataset_id}"),
        ("GET", own + "/nightly/{nightly_id}"),
    ]
    for method, path in asked:
        real, absent = (
            stranger.request(method, each, data={"csrf": stranger.csrf()})
            for each in (filled(path, **ids), filled(path))
        )
        assert (real.status_code, real.text) == (404, absent.text), path
    assert ids["dataset_id"] not in stranger.get("/").text + stranger.get("/datasets").text
    assert visitor.get(page.url).status_code == 200


def test_login_returns_only_to_this_site(new_visitor, new_email):
    visitor, email = new_visitor(logged_in=False), new_email()
    asked = found(
        r'name="next" value="([^"]*)"', visitor.get("/lookups/networks?q=a+b", follow_redirects=True)
    )
    assert visitor.log_in(email, next=asked).headers["location"] == "/lookups/networks?q=a+b"
    for elsewhere in (
        "//example.org",
        "https://example.org",
        "/\\example.org",
        "/\t/example.org",
        "/a\r\nb: c",
    ):
        assert visitor.log_in(email, next=elsewhere).headers["location"] == "/"


def test_logging_out_ends_the_token(visitor):
    token = visitor.cookies["rowmill_login"]
    assert visitor.submit("/log-out").headers["location"] == "/log-in"
    assert visitor.get("/", headers={"Cookie": f"rowmill_login={token}"}).status_code == 303


def test_wrong_passwords_are_throttled(new_visitor, new_email):
    visitor, email = new_visitor(logged_in=False), new_email()
    assert all("Wrong e-mail address or password" in visitor.log_in(email, "no").text for _ in range(10))
    assert "Too many failed logins" in visitor.log_in(email).text


def test_fresh_server_behind_a_proxy_prefixes_its_links_and_says_what_to_run():
    leftover = Path(os.environ["ROWMILL_HOME"], "server/arriving/cut")
    leftover.parent.mkdir(parents=True)
    leftover.touch()
    with Server("--public-url", "https://127.0.0.1/mill/") as server, Visitor(base_url=server.url) as visitor:
        form = visitor.get("/log-in")
        assert "rowmill user add" in form.text
        assert not leftover.exists()
        server.account().close()
        visitor.headers["Cookie"] = form.headers["set-cookie"].partition(";")[0]
        answer = visitor.log_in(EMAIL, next="/datasets")
        assert answer.headers["location"] == "/mill/datasets"
        visitor.headers["Cookie"], *flags = answer.headers["set-cookie"].split("; ")
        assert {"HttpOnly", "Path=/mill", "SameSite=lax", "Secure"} <= set(flags)
        commands = {"/": "population load", "/lookups": "lookup load", "/schemas": "shuttle publish"}
        for path, command in commands.items():
            text = visitor.get(path).text
            assert f"rowmill {command}" in text
            assert set(re.findall(r'(?:href|src|action)="(/[^/]*/?)', text)) == {"/mill/"}


@pytest.mark.parametrize(
    ("path", "status"),
    [("/nothing", 404), ("/login", 405), ("/files/x", 404), ("/lookups/a.b", 404), ("/?page=0", 400)],
)
def test_errors_are_pages_in_a_browser(visitor, path, status):
    answer = visitor.get(path, headers={"Accept": "text/html"})
    assert (answer.status_code, 'id="problem"' in answer.text) == (status, True)


def test_datasets_are_paged_newest_first_and_deleted_after_a_question(visitor):
    paths = [visitor.submit("/datasets", name=f"set {n}").headers["location"] for n in range(27)]
    assert "already a dataset" in visitor.submit("/datasets", name="set 1").text
    second = visitor.get(found(r'rel="next" href="([^"]+)"', visitor.get("/datasets")))
    assert re.findall(r">set (\d+)<", second.text) == ["1", "0"]
    assert "past the end" in visitor.get("/datasets?page=3").text
    visitor.upload(CONTACTS, page=paths[0])
    assert "its 1 file" in visitor.get(f"{paths[0]}/delete").text
    visitor.submit(f"{paths[0]}/delete")
    assert "No files yet" in visitor.get("/").text


def workbook():
    with xlsxwriter.Workbook(content := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        for number, line in enumerate(CONTACTS.decode().splitlines()):
            sheet.write_row(number, 0, line.split(","))
    return content.getvalue()


def test_any_readable_format_is_matched_and_a_taken_name_is_numbered(visitor):
    contents = {
        "Zoë.XLSX": workbook(),
        "a.tsv": CONTACTS.replace(b",", b"\t"),
        "a.txt": CONTACTS.replace(b",", b";"),
        "a.csv.gz": gzip.compress(CONTACTS),
        "a.jsonl": b'{"first_name": "Wei", "last_name": "Okafor", "email": "wei@example.net"}',
    }
    for name, content in contents.items():
        page = settled(visitor, visitor.upload(content, name))
        assert (found("<h1>(.*)</h1>", page), "1 of 1 contact matched" in page.text) == (name, True)
    assert "<h1>a (2).tsv</h1>" in settled(visitor, visitor.upload(contents["a.tsv"], "a.tsv")).text


def test_result_is_paged_under_its_filter(visitor):
    rows = b"Wei,Okafor,wei@example.net\nAda,Quill,\n" * 59
    page = settled(visitor, visitor.upload(CONTACTS + rows))
    first = visitor.get(page.url, params={"status": "matched"})
    second = visitor.get(found(r'rel="next" href="([^"]+)"', first))
    assert "1 to 50 of 60" in first.text
    assert "51 to 60 of 60" in second.text
    assert "Quill" not in first.text + second.text


@pytest.mark.parametrize(
    ("content", "fields", "status", "cause"),
    [
        (b"", {}, 400, "is empty"),
        (b"x" * ((2 << 20) + 1), {}, 413, "at most 2,097,152 bytes"),
        (CONTACTS, {"match_logic": "LUCK"}, 400, "match logic"),
        (CONTACTS, {"name": "n" * 256}, 400, "1 to 255 characters"),
        (CONTACTS, {"name": "n" * 20_000}, 413, "fields have at most"),
        (CONTACTS, {"filename": ""}, 400, "Choose a file"),
    ],
    ids=["empty", "large", "logic", "name", "fields", "none"],
)
def test_refused_upload_leaves_nothing(visitor, site, content, fields, status, cause):
    answer = visitor.upload(content, **fields)
    assert (answer.status_code, cause in answer.text) == (status, True)
    assert "No files yet" in visitor.get("/").text
    assert arriving(site) == []


def test_form_without_its_end_is_refused(visitor):
    body = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.csv"\r\n\r\n' + CONTACTS
    kind = {"Content-Type": "multipart/form-data; boundary=b"}
    assert "did not arrive whole" in visitor.post(visitor.upload_path(), content=body, headers=kind).text


def test_upload_counts_toward_the_account_while_it_arrives_and_not_once_it_is_cut(visitor, site):
    with begin_upload(site, visitor, 2 << 20):
        wait_until(lambda: arriving(site))
        with begin_upload(site, visitor, 2 << 20) as second:
            assert second.recv(12) == b"HTTP/1.1 413"
    wait_until(lambda: not arriving(site))
    assert "No files yet" in visitor.get("/").text
    assert [visitor.upload(b"x" * (2 << 20)).status_code for _ in range(2)] == [303, 413]


def test_a_damaged_lookup_does_not_hide_the_others(visitor, site):
    (junk := next(site.home.rglob("networks.sqlite")).with_name("junk.sqlite")).write_text("junk" * 100)
    text = visitor.get("/lookups").text
    junk.unlink()
    assert "1 more cannot be read" in text and "/lookups/networks" in text


def test_lookup_is_searched_by_words_and_by_address(visitor):
    for search in ("MADRID", "10.1.2.3"):
        text = visitor.get("/lookups/networks", params={"q": search}).text
        assert re.findall(r'scope="row">([^<]*)', text) == ["10.1.0.0/16"]
    assert "No row fits" in visitor.get("/lookups/networks?q=%00%25").text
    assert visitor.get("/lookups/absent").status_code == 404


def test_schema_is_shown_without_its_secrets_and_has_each_shuttle(visitor, site, examples):
    listing = visitor.get("/schemas")
    page = visitor.get(path := found(r'href="([^"]+)">Shop<', listing))
    for shown in ("device_id", "list&lt;string&gt;", "in(EUR,KRW,USD)", "tap.product", "The iPhone app"):
        assert shown in page.text
    for secret in (site.token, "collected", str(site.home.parent)):
        assert secret not in page.text + listing.text
    for language in generation.LANGUAGES:
        archive = zipfile.ZipFile(io.BytesIO(visitor.get(f"{path}/{language}").content))
        texts = {name: archive.read(name).decode() for name in archive.namelist()}
        assert texts == generation.render(examples / "shuttle/shop.yaml", language)
    assert [visitor.get(path + rest).status_code for rest in ("/cobol", "?revision=9")] == [404, 404]


def test_users_text_stays_text(visitor, new_visitor, site):
    content = f"first_name,last_name,email,{HOSTILE}\n{HOSTILE},Okafor,wei@example.net,{HOSTILE}\n"
    result = settled(visitor, visitor.upload(content.encode(), HOSTILE, dataset=HOSTILE))
    dataset = found(r'href="(/datasets/[^"]+)"', result)
    failed = settled(visitor, visitor.upload(b"a\n1\n"))
    with site.store.writing() as session:
        file = session.get(DatasetFile, uuid.UUID(failed.url.path.rpartition("/")[2]))
        file.become(Status.MATCHING_ERROR, HOSTILE)
    site.run("lookup", "load", "odd", Path(write("odd.csv", content)).absolute(), "--key", HOSTILE)
    schema = log_schema(field("note", description=HOSTILE), id="Odd", description=HOSTILE)
    site.run("shuttle", "publish", Path(write("odd.yaml", yaml.dump(schema))).absolute(), "--to", "odd/")
    paths = ["/", "/datasets", dataset, f"{dataset}/delete", result.url, f"{result.url}/delete", failed.url]
    paths += ["/lookups", "/lookups/odd", "/schemas", found(r'href="([^"]+)">Odd<', visitor.get("/schemas"))]
    pages = [visitor.get(path) for path in paths]
    pages += [visitor.get(path, params={"q": HOSTILE}) for path in (result.url, "/lookups/networks")]
    pages += [visitor.submit("/datasets", name=HOSTILE), new_visitor(False).log_in(HOSTILE, next=HOSTILE)]
    for page in pages:
        assert (ESCAPED in page.text, "<img src=x" in page.text) == (True, False), page.url


def test_a_result_names_the_sheets_left_unread_and_the_form_can_choose_one(visitor):
    def result(**fields):
        path = visitor.upload(two_sheets(), "leads.xlsx", **fields).headers["location"]
        wait_until(lambda: "Match rate" in visitor.get(path).text)
        return visitor.get(path).text

    page = result()
    assert "Notes from reading" in page and "West" in page and "Okafor" not in page
    assert "1 note" in visitor.get("/").text
    assert "Okafor" in result(sheet="West", header_row="")
