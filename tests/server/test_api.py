"""The matching API's states, limits and walls, on both databases."""

import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from urllib.parse import urlsplit

import httpx
import pytest
from sqlalchemy import update

from rowmill.database.base import now
from rowmill.database.datasets import DatasetFile, NightlyFile, Status
from rowmill.datasets import locations, uploads
from rowmill.server.options import ServerOptions
from rowmill.server.site import Site

CONTACTS = b"first_name,last_name,city\r\nAnn,Lee,Oslo\r\n"
MIB = 1 << 20


def started(api, **settings):
    api.steer(file_id := api.new_file(**settings), "initiate").raise_for_status()
    return file_id


def put_in(server, file_id, status):
    with server.store.writing() as session:
        session.get(DatasetFile, uuid.UUID(file_id)).become(status)


def finished(server, api, name="contacts.csv", days=()):
    """With downloads whose content is their own name."""
    file_id = started(api, name=name)
    locations.matched_path(server.store, file_id).write_text("matched")
    put_in(server, file_id, Status.MATCHING_FINISHED)
    with server.store.writing() as session:
        for day in days:
            for kind in ("delta", "trigger"):
                session.add(row := NightlyFile(file_id=uuid.UUID(file_id), kind=kind, day=day, rows=1))
                locations.nightly_path(server.store, row).write_text(f"{kind} {day}")
    return file_id


def test_pages_follow_on_even_when_the_client_repeats_its_filter(api):
    names = [f"file {number}" for number in range(5)]
    for name in names:
        api.new_file(name, dataset="d é")
    found, query = [], "page_size=2"
    while query:
        page = api.get(f"/v1/dataset-file/?{query}&dataset_name=d+%C3%A9").json()
        found += [each["name"] for each in page["results"]]
        query = page["next"] and urlsplit(page["next"]).query
    assert (found, page["count"], page["previous"].count("dataset_name")) == (names, 5, 1)


@pytest.mark.parametrize("name", ["lead", "LEADS", "%", "", "a\0", "x" * 300])
def test_a_filter_is_exact(api, name):
    api.new_file(dataset="leads")
    assert api.get("/v1/dataset/", params={"name": name}).json()["count"] == 0


def test_a_name_is_taken_once_however_many_ask_at_once(api):
    with ThreadPoolExecutor(8) as pool:
        codes = pool.map(lambda _: api.post("/v1/dataset/", json={"name": "a"}).status_code, range(8))
    assert sorted(codes) == [201] + [409] * 7


@pytest.mark.parametrize(
    "body", [b'{"name":"\\u0000"}', b'{"name":"\\ud800"}', b'{"name":" "}', b"{", b"\xff"]
)
def test_a_bad_name_is_refused_in_json(api, body):
    response = api.post("/v1/dataset/", content=body, headers={"Content-Type": "application/json"})
    assert response.status_code in (400, 422) and response.json()["detail"]


def test_names_never_become_paths_or_headers(server, api):
    file_id = finished(server, api, '../../a"\r\nX: 1.csv')
    response = httpx.get(api.file(file_id)["download_url"])
    assert response.headers["content-disposition"] == 'attachment; filename="a-X-1-matched.csv"'


@pytest.mark.parametrize(
    "status",
    [
        Status.UPLOAD_NOT_STARTED,
        Status.UPLOAD_IN_PROGRESS,
        Status.VALIDATION_ERROR,
        Status.MATCHING_ERROR,
        Status.MATCHING_FINISHED,
    ],
)
def test_each_call_of_an_upload_is_refused_outside_its_state(server, api, status):
    part = api.send_part(file_id := started(api), 1, CONTACTS)
    calls = {
        "initiate": lambda: api.steer(file_id, "initiate"),
        "put": lambda: api.put(part["upload_url"], content=CONTACTS),
        "confirm": lambda: api.patch(
            f"/v1/dataset-file-upload-part/{part['dataset_file_upload_part_id']}/", json={"etag": ""}
        ),
        "announce": lambda: api.post(
            "/v1/dataset-file-upload-part/",
            json={"dataset_file_id": file_id, "part_number": 2, "md5": part["md5"]},
        ),
        "complete": lambda: api.steer(file_id, "complete"),
        "abort": lambda: api.steer(file_id, "abort"),
    }
    allowed = {Status.UPLOAD_NOT_STARTED: {"initiate"}, Status.UPLOAD_IN_PROGRESS: set(calls) - {"initiate"}}
    put_in(server, file_id, status)
    for name in set(calls) - allowed.get(status, set()):
        response = calls[name]()
        assert (response.status_code, status in response.json()["detail"]) == (409, True), name
    assert api.file(file_id)["status"] == status
    assert bool(api.file(file_id)["download_url"]) == (status == Status.MATCHING_FINISHED)


def test_a_complete_upload_cannot_change(api):
    part = api.send_part(file_id := started(api), 1, CONTACTS)
    assert api.steer(file_id, "complete").json()["status"] == "VALIDATION_IN_PROGRESS"
    assert [api.steer(file_id, verb).status_code for verb in ("initiate", "abort", "complete")] == [409] * 3
    assert api.put(part["upload_url"], content=CONTACTS).status_code in (404, 409)


def test_an_upload_is_complete_only_with_every_part_confirmed(api):
    api.send_part(file_id := started(api), 3, b"c")
    second = api.announce(file_id, 2, b"b")
    assert api.put(second["upload_url"], content=b"x").status_code == 400
    confirm = f"/v1/dataset-file-upload-part/{second['dataset_file_upload_part_id']}/"
    assert api.patch(confirm, json={"etag": "any"}).status_code == 409
    api.put(second["upload_url"], content=b"b").raise_for_status()
    assert api.patch(confirm, json={"etag": '"wrong"'}).status_code == 400
    assert api.steer(file_id, "complete").json()["detail"].endswith(": 1, 2")


@pytest.mark.parametrize("how", ["abort", "idle"])
def test_an_abandoned_upload_leaves_no_bytes_and_its_urls_stay_dead(server, api, how):
    part = api.send_part(file_id := started(api), 1, CONTACTS)
    if how == "abort":
        api.steer(file_id, "abort").raise_for_status()
    else:
        with server.store.writing() as session:
            own = DatasetFile.id == uuid.UUID(file_id)
            session.execute(update(DatasetFile).where(own).values(modified=now() - timedelta(hours=25)))
        uploads.abort_idle(server.store)
    assert list(locations.parts_folder(server.store, file_id).glob("*")) == []
    api.steer(file_id, "initiate").raise_for_status()
    assert api.put(part["upload_url"], content=CONTACTS).status_code == 404


@pytest.mark.parametrize("what", ["dataset-file", "dataset"])
def test_a_delete_takes_the_bytes_and_the_downloads_with_it(server, api, what):
    file = api.file(file_id := finished(server, api, days=[date(2026, 1, 1)]))
    delta = api.get("/v1/dataset-delta-file/?dataset_name=leads&dataset_file_name=contacts.csv").json()
    assert api.delete(f"/v1/{what}/{file[what.replace('-', '_') + '_id']}/").status_code == 204
    assert list((server.store.folder / "files").glob(f"{file_id}*")) == []
    assert [httpx.get(each["download_url"]).status_code for each in (file, delta)] == [404, 404]


@pytest.mark.parametrize(("route", "kind"), [("dataset-delta-file", "delta"), ("trigger-file", "trigger")])
def test_nightly_files_are_listed_newest_first_and_the_page_links_the_newest(server, api, route, kind):
    finished(server, api, days=[date(2026, 1, 2), date(2026, 1, 3), date(2026, 1, 1)])
    page = api.get(
        f"/v1/{route}/?dataset_name=leads&dataset_file_name=contacts.csv&page_size=2&page=2"
    ).json()
    assert [httpx.get(each["download_url"]).text for each in (page, *page["results"])] == [
        f"{kind} 2026-01-03",
        f"{kind} 2026-01-01",
    ]


def test_a_signed_url_fits_one_object_and_expires(server, api):
    url, other = (api.file(finished(server, api, name))["download_url"] for name in "ab")
    (path, query), other_path = urlsplit(url)[2:4], urlsplit(other).path
    site, past = Site(server.store, ServerOptions()), int(time.time()) - 1
    wrong = [
        f"{other_path}?{query}",
        f"{path}?{query.replace('expires=', 'expires=1')}",
        f"{path}?expires={past}&signature={site.signature(f'GET {path} {past}')}",
        f"{path.replace('matched', 'nightly')}?{query}",
    ]
    assert httpx.get(url).text == "matched"
    assert [api.get(each).status_code for each in wrong] == [403] * 4
    first, second = (api.announce(started(api, name=name), 1, b"a") for name in "cd")
    swapped = f"{urlsplit(second['upload_url']).path}?{urlsplit(first['upload_url']).query}"
    assert api.put(swapped, content=b"a").status_code == 403


def test_requests_parts_and_accounts_have_limits(api):
    assert api.post("/v1/dataset/", json={"name": "x" * MIB}).status_code == 413
    api.send_part(file_id := started(api), 1, bytes(2 * MIB))
    for size, limit in ((2 * MIB + 1, "a part has"), (MIB + 1, "an account's")):
        response = api.put(api.announce(file_id, 2, bytes(size))["upload_url"], content=bytes(size))
        assert response.status_code == 413 and limit in response.json()["detail"]
    api.delete(f"/v1/dataset-file/{file_id}/")
    api.send_part(started(api), 1, bytes(2 * MIB))


def test_to_another_account_every_route_answers_as_if_nothing_were_there(server, api, stranger):
    finished(server, api, "done.csv", [date(2026, 1, 1)])
    part = api.send_part(file_id := started(api), 1, CONTACTS)
    before = api.get("/v1/dataset-file/", params={"name": "contacts.csv"}).json()
    real = {"dataset_id": before["results"][0]["dataset_id"], "file_id": file_id}
    real |= {"part_id": part["dataset_file_upload_part_id"], "dataset": "leads", "file": "done.csv"}
    invented = {name: str(uuid.uuid4()) for name in real}

    def ask(client, method, path, ids):
        names = {"name": ids["dataset"], "dataset_name": ids["dataset"], "dataset_file_name": ids["file"]}
        body = {"dataset_id": ids["dataset_id"], "dataset_file_id": ids["file_id"], "name": ids["file"]}
        body |= {"part_number": 1, "md5": part["md5"], "etag": ""}
        response = client.request(method, path.format(**ids), params=names, json=body)
        return response.status_code, response.text

    paths = api.get("/openapi.json").json()["paths"]
    routes = [(method, path) for path in paths if path.startswith("/v1/") for method in paths[path]]
    assert len(routes) >= 15
    with httpx.Client(base_url=server.url) as nobody:
        for method, path in routes:
            assert ask(nobody, method, path, real)[0] == 401
            if (method, path) != ("post", "/v1/dataset/"):
                assert ask(stranger, method, path, real) == ask(stranger, method, path, invented), path
    assert stranger.get("/v1/dataset-file/").json()["count"] == 0
    assert stranger.post("/v1/dataset/", json={"name": "leads"}).status_code == 201
    assert api.get("/v1/dataset-file/", params={"name": "contacts.csv"}).json() == before
