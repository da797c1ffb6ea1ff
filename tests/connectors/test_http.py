import gzip
import time
from base64 import b64encode
from email.utils import formatdate
from pathlib import Path

import pytest
import trustme

import rowmill
from rowmill.model.protocols import Context
from rowmill.support.retry import RetryPolicy, Transient, retry_after
from tests.support.loopback import free_port
from tests.support.running import files, joined, records
from tests.support.web import http_server

BODY = joined(records(3000))
DATE = "Tue, 01 Dec 2026 10:00:00 GMT"


def downloaded(url, **settings):
    rowmill.load(url, "out.jsonl", **settings)
    return Path("out.jsonl").read_bytes()


def fails(url, message, **settings):
    with pytest.raises(rowmill.RowmillError, match=message):
        rowmill.load(url, "out.jsonl", **settings)
    assert files() == []


@pytest.mark.parametrize("validator", [{"ETag": '"a"'}, {"Last_Modified": DATE}])
@pytest.mark.parametrize("body", [BODY, gzip.compress(BODY)], ids=["plain", "gzip"])
def test_a_download_resumes_where_it_broke_off(validator, body):
    step = len(body) // 4 + 1
    with http_server(lambda request: request.reply_in_range(body, most=step, **validator)) as server:
        assert downloaded(f"{server.url}/in.jsonl") == BODY
    assert [(request.headers["Range"], request.headers["If-Range"]) for request in server.requests[1:]] == [
        (f"bytes={step * part}-", *validator.values()) for part in (1, 2, 3)
    ]


def test_a_server_that_ignores_range_repeats_no_record():
    cuts = [None, 1000]
    with http_server(lambda request: request.reply(BODY, cut_at=cuts.pop(), ETag='"a"')) as server:
        assert downloaded(f"{server.url}/in.jsonl") == BODY


@pytest.mark.parametrize("honours_if_range", [True, False])
def test_a_body_that_changed_is_not_spliced(honours_if_range):
    def answer(request):
        if len(request.server.requests) == 1:
            request.reply(BODY, cut_at=1000, ETag='"a"')
        else:
            (request.reply if honours_if_range else request.reply_in_range)(BODY, ETag='"b"')

    with http_server(answer) as server:
        fails(f"{server.url}/in.jsonl", "has changed on the server")


def test_a_resume_at_another_place_is_refused():
    def answer(request):
        if "Range" in request.headers:
            request.reply(BODY[900:], 206, ETag='"a"', Content_Range=f"bytes 900-{len(BODY) - 1}/{len(BODY)}")
        else:
            request.reply(BODY, cut_at=1000, ETag='"a"')

    with http_server(answer) as server:
        fails(f"{server.url}/in.jsonl", "resumed at another place")


@pytest.mark.parametrize("headers", [{}, {"ETag": 'W/"a"', "Last_Modified": DATE}])
def test_a_cut_body_without_a_strong_validator_fails(headers):
    with http_server(lambda request: request.reply_in_range(BODY, most=1000, **headers)) as server:
        fails(f"{server.url}/in.jsonl", "broke before the end of the body after 1,000 bytes")


def test_a_chunked_body_without_its_last_chunk_fails():
    chunk = b"%x\r\n%s\r\n" % (len(BODY), BODY)
    headers = {"Content_Length": None, "Transfer_Encoding": "chunked"}
    with http_server(lambda request: request.reply(chunk, cut_at=len(chunk), **headers)) as server:
        fails(f"{server.url}/in.jsonl", "broke before the end")


def test_a_body_that_always_breaks_at_one_place_ends_the_run():
    with http_server(lambda request: request.reply(BODY, cut_at=1000, ETag='"a"')) as server:
        fails(f"{server.url}/in.jsonl", "gave up after 0.5 s", timeout=0.5)


def test_a_busy_server_is_asked_again():
    statuses = [200, 429, 503]
    with http_server(lambda request: request.reply(BODY, statuses.pop())) as server:
        assert downloaded(f"{server.url}/in.jsonl") == BODY


@pytest.mark.parametrize("status", [204, 206, 403, 404])
def test_any_other_status_than_200_fails_at_once(status):
    with http_server(lambda request: request.reply(status=status)) as server:
        fails(f"{server.url}/in.jsonl", f"answered {status}")
    assert len(server.requests) == 1


def test_an_unreachable_server_ends_the_run():
    fails(f"http://127.0.0.1:{free_port()}/in.jsonl", r"cannot connect \(Connection refused\)", timeout=0.3)


def test_credentials_do_not_follow_a_redirect_to_another_origin():
    with http_server(lambda request: request.reply(BODY)) as other:
        places = {"/a.jsonl": "/b", "/b": f"{other.url}/c"}
        with http_server(lambda request: request.reply(status=302, Location=places[request.path])) as first:
            assert downloaded(first.url.replace("//", "//ann:p%40%C3%A9@") + "/a.jsonl") == BODY
    login = "Basic " + b64encode("ann:p@é".encode()).decode()
    assert [request.headers["Authorization"] for request in first.requests + other.requests] == [
        login,
        login,
        None,
    ]


def test_redirects_are_bounded():
    with http_server(lambda request: request.reply(status=307, Location="/again")) as server:
        fails(f"{server.url}/in.jsonl", "more than 10 redirects")


def test_https_is_verified(monkeypatch, tmp_path_factory):
    authority = trustme.CA()
    with http_server(lambda request: request.reply(BODY), authority.issue_cert("127.0.0.1")) as server:
        fails(f"{server.url}/in.jsonl", "cannot trust .* SSL_CERT_FILE")
        authority.cert_pem.write_to_path(ca_file := tmp_path_factory.mktemp("ca") / "ca.pem")
        monkeypatch.setenv("SSL_CERT_FILE", str(ca_file))
        assert downloaded(f"{server.url}/in.jsonl") == BODY


def test_the_proxy_variables_are_honoured(monkeypatch):
    with http_server(lambda request: request.reply(BODY)) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        url = f"http://127.0.0.1:{free_port()}/in.jsonl"
        assert downloaded(url, timeout=1) == BODY
    assert proxy.requests[0].path == url


@pytest.mark.parametrize("with_length", [True, False])
def test_a_resumed_answer_that_ends_early_is_resumed_again(with_length):
    def answer(request):
        if "Range" not in request.headers:
            return request.reply(BODY, cut_at=1000, ETag='"a"')
        start = int(request.headers["Range"][6:-1])
        part = BODY[start : start + 50_000]
        end = start + len(part) if with_length else len(BODY)
        headers = {"Content_Range": f"bytes {start}-{end - 1}/{len(BODY)}", "ETag": '"a"'}
        return request.reply(
            part, 206, len(part), **headers, Content_Length=len(part) if with_length else None
        )

    with http_server(answer) as server:
        assert downloaded(f"{server.url}/in.jsonl") == BODY


def test_an_empty_gz_download_fails():
    with http_server(lambda request: request.reply()) as server:
        fails(f"{server.url}/in.jsonl.gz", "should be gzip, but is empty")


@pytest.mark.parametrize("as_date", [False, True])
def test_a_retry_waits_for_as_long_as_the_server_asks(as_date):
    header = formatdate(time.time() + 20, usegmt=True) if as_date else "20"
    pauses = []

    def work():
        if not pauses:
            raise Transient("busy", retry_after(header))

    RetryPolicy("a server", Context(print, print, timeout=30), pauses.append).call(work)
    assert pauses == [pytest.approx(20, abs=10)]


@pytest.mark.parametrize("header", [None, "", "soon", "-5", "Thu, 01 Jan 1970 00:00:00 GMT"])
def test_a_retry_after_that_names_no_future_time_asks_for_no_pause(header):
    assert retry_after(header) == 0


def test_a_download_is_not_retried_before_a_retry_after_that_is_past_the_timeout():
    with http_server(lambda request: request.reply(status=429, Retry_After=3600)) as server:
        with pytest.raises(rowmill.RowmillError, match=r"pause of 3,600 s.*--timeout"):
            rowmill.load(f"{server.url}/in.jsonl", "out.jsonl")
        assert len(server.requests) == 1


@pytest.mark.parametrize("same_port", [True, False])
def test_no_proxy_may_name_a_port(monkeypatch, same_port):
    def answer(request):
        request.reply(b'{"a":1}\n')

    with http_server(answer) as server, http_server(answer) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", f"127.0.0.1:{(server if same_port else proxy).server_port}")
        rowmill.load(f"{server.url}/in.jsonl", "out.jsonl")
        assert (len(server.requests), len(proxy.requests)) == ((1, 0) if same_port else (0, 1))


@pytest.mark.parametrize("cut_at", [8, 11])
def test_a_cut_body_without_a_length_fails(cut_at):
    cuts = [cut_at]

    def answer(request):
        request.reply(b"a,b\n1,2\n3,456\n", cut_at=cuts.pop() if cuts else 100, Content_Length=None)

    with http_server(answer) as server:
        with pytest.raises(rowmill.RowmillError, match=f"broke off after {cut_at} bytes"):
            rowmill.load(f"{server.url}/in.csv", "out.jsonl")
        assert rowmill.load(f"{server.url}/in.csv", "out.jsonl").delivered == 2


def test_a_body_without_a_length_may_differ_at_each_request():
    def answer(request):
        count = len(request.server.requests)
        request.reply(b'{"request":%d}\n' % count * count, cut_at=100, Content_Length=None)

    with http_server(answer) as server:
        assert rowmill.load(f"{server.url}/in.jsonl", "out.jsonl").delivered == 1
