"""The rule language's parser, and the tree that it makes."""

import re
from collections.abc import Iterator
from functools import lru_cache

from msgspec import Struct

from rowmill.model.errors import suggestion
from rowmill.shuttle.rules import RuleError
from rowmill.shuttle.rules.date_format import DateFormat
from rowmill.shuttle.rules.java_regex import read_regex
from rowmill.shuttle.rules.lengths import Length, parse_length
from rowmill.shuttle.rules.macros import MACROS
from rowmill.shuttle.rules.scanner import Scanner
from rowmill.support.patterns import TimedPattern

MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "=": "=", "<>": "<>"}
"""Each operator with its sides changed over."""
OPERATOR_SPELLINGS = {"==": "=", "!=": "<>"}
_OPERATOR = r"<=|>=|<>|!=|==|[<>=]"
_QUOTED = r""""(?:[^"]|"")*+"|'(?:[^']|'')*+'"""
_FUNCTIONS = ("and", "or", "not", "if", "keys", "in", "code", "df", "datetime", "regex", "length")


class Rule(Struct, frozen=True):
    text: str
    at: int

    def walk(self) -> Iterator["Rule"]:
        yield self


class Combination(Rule, frozen=True):
    name: str
    """`and`, `or`, `not`, `keys`, or `if`, which has three parts."""
    parts: tuple[Rule, ...]

    def walk(self) -> Iterator[Rule]:
        yield self
        for part in self.parts:
            yield from part.walk()


class Blank(Rule, frozen=True):
    """A branch of `if` that asks for nothing."""


class Matches(Rule, frozen=True):
    pattern: TimedPattern | re.Pattern[str]
    """The schema's own regex has a time limit. A macro's needs none."""


class Date(Rule, frozen=True):
    form: DateFormat


class Measures(Rule, frozen=True):
    length: Length


class Among(Rule, frozen=True):
    values: tuple[str, ...]


class Coded(Rule, frozen=True):
    code_list: str


class Reference(Struct, frozen=True):
    name: str


class Comparison(Rule, frozen=True):
    left: Reference | None
    """None is the value under test."""
    operator: str
    right: Reference | str
    """`$empty` and `$nonempty` are comparisons with empty text."""
    says_empty: bool = False
    """Whether the rule was written with `$empty`."""


@lru_cache(maxsize=1024)
def parse(text: str) -> Rule:
    parser = _Parser(text)
    rule = parser.rule()
    parser.expect(r"\Z", "the end of the rule; join several with and(...)")
    return rule


def spell(value: str) -> str:
    """A literal that is read back as `value`."""
    return value if re.fullmatch(r"[\w./:+-]+", value) else '"' + value.replace('"', '""') + '"'


class _Parser(Scanner):
    def rule(self) -> Rule:
        self.settle()
        start = self.at
        if found := self.take(r"\$\w*"):
            return self.macro(found[0], start)
        if found := self.take(r"(\w+)\s*\("):
            with self.nested():
                return self.call(found[1], start)
        if self.sees(rf"""{_OPERATOR}|[-+@"'0-9]"""):
            return self.comparison(start)
        if found := self.sees(r"(\w+)\s*([<>=!]?)"):
            if found[2]:
                raise RuleError(f"another field is written @{found[1]}", start)
            known = [*(f"{name}(...)" for name in _FUNCTIONS), *MACROS, "$empty", "$nonempty"]
            raise RuleError(f"{found[1]} is not a rule; {suggestion(found[1], known)}", start)
        raise RuleError("expected a rule", start)

    def macro(self, text: str, start: int) -> Rule:
        name = text.lower()
        if name in ("$empty", "$nonempty"):
            return Comparison(text, start, None, "=" if name == "$empty" else "<>", "", name == "$empty")
        if name not in MACROS:
            raise RuleError(f"no macro {text}; {suggestion(text, [*MACROS, '$empty', '$nonempty'])}", start)
        return Matches(text, start, re.compile(MACROS[name]))

    def call(self, spelt: str, start: int) -> Rule:
        def close() -> str:
            self.expect(r"\)", f"the ) that closes {spelt}(")
            return self.text[start : self.at]

        inside = self.at
        match name := spelt.lower():
            case "regex":
                pattern, self.at = read_regex(self.text, inside)
                return Matches(close(), start, pattern)
            case "df" | "datetime":
                found = self.expect(r"(?:'[^']*'|\([^()]*\)|[^()])*+", "a date pattern")
                form = DateFormat(found[0].rstrip(), found.start())
                return Date(close(), start, form)
            case "length":
                length = parse_length(self.literal(), inside)
                return Measures(close(), start, length)
            case "code":
                if not (code_list := self.literal()):
                    raise RuleError("expected the name of a code list", inside)
                return Coded(close(), start, code_list)
            case "in":
                values, macros = self.values()
                among = Among(close(), start, values)
                return Combination(among.text, start, "or", (*macros, among)) if macros else among
            case "and" | "or" | "not" | "keys" | "if":
                parts = self.parts(name, start)
                return Combination(close(), start, name, parts)
            case "function":
                raise RuleError("JavaScript rules are not supported", start)
        raise RuleError(f"no rule {spelt}(...); {suggestion(spelt, _FUNCTIONS)}", start)

    def parts(self, name: str, start: int) -> tuple[Rule, ...]:
        parts = [self.rule()]
        while self.take(","):
            parts.append(Blank("", self.at) if name == "if" and self.sees("[,)]") else self.rule())
        if name in ("not", "keys") and len(parts) > 1:
            raise RuleError(f"{name} takes one rule", parts[1].at)
        if name == "if" and len(parts) == 2:
            parts.append(Blank("", self.at))
        if name == "if" and len(parts) != 3 and self.sees(r"\)"):
            raise RuleError("if takes a condition and two branches, which may be blank", start)
        return tuple(parts)

    def values(self) -> tuple[tuple[str, ...], list[Rule]]:
        """The literals of `in`, and any `$empty` among them."""
        if self.sees(r"\)"):
            raise RuleError("expected a value", self.at)
        values, macros = [], []
        while True:
            if found := self.take(r"(?ai)\$empty(?=\s*[,)])"):
                macros.append(self.macro(found[0], found.start()))
            elif not self.sees("[,)]"):
                values.append(self.literal())
            if not self.take(","):
                return tuple(values), macros

    def comparison(self, start: int) -> Comparison:
        left = None if self.sees(_OPERATOR) else self.operand()
        spelt = self.expect(_OPERATOR, "one of < <= > >= = <>")[0]
        operator = OPERATOR_SPELLINGS.get(spelt, spelt)
        if self.sees(_OPERATOR):
            raise RuleError("expected a value or @field after the operator", self.at)
        macro = self.take(r"(?ai)\$(non)?empty\b")
        right = "" if macro else self.operand() if self.sees("@") else self.literal()
        if right == "" and operator not in ("=", "<>"):
            raise RuleError(f"expected a value or @field after {operator}", self.at)
        if macro and macro[1]:
            operator = "<>" if operator == "=" else "="
        text = self.text[start : self.at].rstrip()
        if not isinstance(left, str):
            return Comparison(text, start, left, operator, right, bool(macro and not macro[1]))
        if isinstance(right, str):
            raise RuleError("this compares no field", start)
        return Comparison(text, start, right, MIRRORED[operator], left)

    def operand(self) -> Reference | str:
        is_field = self.take("@")
        if self.sees("[\"']"):
            word = self.literal()
        else:
            word = self.expect(r"[^<>=!,()]+", "a field's name")[0].rstrip()
        return Reference(word) if is_field else word

    def literal(self) -> str:
        if quote := self.sees("[\"']"):
            return self.expect(_QUOTED, "this quote to be closed")[0][1:-1].replace(quote[0] * 2, quote[0])
        return self.expect(r"(?:\([^()]*\)|[^(),])*+", "a value")[0].rstrip()
