import signal
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest

from rowmill.descriptors import jobs
from rowmill.descriptors.descriptor import load
from rowmill.descriptors.schedule import trigger_of
from tests.descriptors.support import imported, lay_out, simple
from tests.support.running import rowmill, start


def job(name, when, code, setup=""):
    parts = f"<setup><code>{setup}</code></setup><code>\n{code}\n</code>"
    return f'<execute id="{name}" title="{name}" {when}><job>{parts}</job></execute>'


def test_execute_runs_one_job_now_after_those_of_loading():
    text = job("first", 'on="loaded"', "rd.word = 'ready'") + job("other", 'every="1"', "1 / 0")
    text += job("work", 'at="3:30"', "print(rd.word, execDef.title)\nexecDef.spawnPython('helper.py')")
    result = rowmill("rd", "execute", lay_out(text, {"helper.py": "open('made', 'w')"}), "work")
    assert (result.returncode, result.stdout) == (0, b"ready work\n")
    assert Path("s/made").exists()


@pytest.mark.parametrize(
    ("name", "code", "message"), [("work", 1, "false ended with status 1"), ("wrok", 2, "did you mean work")]
)
def test_a_job_that_fails_or_is_not_there_is_told(name, code, message):
    result = rowmill("rd", "execute", lay_out(job("work", 'every="9"', "execDef.spawn(['false'])")), name)
    assert (result.returncode, message in result.stderr) == (code, True)


def test_a_job_changes_a_database_wholly_or_not_at_all():
    code = "with base.getWritableAdminConn() as c: c.execute('DELETE FROM s.t')"
    path = lay_out(
        simple("a") + job("good", 'every="9"', code) + job("bad", 'every="9"', f"{code}\nexit(4)"), "a\n1\n"
    )
    rowmill("rd", "import", path, "--to", "sqlite:///a.db")
    for name, left in [("bad", 1), ("good", 0)]:
        result = rowmill("rd", "execute", path, name, "--to", "sqlite:///a.db", "--debug")
        with closing(sqlite3.connect("a.db")) as connection:
            assert (result.returncode, connection.execute("SELECT count(*) FROM t").fetchone()[0]) == (
                left,
                left,
            )


def test_an_import_runs_jobs_of_loading_and_no_timed_job():
    text = job("first", 'on="loaded"', "rd.shout = str.upper")
    text += job("timed", 'every="1"', "1 / 0", "rd.ending = '!'") + job("other", 'every="1"', "", "1 / 0")
    result = imported(text + simple("a", '<map key="a">rd_.shout(@a) + rd_.ending</map>'), "a\nx\n")
    assert result.rows["t"] == [{"a": "X!"}]


@pytest.mark.parametrize(
    ("when", "expected"),
    [
        ('every="600"', ["01-01 12:01", "01-01 12:11", "01-01 12:21"]),
        ('every="-3600"', ["01-01 12:00", "01-01 13:00", "01-01 14:00"]),
        ('at="3:30, 15:02"', ["01-01 15:02", "01-02 03:30", "01-02 15:02"]),
        ('at="w1 7:00, m9 0:05"', ["01-06 07:00", "01-09 00:05", "01-13 07:00"]),
        ('at="w7 23:59"', ["01-05 23:59", "01-12 23:59", "01-19 23:59"]),
    ],
)
def test_jobs_are_timed_in_utc(when, expected):
    now, last, times = datetime(2025, 1, 1, 12, tzinfo=UTC), None, []  # a Wednesday
    trigger = trigger_of(jobs.of(load(lay_out(job("x", when, ""))))[0], now)
    for _ in expected:
        now = last = trigger.get_next_fire_time(last, now)
        times.append(f"{last:%m-%d %H:%M}")
    assert times == expected


def test_schedule_goes_on_after_a_failure_skips_an_overlap_and_ends_cleanly():
    slow = job("slow", 'every="-1"', "while not os.path.exists('go'): time.sleep(0.02)\nprint('ended')")
    with start("rd", "schedule", lay_out(slow + job("bad", 'every="-1"', "1 / 0")), text=True) as process:
        seen = ""
        while seen.count("bad: failed") < 2 or "slow: skipped" not in seen:
            seen += process.stderr.readline() or pytest.fail(seen)
        process.send_signal(signal.SIGTERM)
        while "slow: waiting" not in seen:
            seen += process.stderr.readline() or pytest.fail(seen)
        Path("go").touch()
        assert (process.communicate()[0], process.returncode) == ("ended\n", 1)
    assert "ZeroDivisionError" in seen


def test_schedule_needs_a_timed_job():
    assert rowmill("rd", "schedule", lay_out(simple("a"))).returncode == 2


def test_a_program_that_is_not_there_gives_no_traceback():
    text = job("work", 'every="9"', "execDef.spawn(['./absent', 'now'])")
    result = rowmill("rd", "execute", lay_out(text), "work")
    assert "line 3: work: cannot run ./absent now" in result.stderr
    assert "Traceback" not in result.stderr
