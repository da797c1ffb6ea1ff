import os
import shutil
import subprocess
from base64 import b64encode
from pathlib import Path

import pytest

from rowmill.shuttle.rules import RuleError
from rowmill.shuttle.rules.java_regex import read_regex

CASES = [
    (r"\d\w\s", ["1_ "], ["\u0661a ", "1가 ", "1a\u00a0", "1a\x1c", "1a x"]),
    (r"a|ab", ["ab"], ["abc"]),
    (r".", ["😀", "\v"], ["\r", "\x85", "\u2028"]),
    (r"(?s).", ["\n"], [""]),
    (r"^a$\s*", ["a", "a\r\n"], ["a\n\n", "a "]),
    (r"(?m)a$\s+^b", ["a\r\nb", "a\rb"], ["a b"]),
    (r"\Aa\z\s?", ["a"], ["a\n"]),
    (r"a\Z\R", ["a\r\n", "a\r"], ["a\v"]),
    (r"\R{2}", ["\r\n\n"], ["\r\n"]),
    (r"\p{Alpha}\p{Punct}\P{Digit}", ["a!b"], ["é!b", "a!1"]),
    (r"\p{IsHangul}+", ["한글ㄱ"], ["漢", "a"]),
    (r"\p{InHangul_Syllables}\p{sc=Han}", ["한漢"], ["ㄱ漢"]),
    (r"\p{Lu}\pL\p{Nd}", ["É가\u0661"], ["é가1"]),
    (r"\Qa.)\E+", ["a.))"], ["ab)"]),
    (r"[\Q]^\E]", ["]", "^"], ["Q"]),
    (r"(?<x>[ab])\k<x>\10", ["aaa0"], ["aba0"]),
    (r"[a-z&&[^aeiou]]", ["b"], ["a", "&"]),
    (r"[a[0-3]]", ["a", "2"], ["[", "a]"]),
    (r"[^a[b]]", ["c"], ["a", "b"]),
    (r"[]a][\w-.][a-]", ["]--"], ["b--"]),
    (r"[a&&b]?", [""], ["a"]),
    (r"(a(?i)b|c)d", ["aBd", "Cd"], ["Abd", "cD"]),
    (r"(?i)[^k]é", ["\u212aé"], ["Ké", "aÉ"]),
    (r"a*+a|b++", ["bb"], ["aa"]),
    (r"((?!ab).){2,3}(?<!c)", ["ba"], ["ab", "bc"]),
    (r"\x{1F600}\uD83D\uDE00\0101\cJ\e\h\v\N{DIGIT ONE}", ["😀😀A\n\x1b\u3000\n1"], [""]),
    (r"a\b.\B", ["a "], ["ab"]),
    (r"a}]", ["a}]"], ["a"]),
]


@pytest.mark.parametrize(("regex", "good", "bad"), CASES)
def test_a_regex_matches_what_it_does_in_java(regex, good, bad):
    pattern, end = read_regex(regex, 0)
    assert end == len(regex) and list(filter(pattern.fullmatch, good + bad)) == good


@pytest.mark.skipif(not shutil.which("javac") and os.environ.get("CI") != "true", reason="needs a JDK")
def test_java_itself_agrees_with_the_cases():
    lines = [
        " ".join(f".{b64encode(t.encode()).decode()}" for t in [r, *good, *bad]) for r, good, bad in CASES
    ]
    command = ["java", Path(__file__).with_name("Oracle.java")]
    answers = subprocess.run(command, input="\n".join(lines), text=True, capture_output=True, check=True)
    assert answers.stdout.split() == ["1" * len(good) + "0" * len(bad) for _, good, bad in CASES]


@pytest.mark.parametrize(
    ("regex", "named"),
    [
        (r"(?x)a b", "(?x)"),
        (r"(?iu)é", "(?u)"),
        (r"\p{IsTamil}", r"\p{IsTamil}"),
        (r"\X", r"\X"),
        (r"\Ga", r"\G"),
        (r"(?<=a+)b", "look-behind"),
        (r"(?P<a>b)", "a kind of group"),
        (r"\1(a)", "group 1"),
        (r"(a)+\1", "not repeated"),
        (r"(a\R)+", r"\R in a repeated group"),
        (r"(^|a){2}", "only an anchor"),
        (r"(){1001}", "at most 1,000 times"),
        (r"a{,2}", "{ repeats nothing"),
        (r"a{2,1}", "backwards"),
        (r"[b-a]", "backwards"),
        (r"[a&&]", "both sides"),
        (r"\Qa", r"no \E"),
    ],
)
def test_what_would_match_differently_is_refused_by_name(regex, named):
    with pytest.raises(RuleError) as caught:
        read_regex(regex, 0)
    assert named in str(caught.value)
