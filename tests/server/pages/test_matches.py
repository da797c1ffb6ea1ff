import csv
from pathlib import Path

import pytest

from rowmill.server.pages import matches

HEADER = [
    "contact_row",
    "name",
    "note",
    "match_status",
    "match_id",
    "match_confidence",
    "match_reason",
    "ref_x",
]
NOTES = ["", 'said "hi",\nthen left', "Zoë (a+b)", "'+1 202"]


@pytest.fixture(params=[1, 300, 1 << 20])
def result(request, monkeypatch):
    monkeypatch.setattr(matches, "BLOCK", request.param)
    with open("result.csv", "w", newline="", encoding="utf-8") as file:
        rows = (
            [n, f"N{n}", NOTES[n % 4], "none" if n % 3 else "matched", "", "", "why", ""] for n in range(60)
        )
        csv.writer(file).writerows([HEADER, *rows])
    return Path("result.csv")


@pytest.mark.parametrize(
    ("status", "search", "expected"),
    [
        ("", "", range(60)),
        ("matched", "", range(0, 60, 3)),
        ("", '"HI", left', range(1, 60, 4)),
        ("matched", "ZOË (a+b)", range(6, 60, 12)),
        ("", "n42 zoë", [42]),
        ("", "match_reason", []),
        ("household", "", []),
    ],
)
def test_pages_hold_each_fitting_row_once_wherever_blocks_are_cut(result, status, search, expected):
    pages = [matches.find(result, status, search, slice(start, start + 25)) for start in (0, 25, 50)]
    assert [int(match.row) for page in pages for match in page] == list(expected)


def test_cells_are_shown_as_they_were_uploaded(result):
    assert [each.contact.get("note") for each in matches.find(result, "", "", slice(0, 4))] == [
        None,
        *NOTES[1:3],
        "+1 202",
    ]


def test_first_page_reads_no_further_than_it_needs(monkeypatch):
    monkeypatch.setattr(matches, "BLOCK", 100)
    Path("result.csv").write_bytes(b"a,match_status\n" + b"1,none\n" * 100 + b"\xff")
    assert len(matches.find(Path("result.csv"), "", "", slice(0, 10))) == 10
