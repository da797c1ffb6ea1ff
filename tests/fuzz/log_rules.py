"""A rule is understood or refused with a reason, and one that is understood judges any value of its type."""

import re
import warnings
from contextlib import suppress

from rowmill.shuttle.model import LogField, LogSchema
from rowmill.shuttle.rules import RuleError
from rowmill.shuttle.rules.checks import checks_for, mistakes_in
from rowmill.shuttle.rules.date_format import DateFormat
from rowmill.shuttle.rules.groovy import translate
from rowmill.shuttle.rules.java_regex import read_regex
from rowmill.shuttle.rules.syntax import parse, spell

SCHEMA = LogSchema(
    id="Shop",
    version="1",
    header=(LogField("a", "string"), LogField("low", "long")),
    body=(),
    codes={"poc": {"app": "", "01": ""}},
)
VALUES = {
    "string": ["a", "20240229", "가\n"],
    "long": [0, -(2**63), 20240229],
    "double": [0.5, 1e308],
    "list<long>": [[], [1, None]],
    "map<string,string>": [{}, {"a": "b", "c": None}],
}
RULES = [
    "and(>=0,<10.5,not(in(3,'a b')),length(1~3))",
    "if($empty,@a=x,or(code(poc),$ip,<>@low))",
    "if(keys(=a),df(yyyyMMdd),regex(a+))",
]
GROOVY = [
    "a == 'x' ? f > 0 : !f",
    "map(f){k, v -> k.length() >= 3 && v in code['poc']}",
    r"f in 1..<5 || f ==~ /\d*/ || dateformat(f, 'yyyy') && regex(f, '\\w') || f in ['a', 2L]",
]
REGEXES = [r"(?i)(?<x>[a-z&&[^b]])\k<x>\p{Lu}{1,2}+", r"\Qa.\E\x{41}\u0041\0101\cJ\N{DIGIT ONE}(?<!c)\R\b$"]
DATES = [
    "yyyyMMddHHmmssSSS\x0020240229235959000",
    "EEE, d MMM yy h:mm a 'at' XXX D w\0Thu, 29 Feb 24 1:00 PM at Z 60 9",
]
SEEDS = [
    bytes([mode]) + text.encode()
    for mode, texts in enumerate([RULES, GROOVY, REGEXES, DATES])
    for text in texts
]
WORDS = sorted(
    {*re.findall(rb"\$?\w+\(?|\\\w\{?|[^\w\s]+", b" ".join(SEEDS)), b"9" * 30, b"1e999", "²٣".encode()}
)


def check(data):
    text = data[1:].decode(errors="replace")
    with warnings.catch_warnings(
        action="error"
    ):  # Python warns of a regex that it may come to read otherwise
        [_rule, _groovy, _regex, _date][data[0] % 4 if data else 0](text)


def _rule(text):
    for kind, values in VALUES.items():
        field = LogField("f", kind)
        if not mistakes_in(field, text, SCHEMA):
            checks = checks_for(field, text, SCHEMA)
            for each in checks.checks:
                for value in values + [None] * checks.judges_empty:
                    for other in (None, "x", 1, [1]):
                        each.test(value, *[other] * len(each.reads))
    if text:
        assert parse(f"in({spell(text)})").values == (text,)


def _groovy(text):
    try:
        rule = translate(text, "f").rule
    except RuleError:
        return
    if rule:
        parse(rule)
        _rule(rule)


def _regex(text):
    with suppress(RuleError):
        _, end = read_regex(text, 0)
        assert text[end : end + 1] in ("", ")")
    if "\\E" not in text:
        literal, _ = read_regex(rf"\Q{text}\E", 0)
        assert literal.fullmatch(text) and not literal.fullmatch(f"{text}x")


def _date(text):
    pattern, _, value = text.partition("\0")
    with suppress(RuleError):
        form = DateFormat(pattern)
        assert bool(form.test(value)) == bool(moment := form.moment(value))
        assert not moment or 0 <= moment[1] < 24
