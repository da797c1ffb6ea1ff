"""The Groovy rules of format 1 workbooks, rewritten in the rule language.

Groovy has no nullable mark: its rules say for themselves what an empty value does. So each condition is
translated twice, for an empty value and for a filled one, and the first decides if the field is nullable.
"""

import re
from typing import Literal, NamedTuple

from msgspec import Struct

from rowmill.shuttle.rules import RuleError
from rowmill.shuttle.rules.scanner import Scanner
from rowmill.shuttle.rules.syntax import MIRRORED, OPERATOR_SPELLINGS, Matches, parse, spell

_NAME = r"[^\W\d]\w*"
_NUMBER = r"(-?[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?)[lLdDfFgG]?"
_STRING = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|/(?:[^/\\]|\\.)++/"""
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\", "'": "'", '"': '"', "$": "$"}

Term = bool | str
"""A rule, or its outcome where that is already known."""


class Translation(Struct, frozen=True):
    rule: str | None
    nullable: bool


class _Condition(NamedTuple):
    empty: Term
    filled: Term
    of_items: bool = False
    """The condition is about every item, so its negation does not mean that every item fails."""


class _Subject(NamedTuple):
    role: Literal["own", "item", "key", "other"]
    name: str
    measure: str | None = None
    """`length` or `size`, if that is what is compared."""


def translate(text: str, field_name: str) -> Translation:
    """Raises RuleError for what is not supported."""
    if text.strip().lower() in ("", "#bypass"):
        return Translation(None, True)
    try:
        parser = _Parser(text, field_name)
        empty, filled, _ = parser.choice()
        parser.expect(r";?\s*\Z", "&&, ||, ? or the end of the rule")
        if empty is False and filled is False:
            raise RuleError("no value passes it")
        rule = "$empty" if filled is False else "" if filled is True else filled
        if isinstance(empty, str):
            rule = f"if($empty,{empty},{rule})"
        if rule:
            _check_syntax(rule, None)
    except RuleError as error:
        raise RuleError(f"unsupported Groovy rule: {error.problem}", error.at) from None
    return Translation(rule or None, empty is True)


def _check_syntax(rule: str, at: int | None) -> None:
    try:
        parse(rule)
    except RuleError as error:
        raise RuleError(error.problem, at) from None


class _Parser(Scanner):
    def __init__(self, text: str, field_name: str) -> None:
        super().__init__(text)
        self.field_name = field_name
        self.variables: dict[str, Literal["item", "key"]] = {}
        """The variables of the closure that is being read."""

    def choice(self) -> _Condition:
        with self.nested():
            first = self.joined("or")
            if self.take(r"\?:"):
                return self.join("or", [first, self.choice()])
            if not self.take(r"\?"):
                return first
            self.refuse_items(first)
            then = self.choice()
            self.expect(":", "the : of ?")
            other = self.choice()
        empty, filled = (
            _if(first.empty, then.empty, other.empty),
            _if(first.filled, then.filled, other.filled),
        )
        return _Condition(empty, filled, then.of_items or other.of_items)

    def joined(self, name: str) -> _Condition:
        parts: list[_Condition] = []
        while not parts or self.take(r"\|\|" if name == "or" else "&&"):
            parts.append(self.joined("and") if name == "or" else self.single())
        return self.join(name, parts)

    def join(self, name: str, parts: list[_Condition]) -> _Condition:
        closures = [part for part in parts if part.of_items]
        if name == "or" and len(closures) > 1:
            self.refuse_items(closures[1])
        empty, filled = _join(name, [p.empty for p in parts]), _join(name, [p.filled for p in parts])
        return _Condition(empty, filled, bool(closures))

    def negated(self, condition: _Condition) -> _Condition:
        self.refuse_items(condition)
        return _Condition(_not(condition.empty), _not(condition.filled))

    def refuse_items(self, condition: _Condition) -> None:
        if condition.of_items:
            raise RuleError("a closure cannot be negated, a condition, or an alternative to another", self.at)

    def single(self) -> _Condition:
        if self.take("!"):
            with self.nested():
                return self.negated(self.single())
        if self.take(r"\("):
            inside = self.choice()
            self.expect(r"\)", ")")
            return inside
        if found := self.take(r"(true|false|#bypass)\b"):
            return _Condition(found[1] != "false", found[1] != "false")
        if found := self.take(rf"({_NAME})\s*\("):
            return self.call(found[1], found.start())
        if (value := self.value()) is not None:
            sign = self.expect("[=!<>]=|[<>]", "a comparison")[0]
            return self.compared(self.subject(), MIRRORED[OPERATOR_SPELLINGS.get(sign, sign)], value)
        return self.about(self.subject())

    def call(self, spelt: str, start: int) -> _Condition:
        name = spelt.lower()
        if name not in ("required", "regex", "dateformat", "list", "map"):
            raise RuleError(f"the function {spelt} is not known", start)
        subject = self.subject()
        if name in ("regex", "dateformat"):
            self.expect(",", "a comma and a pattern")
            condition = self.patterned(subject, "regex" if name == "regex" else "df")
        else:
            condition = self.compared(subject, "<>", "")
        self.expect(r"\)", ")")
        return self.closure(subject, name) if name in ("list", "map") else condition

    def closure(self, subject: _Subject, kind: str) -> _Condition:
        if subject.role != "own" or self.variables:
            raise RuleError(f"{kind}(...) is only for the rule's own field", self.at)
        self.expect(r"\{", "{")
        if kind == "map":
            found = self.expect(rf"({_NAME})\s*,\s*({_NAME})\s*->", "key, value ->")
            self.variables = {found[1]: "key", found[2]: "item"}
        else:
            named = self.take(rf"({_NAME})\s*->")
            self.variables = {named[1] if named else "it": "item"}
        inside = self.choice()
        self.expect(r";?\s*\}", "}")
        self.variables = {}
        return _Condition(False, inside.filled, True)

    def subject(self) -> _Subject:
        found = self.expect(_NAME, "a field's name")
        name, measured = found[0], self.take(r"\??\.(length|size)\b(?:\s*\(\s*\))?")
        is_own = name.casefold() == self.field_name.casefold()
        if is_own and self.variables and name not in self.variables:
            raise RuleError("a closure cannot use the whole collection", found.start())
        role = self.variables.get(name) or ("own" if is_own else "other")
        return _Subject(role, name, measured[1] if measured else None)

    def about(self, subject: _Subject) -> _Condition:
        if self.take("==~"):
            return self.patterned(subject, "regex")
        if self.take(r"\??\.matches\s*\("):
            condition = self.patterned(subject, "regex")
            self.expect(r"\)", ")")
            return condition
        if self.take(r"\??\.isEmpty\s*\(\s*\)"):
            return self.compared(subject, "=", "")
        if found := self.sees(r"\??\.(\w+)"):
            raise RuleError(f"the method {found[1]} is not known", self.at)
        if found := self.take(r"(!?)in\b"):
            condition = self.membership(subject)
            return self.negated(condition) if found[1] else condition
        if not (found := self.take("[=!<>]=|[<>]")):
            return self.compared(subject._replace(measure=None), "<>", "")
        sign, value = OPERATOR_SPELLINGS.get(found[0], found[0]), self.value()
        return self.compared(subject, sign, self.subject() if value is None else value)

    def membership(self, subject: _Subject) -> _Condition:
        if self.take(r"code\b"):
            if found := self.take(rf"\.({_NAME})"):
                return self.simple(subject, f"code({found[1]})", False)
            self.expect(r"\[", "[")
            name = self.string()
            self.expect(r"\]", "]")
            return self.simple(subject, f"code({spell(name)})", False)
        if found := self.take(rf"(\(\s*)?{_NUMBER}\s*\.\.(<?)\s*{_NUMBER}(?(1)\s*\))"):
            bounds = [(">=", found[2]), (found[3] or "<=", found[4])]
            return self.join("and", [self.compared(subject, *bound) for bound in bounds])
        self.expect(r"\[", "code['name'], a list or a range")
        values: list[str] = []
        while not values or self.take(","):
            if (value := self.value()) is None:
                raise RuleError("expected a string or a number", self.at)
            values.append(value)
        self.expect(r"\]", "]")
        filled = [value for value in values if value or subject.role != "own"]
        if subject.role == "other" or subject.measure or not filled:
            return self.join("or", [self.compared(subject, "=", value) for value in values])
        return self.simple(subject, f"in({','.join(map(spell, filled))})", "" in values)

    def patterned(self, subject: _Subject, name: str) -> _Condition:
        self.settle()
        start, rule = self.at, f"{name}({self.string()})"
        _check_syntax(rule, start)
        parsed = parse(rule)
        return self.simple(subject, rule, isinstance(parsed, Matches) and bool(parsed.pattern.fullmatch("")))

    def compared(self, subject: _Subject, sign: str, other: _Subject | str) -> _Condition:
        if isinstance(other, _Subject):
            return self.related(subject, sign, other)
        if subject.measure:
            return self.measured(subject, sign, other)
        if subject.role == "other":
            rule = f"@{subject.name}{sign}{spell(other)}"
            return _Condition(rule, rule)
        if not other and subject.role == "own" and sign in ("=", "<>"):
            return _Condition(sign == "=", sign == "<>")
        return self.simple(subject, f"{sign}{spell(other)}", sign == "<>")

    def related(self, left: _Subject, sign: str, right: _Subject) -> _Condition:
        if left.role == "other" and right.role != "other":
            left, sign, right = right, MIRRORED[sign], left
        if left.measure or right.measure or right.role != "other":
            raise RuleError("this can only be compared with a literal or another field", self.at)
        if left.role == "other":
            rule = f"@{left.name}{sign}@{right.name}"
            return _Condition(rule, rule)
        return self.simple(left, f"{sign}@{right.name}", sign in ("=", "<>") and f'@{right.name}{sign}""')

    def measured(self, subject: _Subject, sign: str, bound: str) -> _Condition:
        if not re.fullmatch("[0-9]{1,9}", bound):
            raise RuleError("a length is compared with a whole number", self.at)
        count, plain = int(bound), subject._replace(measure=None)
        if sign in ("<", "<=", "<>"):
            opposite = self.measured(subject, {"<": ">=", "<=": ">", "<>": "="}[sign], bound)
            if sign == "<>" or isinstance(opposite.filled, bool) or subject.role == "other":
                return self.negated(opposite)
            return self.simple(plain, f"length(~{count - (sign == '<')})", True)
        count += sign == ">"
        if count == 0:
            return self.compared(plain, "=", "") if sign == "=" else _Condition(True, True)
        if count == 1 and sign != "=" and subject.role in ("own", "other"):
            return self.compared(plain, "<>", "")
        if subject.measure == "size" and subject.role == "own":
            raise RuleError("size() may count items, which no rule does; for text, write length()", self.at)
        return self.simple(plain, f"length({count}{'' if sign == '=' else '~'})", False)

    def simple(self, subject: _Subject, rule: str, if_empty: Term) -> _Condition:
        if subject.role == "other" or subject.measure:
            what = f"{subject.name} is another field, which" if subject.role == "other" else "a length"
            raise RuleError(f"{what} can only be compared", self.at)
        return _Condition(if_empty, f"keys({rule})" if subject.role == "key" else rule)

    def value(self) -> str | None:
        """A literal, if one is next. `null` is empty text."""
        if found := self.take(_NUMBER):
            return found[1]
        if found := self.take(r"(true|false)\b"):
            raise RuleError(f"no field holds {found[1]}", found.start())
        return "" if self.take(r"null\b") else self.string() if self.sees("['\"/]") else None

    def string(self) -> str:
        found = self.expect(_STRING, "a string in quotes")
        quote, inside = found[0][0], found[0][1:-1]
        if quote != "'" and re.search(r"\$[{A-Za-z_]", re.sub(r"\\.", "-", inside)):
            raise RuleError("a string cannot hold $variables", found.start())
        return (
            inside.replace(r"\/", "/")
            if quote == "/"
            else re.sub(r"\\(u[0-9a-fA-F]{4}|.)", _unescape, inside)
        )


def _unescape(found: re.Match[str]) -> str:
    r"""An escape that Groovy lacks, such as `\d`, was meant for the regex."""
    return chr(int(found[1][1:], 16)) if len(found[1]) > 1 else _ESCAPES.get(found[1], found[0])


def _not(term: Term) -> Term:
    return not term if isinstance(term, bool) else f"not({term})"


def _join(name: str, terms: list[Term]) -> Term:
    decisive = name == "or"
    if decisive in terms:
        return decisive
    rules = [term for term in terms if isinstance(term, str)]
    return f"{name}({','.join(rules)})" if len(rules) > 1 else rules[0] if rules else not decisive


def _if(condition: Term, then: Term, otherwise: Term) -> Term:
    if isinstance(condition, bool) or then == otherwise:
        return then if condition else otherwise
    if otherwise is False:
        return _join("and", [condition, then])
    if then is False:
        return _join("and", [_not(condition), otherwise])
    return f"if({condition},{'' if then is True else then},{'' if otherwise is True else otherwise})"
