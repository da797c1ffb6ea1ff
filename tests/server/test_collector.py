import base64
import json
import runpy
import shutil
import socket
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest

from rowmill import generate_shuttle
from rowmill.collector.published import published
from rowmill.collector.publishing import publish
from rowmill.collector.spool import LogSpool, read_segment
from rowmill.server.collector import MAX_BODY_BYTES, MAX_REQUESTS
from rowmill.support.keys import KeyRing, generate_key
from tests.support.collector import batch, rows
from tests.support.logs import log, schema
from tests.support.loopback import wait_until
from tests.support.server import Server

CANARY = "canary-4f9c"
ORIGIN = "https://shop.example.org"


def logged(**header):
    return json.dumps({"properties": log(**header)}).encode()


@pytest.fixture
def web(server):
    with httpx.Client(base_url=f"{server.url}/log", timeout=60) as client:
        yield client


@pytest.fixture
def new_schema(server):
    """Publishes one that no other test has."""

    def new(to="table/", **settings):
        return publish(server.store, schema(id=f"Shop{uuid.uuid4().hex}"), to, **{"every": 0} | settings)

    return new


def state(server, publication):
    return next(each for each in published(server.store) if each.id == publication.id)


def test_every_route_takes_logs_as_rake_sends_them(server, web, new_schema):
    shop = new_schema()
    body, url = batch(logged(token=shop.token, device_id="???>>>")), f"/putlog/client/{shop.token}"
    as_android = web.post(
        url, content=iter([body[:9], body[9:]]), headers={"Content-Type": "application/json"}
    )
    as_web = web.post(url, content=body, headers={"Content-Type": "text/plain", "Origin": ORIGIN})
    assert as_android.status_code == as_web.status_code == 200
    assert as_web.headers["Access-Control-Allow-Origin"] == ORIGIN
    older = [
        web.post("/track", data={"compress": "plain", "data": base64.encodebytes(body).decode()}),
        web.post("/track", content=b"data=" + base64.b64encode(body)),
        web.post("/trackJson", json={"compress": "plain", "data": json.loads(body)}),
    ]
    assert [each.text for each in older] == ["1\n"] * 3
    wait_until(lambda: state(server, shop).delivered == 5)
    assert [row[4] for row in rows()] == ["???>>>"] * 5


def test_a_preflight_allows_credentials(web):
    asked = {"Origin": ORIGIN, "Access-Control-Request-Headers": "content-type"}
    headers = web.options("/putlog/client/any", headers=asked).raise_for_status().headers
    allowed = [headers[f"Access-Control-Allow-{each}"] for each in ("Origin", "Credentials", "Headers")]
    assert allowed == [ORIGIN, "true", "content-type"]


def test_what_can_never_be_taken_is_refused_for_good(web, new_schema):
    assert web.post("/putlog/client/unknown", content=batch(logged())).status_code == 404
    assert [web.post("/track", content=body).text for body in (b"", b"data=%ff", b"data=e")] == ["-1\n"] * 3
    too_large = b" " * (MAX_BODY_BYTES + 1)
    assert web.post(f"/putlog/client/{new_schema().token}", content=too_large).status_code == 413


def test_a_batch_is_parted_by_its_logs_tokens_and_a_broken_one_is_kept(server, web, new_schema):
    one, other = new_schema("one/"), new_schema("other/")
    mixed = batch(*(logged(token=token) for token in (one.token, "unknown", other.token, [])))
    assert web.post("/trackJson", content=mixed).text == "-1\n"
    assert web.post("/trackJson", content=batch(logged(token=one.token))[:-3]).text == "1\n"
    wait_until(lambda: state(server, one).rejected == state(server, other).delivered == 1)
    assert len(rows("one")) == len(rows("other")) == 1


def test_an_output_that_is_down_fills_only_its_own_spool_and_loses_nothing(server, web, new_schema):
    Path("disk").mkdir()
    down, up = new_schema("disk/table/", max_waiting_mib=1), new_schema()
    shutil.rmtree("disk")
    large = batch(logged(device_id="x" * 500_000))
    assert [web.post(f"/putlog/client/{down.token}", content=large).status_code for _ in "123"] == [
        200,
        200,
        503,
    ]
    with ThreadPoolExecutor(8) as pool:
        bodies = [batch(logged(width=number)) for number in range(100)]
        answers = pool.map(lambda body: web.post(f"/putlog/client/{up.token}", content=body), bodies)
        assert {answer.status_code for answer in answers} == {200}
    wait_until(lambda: state(server, up).delivered == 100 and state(server, down).error)
    assert sorted(int(row[5]) for row in rows()) == list(range(100))
    Path("disk").mkdir()
    wait_until(lambda: state(server, down).delivered == 2)


def test_too_many_requests_in_flight_get_503_while_the_api_answers(server, web, api, new_schema):
    url = f"/putlog/client/{new_schema().token}"
    with ExitStack() as slow_senders:
        for _ in range(MAX_REQUESTS):
            sender = slow_senders.enter_context(socket.create_connection(("127.0.0.1", server.port)))
            sender.sendall(f"POST /log{url} HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\n[".encode())
        wait_until(lambda: web.post(url).status_code == 503)
        assert api.get("/v1/dataset/").status_code == 200
    wait_until(lambda: web.post(url).status_code == 200)


def test_a_shuttles_logs_survive_a_kill_and_no_marked_value_is_ever_in_clear():
    def assert_no_canary():
        files = [
            each for folder in (server.home, Path("table")) for each in folder.rglob("*") if each.is_file()
        ]
        assert [each for each in [server.log, *files] if CANARY.encode() in each.read_bytes()] == []

    marked, keys = schema(["device_id"]), generate_key("shop.key")
    generate_shuttle(marked, "python", "app")
    shuttle = runpy.run_path("app/shop_sentinel_shuttle.py")["ShopSentinelShuttle"]
    good, bad = (
        shuttle()
        .log_time("20261201140000000")
        .device_id(CANARY)
        .setBodyOf_item__(number)
        .toJSONString()
        .encode()
        for number in (1, 0)
    )
    with Server() as server:
        shop = publish(server.store, marked, "table/", key_file="shop.key", every=3600)
        for body in (batch(good, bad), batch(good)[:-1], batch(good)):
            httpx.post(f"{server.url}/log/putlog/client/{shop.token}", content=body).raise_for_status()
        server.kill()
        assert_no_canary()
        (segment,) = LogSpool(server.store, "Shop").folder.glob("*.open")
        assert segment.read_bytes().count(b" rm1.") == len(list(read_segment(segment, keys))) == 3
        publish(server.store, marked, every=0)
        server.start()
        wait_until(lambda: state(server, shop).rejected == 2)
    assert [KeyRing.read("shop.key").decrypt(row[4]) for row in rows()] == [CANARY] * 2
    assert_no_canary()
    assert shop.token not in server.log.read_text()
