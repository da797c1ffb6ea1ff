import pickle
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from rowmill.support import patterns
from rowmill.support.patterns import MatchTimeout, TimedPattern
from tests.support.tables import loaded, schema

EXPLOSIVE = r"(?!x)(?:(a|aa)+)+\1b"
ENDLESS = "a" * 200 + "!b"


def with_pattern(pattern):
    return schema(a={"type": "string", "constraints": {"pattern": pattern}})


@pytest.mark.parametrize("pattern", [r"(?!x)[a-z]+", r"(\w)\1|ab", r"a$", r"(?i)É\d{,2}", r"(?<!b)a\s?\Z"])
@pytest.mark.parametrize("ascii_only", [False, True])
def test_a_pattern_matches_what_it_does_in_re(pattern, ascii_only):
    texts = ["", "a", "a\n", "ab", "xb", "éé", "é12", "É\u0661", "aa"]
    timed, plain = TimedPattern(pattern, ascii_only=ascii_only), re.compile(pattern, re.ASCII * ascii_only)
    assert [timed.fullmatch(text) for text in texts] == [bool(plain.fullmatch(text)) for text in texts]


def test_a_match_without_end_is_given_up_on_any_thread_and_after_pickling():
    pattern = pickle.loads(pickle.dumps(TimedPattern(EXPLOSIVE)))
    with ThreadPoolExecutor(1) as thread, pytest.raises(MatchTimeout):
        thread.submit(pattern.fullmatch, ENDLESS).result()


def test_time_spent_waiting_for_the_cpu_does_not_count():
    class Starved:
        timeouts = 5

        def fullmatch(self, text, **_):
            self.timeouts -= 1
            if self.timeouts >= 0:
                raise TimeoutError
            return text

    pattern = TimedPattern("a")
    pattern._compiled = Starved()
    assert pattern.fullmatch("a")


def test_slow_cells_are_rejected_and_ordinary_ones_after_them_are_delivered(monkeypatch):
    monkeypatch.setattr(patterns, "RESERVE", 0.1)
    result = loaded("a\n" + f"{ENDLESS}\n" * 200 + "aab\n", schema=with_pattern(EXPLOSIVE))
    assert result.records == [{"a": "aab"}]
    assert len(result.faults) == 200 and all("takes too long" in str(fault) for fault in result.faults)


def test_nested_repeats_after_a_look_ahead_give_a_reject():
    content = "a\nAnn Lee\n" + "Maximiliana" * 4 + "a!\n"
    result = loaded(content, schema=with_pattern("(?!x)([A-Za-z]+ ?)+"))
    assert result.records == [{"a": "Ann Lee"}] and len(result.faults) == 1


def test_a_schema_without_look_around_does_not_import_regex():
    code = "import sys, rowmill; rowmill.validate({0}); assert 'regex' not in sys.modules"
    subprocess.run([sys.executable, "-c", code.format(with_pattern("[a-z]+"))], check=True)
