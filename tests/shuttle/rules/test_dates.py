import calendar

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rowmill.shuttle.model import LogField
from rowmill.shuttle.rules.date_format import DateFormat
from rowmill.shuttle.rules.dates import hour_reader


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        ("yyyyMMddHHmmssSSS", ["20261231235959999"], ["20261231240000000", "2026123123595999", "0" * 17]),
        ("YYYYMMDDHHmmssSSS", ["20261231235959999"], ["20261131000000000", "20261231235960000"]),
        ("yyyy-MM-dd", ["2026-01-05"], ["2026-1-5", " 2026-01-05", "2026-01-05\n", "2026-01-0\u0665"]),
        ("d/M/yy", ["29/2/00", "05/01/26", "5/11/26"], ["29/2/26", "31/4/26", "1/1/2026"]),
        ("MMdd", ["0229"], ["0230"]),
        ("yyyy-MM-dd'T'HH:mmXXX", ["2026-01-05T09:00Z", "2026-01-05T09:00+09:00"], ["2026-01-05T09:00+0900"]),
        ("EEE, d MMM yyyy Z", ["Thu, 31 Dec 2026 +0900"], ["Fri, 31 Dec 2026 +0900", "Thu, 31 Nov 2026 UTC"]),
        ("h 'o''clock' a z", ["12 o'clock pm KST"], ["0 o'clock AM KST", "13 o'clock PM KST"]),
        ("HH a", ["13 PM"], ["13 AM"]),
        ("kk K", ["24 0"], ["00 0", "24 1"]),
        ("yyyyDDD", ["2024366"], ["2026366", "2026000"]),
        ("YYYY-ww-u", ["2022-53-6"], ["2026-53-1"]),
        ("yyyy-MM-dd W F G", ["2026-12-07 2 1 AD"], ["2026-12-07 1 1 AD", "2026-12-07 2 2 AD"]),
        ("yyyy년 MMMM (dd)", ["2026년 February (28)"], ["2026년 February (29)"]),
    ],
)
def test_a_pattern_passes_only_real_times_of_its_form(pattern, good, bad):
    assert list(filter(DateFormat(pattern).test, good + bad)) == good


def test_month_lengths_and_leap_years_are_the_calendars():
    is_real = DateFormat("yyyyMMdd").test
    assert all(bool(is_real(f"{year:04}0229")) == calendar.isleap(year) for year in range(1, 10_000))
    for month in range(1, 13):
        days = [day for day in range(100) if is_real(f"2026{month:02}{day:02}")]
        assert days == list(range(1, calendar.monthrange(2026, month)[1] + 1))


@given(st.datetimes())
def test_any_time_is_read_back_as_its_hour(when):
    read = hour_reader(LogField("t", "string", rule="df(EEE dd MMM yyyy hh:mm a)"))
    assert read(f"{when:%a %d %b} {when.year:04} {when:%I:%M %p}") == f"{when.year:04}{when:%m%d%H}"


@pytest.mark.parametrize(
    ("rule", "cell", "hour"),
    [
        ("df(yyyyMMddHHmmssSSS)", "20261201143000123", "2026120114"),
        ("df(yyyyMMddHHmmssSSS)", "20261301143000123", None),
        ("and($word,df(yyMMddHHmm))", "2612011430", "2026120114"),
        ("or(df(dd/MM/yyyy HH),df(yyyyDDDkk))", "202603224", "2026020100"),
        ("df(yyyyMMdd)", "20261201", None),
        (None, "2026-12-01T14:30:00+09:00", "2026120114"),
        (None, "2026-12-01 14:30", "2026120114"),
        (None, "20261201T143000Z", "2026120114"),
        (None, "2026120114", "2026120114"),
        (None, "20261201143000123", "2026120114"),
        (None, "1701011200", "2023112615"),
        (None, "1701011200.5", "2023112615"),
        (None, "1701011200000", "2023112615"),
        (None, "2026-02-30T14:30", None),
        (None, "../../etc", None),
        (None, "", None),
    ],
)
def test_a_time_headers_cell_gives_its_hour(rule, cell, hour):
    assert hour_reader(LogField("t", "string", rule=rule))(cell) == hour
