"""What reaches the server, and what happens when an upload fails."""

import csv
import io
import json
import os
import pty
import signal
import threading
import tracemalloc
from contextlib import suppress

import pytest
import xlsxwriter

from rowmill.client import MatchingClient
from rowmill.client.progress import Silence
from tests.support.lists import TWO_STRAY_QUOTES, two_sheets
from tests.support.loopback import wait_until
from tests.support.running import files, start, write

HEADER = "first_name,last_name,city"
CONTACTS = f"{HEADER}\nAnn,Lee,Oslo\n"
UPLOAD = "dataset-file upload DF PATH in.csv"
WORDS = ["aidentified", "dataset-file", "upload", "--dataset-name=d", "--dataset-file-name=f"]


def rows_of(text, **dialect):
    return list(csv.reader(io.StringIO(text, newline=""), **dialect))


def wide(mib):
    return HEADER + "\r\n" + f"Ann,Lee,{'é' * 32_768}\r\n" * 16 * mib


@pytest.mark.parametrize(
    ("flags", "dialect", "row"),
    [
        (r"--csv-delimiter '\t'", {"delimiter": "\t"}, "Ann\t Lee \tOslo, NO"),
        ('--csv-quotechar "\'"', {"quotechar": "'"}, "'A,nn','O''Lee',\"Oslo\""),
        ("--csv-quoting none", {"quoting": csv.QUOTE_NONE}, '"Ann,Lee","Oslo'),
        ("--csv-quoting all", {"quoting": csv.QUOTE_ALL}, '"Ann","L\re\ne",""'),
        (r"--csv-escapechar '\'", {"escapechar": "\\"}, r'A\,nn,"L\"ee",Os\\lo'),
        (
            r"--csv-escapechar '\' --csv-no-doubleq",
            {"escapechar": "\\", "doublequote": False},
            r'A,"\"L\"",""',
        ),
        ("--csv-skip-initial-space", {"skipinitialspace": True}, 'Ann,  "Lee, Jr", Oslo'),
        ("", {}, "A\u2028n\x85n,L\x0be\x0ce,Os\x1clo"),
    ],
)
def test_csv_flags_mean_what_they_mean_to_python(relay, aid, flags, dialect, row):
    text = f"{HEADER.replace(',', dialect.get('delimiter', ','))}\n{row}\n"
    write("in.csv", text)
    assert aid(f"{UPLOAD} {flags}").exit_code == 0
    assert rows_of(relay.uploaded().decode()) == rows_of(text, **dialect)


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        ('\ufeff"first_name",last_name,city\nZoë,Lee,Oslo'.encode(), "--csv-encoding UTF-8"),
        ("My leads\n\nfirst_name;last_name;city\r\rZoë;Lee;Oslo\r\r".encode(), ""),
        (f"{HEADER}\nZoë,Lee,Oslo\n".encode("utf-16"), "--csv-encoding utf-16"),
        (f"{HEADER}\nZoë,Lee,Oslo\n".encode("cp1252"), "--csv-encoding cp1252 --no-validate"),
    ],
)
def test_a_list_as_people_save_it_arrives_plain(relay, aid, content, flags):
    write("in.csv", content)
    assert aid(f"{UPLOAD} {flags}").exit_code == 0
    assert relay.uploaded().decode() == f"{HEADER}\r\nZoë,Lee,Oslo\r\n"


@pytest.mark.parametrize("flags", ["", "--no-validate"])
@pytest.mark.parametrize("name", ["in.json", "in.jsonl"])
def test_json_arrives_as_csv_in_its_own_order(relay, aid, name, flags):
    rows = [("Zoë", "Lee", 10001), ("Ann", "Lee", "02186")]
    records = [dict(zip(["first_name", "last_name", "zip"], row, strict=True)) for row in rows]
    write(name, json.dumps(records) if name == "in.json" else "\n".join(map(json.dumps, records)))
    assert aid(f"dataset-file upload DF PATH {name} {flags}").exit_code == 0
    assert relay.uploaded().decode() == "first_name,last_name,zip\r\nZoë,Lee,10001\r\nAnn,Lee,02186\r\n"


@pytest.mark.parametrize("separator", ["\t", ";"])
def test_a_tsv_file_arrives_as_csv(relay, aid, separator):
    write("in.tsv", CONTACTS.replace(",", separator))
    assert aid("dataset-file upload DF PATH in.tsv").exit_code == 0
    assert rows_of(relay.uploaded().decode()) == rows_of(CONTACTS)


def test_a_workbook_arrives_as_csv(relay, aid):
    with xlsxwriter.Workbook("in.xlsx") as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(
            [["First Name", "Surname", "Zip"], ["Ann", "Lee", 90210], ["B", "E", "01"]]
        ):
            sheet.write_row(number, 0, row)
    assert aid("dataset-file upload DF PATH in.xlsx").exit_code == 0
    assert relay.uploaded() == b"First Name,Surname,Zip\r\nAnn,Lee,90210\r\nB,E,01\r\n"


@pytest.mark.parametrize(
    ("content", "flags", "told"),
    [
        (f"{CONTACTS}\nBo,,Rome\nCy,Ek\n", "", ["2 rows", "line 4: last_name", "line 5: has 2 fields"]),
        (f"{CONTACTS}Ann,Lee,José".encode("cp1252"), "", ["line 3: ", "UTF-8"]),
        (f"{CONTACTS}Ann,Lee,José".encode("cp1252"), "--no-validate", ["line 3: ", "UTF-8"]),
        (f'{CONTACTS}Ann,"Lee,Oslo\n', "--no-validate", ["line 3: has a stray quote"]),
        ("colour,size\nred,big\n", "", ["suits no match logic", "EMAIL matching needs"]),
        ("", "", ["empty"]),
        (CONTACTS, "--csv-encoding rot13", ["Unknown csv-encoding 'rot13'"]),
        (CONTACTS, "--upload-part-size 4", ["must be greater than 5 Mb"]),
    ],
)
def test_faults_are_told_before_any_login(aid, content, flags, told):
    write("in.csv", content)
    result = aid(f"{UPLOAD} {flags}")
    assert result.exit_code == 1 and [each for each in told if each not in result.stderr] == []
    assert files() == ["in.csv"]


def test_no_parts_at_once_is_refused(aid):
    write("in.csv", CONTACTS)
    assert "--concurrent-uploads takes" in aid(f"{UPLOAD} --concurrent-uploads 0").stderr


def test_a_list_is_held_to_its_dataset_files_match_logic(relay, api, aid):
    write("in.csv", "first_name,last_name,email\nAnn,,ann@example.com\n")
    assert "line 2: last_name" in aid(UPLOAD).stderr and not relay.seen("POST", "initiate")
    api.new_file("g", "d", match_logic="EMAIL")
    assert aid(f"{UPLOAD} --dataset-file-name g").exit_code == 0


def test_without_validation_the_server_names_the_lines_of_the_users_file(relay, aid):
    write(
        "in.csv", 'My leads\n\nfirst_name;last_name;city\nAnn;"L\ne";Oslo\n\nBo;;Rome\nCy;Ek\n;;\n;Li;Bern\n'
    )
    result = aid(f"{UPLOAD} --no-validate --wait")
    told = ["VALIDATION_ERROR", "line 7: last_name", "line 8: has 2 fields", "line 10: first_name"]
    assert result.exit_code == 1 and [each for each in told if each not in result.stderr] == []


def test_more_rows_than_the_original_takes_are_uploaded(relay, aid):
    write("in.csv", CONTACTS + "A,B,C\n" * 500_000)
    relay.on("POST", "complete", lambda request: request.reply())
    assert aid(UPLOAD).exit_code == 0 and relay.uploaded().count(b"\r\n") == 500_002


def test_a_part_is_not_held_in_memory(matching_server, api):
    class Tracing(Silence):
        def advance(self, doing, share):
            if "read" in doing:
                tracemalloc.start()
                tracemalloc.clear_traces()
            else:
                held.append(tracemalloc.get_traced_memory()[0])

    held, client = [], MatchingClient(matching_server.url, progress=Tracing())
    try:
        client.upload("d", "f", write("in.csv", wide(5)), part_mib=6)
    finally:
        tracemalloc.stop()
    assert len(held) > 4 and max(held) < 4 << 20


def test_each_part_is_retried_alone_and_carries_no_token(relay, api, aid):
    write("in.csv", wide(6))
    relay.on("PUT", "/upload/", None, 503, "lose", "drop")
    assert aid(f"{UPLOAD} --upload-part-size 5 --concurrent-uploads 1").exit_code == 0
    first, *others = relay.seen("PUT", "/upload/")
    assert (len(first.body), len(others), first.body + others[-1].body) == (5 << 20, 4, wide(6).encode())
    assert "Authorization" not in first.headers


@pytest.mark.parametrize("fate", ["lose", "drop"])
def test_an_upload_survives_the_loss_of_each_of_its_calls(relay, api, aid, fate):
    write("in.csv", CONTACTS)
    for method, word in [("POST", "initiate"), ("POST", "-part"), ("PATCH", "-part"), ("POST", "complete")]:
        relay.on(method, word, fate)
    assert "MATCHING_FINISHED" in aid(f"{UPLOAD} --wait").stdout


@pytest.mark.parametrize(("method", "word"), [("PUT", "/upload/"), ("PATCH", "-part"), ("POST", "complete")])
def test_a_failed_upload_is_aborted(relay, api, aid, method, word):
    write("in.csv", CONTACTS)
    relay.on(method, word, 400)
    assert (aid(UPLOAD).exit_code, api.status()) == (1, "UPLOAD_NOT_STARTED")


def test_the_servers_limit_on_a_part_is_told(matching_server, api, aid):
    write("in.csv", wide(12))
    assert "413 a part has at most" in aid(f"--url {matching_server.url} {UPLOAD}").stderr


def test_a_failed_abort_does_not_hide_the_first_error(relay, aid):
    write("in.csv", CONTACTS)
    relay.on("PUT", "/upload/", 403)
    relay.on("POST", "abort", 400)
    notice, error = aid(UPLOAD).stderr.splitlines()
    assert "could not be aborted" in notice and "Unable to upload file part 1: 403" in error


@pytest.mark.parametrize("fate", [None, "lose"])
def test_an_upload_that_another_has_begun_is_left_alone(relay, api, aid, fate):
    write("in.csv", CONTACTS)
    api.steer(api.file_id, "initiate")
    relay.on("POST", "initiate", fate)
    assert (aid(UPLOAD).exit_code, api.status()) == (1, "UPLOAD_IN_PROGRESS")
    assert "UPLOAD_NOT_STARTED" in aid("dataset-file abort DF").stdout


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_aborts_the_upload(relay, api, number):
    relay.on("PUT", "/upload/", lambda request: request.rfile.read(1))
    with start(*WORDS, "--dataset-file-path", write("in.csv", CONTACTS)) as process:
        wait_until(lambda: relay.seen("PUT", "/upload/"))
        process.send_signal(number)
        assert b"stopped by" in process.communicate()[1]
    assert (process.returncode, api.status()) == (1, "UPLOAD_NOT_STARTED")


def test_a_terminal_shows_a_bar(relay):
    relay.on("POST", "initiate", lambda request: threading.Event().wait(0.7))
    screen, terminal = pty.openpty()
    with start(*WORDS, "--dataset-file-path", write("in.csv", CONTACTS), stderr=terminal):
        os.close(terminal)
        shown = b""
        with open(screen, "rb", 0) as reader, suppress(OSError):
            while block := reader.read(4096):
                shown += block
    assert b"MiB uploaded" in shown


def test_what_the_client_passed_over_is_told_and_stays_with_the_file(relay, aid):
    write("in.xlsx", two_sheets())
    file = MatchingClient().upload("d", "f", "in.xlsx")
    assert "West" in file["notes"][0]
    assert aid("dataset-file download DF PATH out.csv --wait").stderr.count("West") == 1


@pytest.mark.parametrize("validation", ["", "--no-validate"])
@pytest.mark.parametrize(
    ("content", "flag", "fault"),
    [
        (TWO_STRAY_QUOTES, "--multiline", "line 2: looks like rows merged"),
        (f"{CONTACTS}Total,1,1\n", "--skip-footer 0", "line 3: looks like totals"),
    ],
    ids=["quotes", "totals"],
)
def test_a_doubtful_row_stops_an_upload_until_a_flag_settles_it(relay, aid, validation, content, flag, fault):
    write("in.csv", content)
    assert fault in aid(f"{UPLOAD} {validation}").stderr
    assert "MATCHING_FINISHED" in aid(f"{UPLOAD} {validation} {flag} --wait").stdout


@pytest.mark.parametrize("reading", [{"max_columns": 10**9}, {"header_row": "x"}, {"encoding": "\0"}])
def test_the_api_refuses_reading_options_that_an_upload_cannot_have(api, reading):
    answer = api.post(f"/v1/dataset-file/{api.file_id}/initiate-upload/", json={"reading": reading})
    assert (answer.status_code, api.status()) == (400, "UPLOAD_NOT_STARTED")
