"""Java's regular expressions, rewritten for `re`. What would match other text there is refused."""

import re
import unicodedata
from typing import NamedTuple

from rowmill.shuttle.rules import RuleError
from rowmill.shuttle.rules import character_sets as sets
from rowmill.shuttle.rules.character_sets import Characters
from rowmill.shuttle.rules.scanner import Scanner
from rowmill.support.patterns import TimedPattern

MAX_TRANSLATION_LENGTH = 2_000_000
"""A Unicode class is spelt out as thousands of characters, which `re` is slow to compile."""

_CONTROLS = {"t": 9, "n": 10, "f": 12, "r": 13, "a": 7, "e": 27}
_LINE_ENDS = r"\n\r\x85\u2028\u2029"
_NOT_INSIDE_CRLF = r"(?!(?<=\r)\n)"
_LAST_LINE_END = rf"(?=(?:\r\n|[{_LINE_ENDS}])?\Z){_NOT_INSIDE_CRLF}"
_LINE_BREAK = rf"(?:\r\n|[\v\f{_LINE_ENDS}])"
_ESCAPES = {"A": r"\A", "z": r"\Z", "Z": _LAST_LINE_END, "R": _LINE_BREAK}
# What each symbol means without its flag, and with it.
_SYMBOLS = {
    ".": ("s", f"[^{_LINE_ENDS}]", "(?s:.)"),
    "^": ("m", r"\A", rf"(?<![^{_LINE_ENDS}])(?!\Z){_NOT_INSIDE_CRLF}"),
    "$": ("m", _LAST_LINE_END, rf"(?![^{_LINE_ENDS}]){_NOT_INSIDE_CRLF}"),
}


def read_regex(text: str, start: int) -> tuple[TimedPattern, int]:
    """The expression that begins at `start`, and the offset of the `)` or the end of text that stops it."""
    reader = _Reader(text, start)
    translated = reader.alternatives().text
    if len(translated) > MAX_TRANSLATION_LENGTH:
        raise RuleError(r"this regex has too many Unicode classes and \b: use fewer", start)
    try:
        re.compile(translated, re.ASCII)  # it refuses look-behinds that Java would match in its own way
        return TimedPattern(translated, ascii_only=True), reader.at
    except (re.error, OverflowError) as error:
        problem = error.msg if isinstance(error, re.error) else error
        raise RuleError(f"this regex is not supported: {problem}", start) from None


class _Piece(NamedTuple):
    text: str
    may_be_empty: bool


class _Reader(Scanner):
    def __init__(self, text: str, at: int) -> None:
        super().__init__(text, at)
        self.quoting = False
        self.flags: set[str] = set()
        self.groups = 0
        self.closed: dict[str, int] = {}
        """The groups that a back reference may name, by number and by name."""

    def settle(self) -> bool:
        while self.text.startswith(r"\E" if self.quoting else r"\Q", self.at):
            self.quoting = not self.quoting
            self.at += 2
        return not self.quoting

    def alternatives(self) -> _Piece:
        branches: list[list[_Piece]] = [[]]
        while not self.sees(r"\)|\Z"):
            if self.take(r"\|"):
                branches.append([])
            else:
                branches[-1].append(self.repeated())
        text = "|".join("".join(piece.text for piece in branch) for branch in branches)
        return _Piece(text, any(all(piece.may_be_empty for piece in branch) for branch in branches))

    def repeated(self) -> _Piece:
        groups_before = self.groups
        text, may_be_empty = atom = self.atom()
        if not text or not (found := self.take(r"([*+?]|\{([0-9]{1,9})(?:,([0-9]{1,9})?)?\})([?+]?)")):
            return atom
        times, manner, least = found[1], found[4], int(found[2] or found[1] == "+")
        if found[3] and int(found[3]) < least:
            raise RuleError(f"{times} counts backwards", found.start())
        # Java goes back into a repeated piece, ends an empty round and keeps captures in ways of its own.
        if text == _LINE_BREAK:
            text = f"(?>{text})"
        elif _LINE_BREAK in text and times != "?":
            raise RuleError(r"\R in a repeated group is not supported; write \r?\n", found.start())
        if least > 1 and may_be_empty and re.search(r"\\[AZ]|\(\?(?:[=!<>]|P=)", text):
            raise RuleError("counting a group that may match only an anchor is not supported", found.start())
        if least > 1000 and may_be_empty:  # `re` takes memory for each round, even an empty one.
            raise RuleError("what may match nothing can be required at most 1,000 times", found.start())
        if found[0] != "?" and self.groups > groups_before:
            self.closed = {name: number for name, number in self.closed.items() if number <= groups_before}
        # Possessive quantifiers match wrongly before Python 3.11.5; atomic groups do not.
        text = f"(?>(?:{text}){times})" if manner == "+" else f"(?:{text}){times}{manner}"
        return _Piece(text, may_be_empty or not least)

    def atom(self) -> _Piece:
        if found := self.sees(r"[*+?{]"):
            raise RuleError(f"{found[0]} repeats nothing here; the character itself is \\{found[0]}", self.at)
        if self.take(r"\("):
            return self.group()
        if found := self.take(r"[.^$]"):
            flag, without, with_flag = _SYMBOLS[found[0]]
            return _Piece(with_flag if flag in self.flags else without, found[0] != ".")
        if found := self.take(r"\\([AzZR])"):
            return _Piece(_ESCAPES[found[1]], found[1] != "R")
        if found := self.take(r"\\([bB])(?!\{g)"):
            word = sets.pattern(sets.word_characters())
            after_word, after_other = ("=", "!") if found[1] == "B" else ("!", "=")
            return _Piece(f"(?:(?<={word})(?{after_word}{word})|(?<!{word})(?{after_other}{word}))", True)
        if found := self.take(r"\\(?:([1-9])|k<(\w+)>)"):
            return _Piece(self.back_reference(found), True)
        characters = self.set_of_characters() or self.cased(code := self.character(), code)
        return _Piece(sets.pattern(characters), False)

    def group(self) -> _Piece:
        start, outer = self.at - 1, self.flags
        names: list[str] = []
        if found := self.take(r"\?([a-zA-Z]*)(?:-([a-zA-Z]*))?([:)])"):
            if unknown := sorted(set(found[1]) - set("ims")):
                raise RuleError(f"the flag (?{unknown[0]}) is not supported, only i, m and s", start)
            self.flags = (outer | set(found[1])) - set(found[2] or "")
            if found[3] == ")":
                return _Piece("", True)
            opening = "?:"
        elif found := self.take(r"\?(?:<?[=!]|>)"):
            opening = found[0]
        else:
            self.groups += 1
            opening, names = f"?P<g{self.groups}>", [str(self.groups)]
            if self.take(r"\?"):
                names.append(self.expect(r"<([a-zA-Z][a-zA-Z0-9]*)>", "a kind of group that Java has")[1])
        number = self.groups
        with self.nested():
            inside = self.alternatives()
        self.expect(r"\)", f"a ) for the ( at character {start + 1}")
        self.flags = outer
        self.closed |= dict.fromkeys(names, number)
        return _Piece(f"({opening}{inside.text})", inside.may_be_empty or opening.endswith(("=", "!")))

    def back_reference(self, found: re.Match[str]) -> str:
        name = found[1] or found[2]
        # Java reads as many digits as still name a group.
        while found[1] and (digit := self.sees("[0-9]")) and int(name + digit[0]) <= self.groups:
            name, self.at = name + digit[0], digit.end()
        if name not in self.closed:
            raise RuleError(f"this needs a group {name} that has ended and is not repeated", found.start())
        return f"(?{'i' * ('i' in self.flags)}:(?P=g{self.closed[name]}))"

    def set_of_characters(self) -> Characters | None:
        if self.take(r"\["):
            with self.nested():
                return self.bracketed()
        if found := self.take(r"\\([dwshvDWSHV])"):
            characters = sets.SHORTHANDS[found[1].lower()]
        elif found := self.take(r"\\([pP])(?:\{([^}]*)\}|([A-Z]))"):
            if not (named := sets.named(found[2] or found[3] or "", "i" in self.flags)):
                raise RuleError(f"the class {found[0]} is not supported", found.start())
            characters = named
        else:
            return None
        return ~characters if found[1].isupper() else characters

    def bracketed(self) -> Characters:
        negated = self.take(r"\^")
        characters = self.members(first=True)
        while self.take("&&"):
            characters &= self.members(first=False)
        self.expect(r"\]", "]")
        return ~characters if negated else characters

    def members(self, first: bool) -> Characters:
        if self.sees("&&" if first else r"[\]&]"):
            raise RuleError("&& needs characters on both sides", self.at)
        members = [self.member()]
        while not self.sees(r"\]|&&|\Z"):
            if not first and self.sees("&"):
                raise RuleError(r"after &&, write & as \&", self.at)
            members.append(self.member())
        return Characters.of(span for member in members for span in member.spans)

    def member(self) -> Characters:
        if self.sees(r"\\v-"):
            raise RuleError(r"\v before - is not supported; write \x0B", self.at)
        if characters := self.set_of_characters():
            return characters
        start = self.at
        low = high = self.character()
        if self.take(r"-(?![\[\]])") and (high := self.character()) < low:
            raise RuleError("this range runs backwards", start)
        return self.cased(low, high)

    def cased(self, low: int, high: int) -> Characters:
        characters = Characters(((low, high),))
        return characters.in_either_case() if "i" in self.flags else characters

    def character(self) -> int:
        if self.take(r"\\"):
            return self.escaped()
        if self.at == len(self.text):
            raise RuleError(r"\Q has no \E" if self.quoting else "[ has no ]", self.at)
        self.at += 1
        return ord(self.text[self.at - 1])

    def escaped(self) -> int:
        start = self.at - 1
        if not self.text[self.at : self.at + 1].isalnum() or not self.text[self.at].isascii():
            if self.at == len(self.text):
                raise RuleError("nothing follows the backslash", start)
            self.at += 1
            return ord(self.text[self.at - 1])
        if found := self.take(r"u([dD][89abAB][0-9a-fA-F]{2})\\u([dD][c-fC-F][0-9a-fA-F]{2})"):
            return ord(bytes.fromhex(found[1] + found[2]).decode("utf-16-be"))
        if found := self.take(
            r"u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|x\{0*((?:10|[0-9a-fA-F])?[0-9a-fA-F]{1,4})\}"
        ):
            return int(found[1] or found[2] or found[3], 16)
        if found := self.take(r"0([0-3][0-7]{2}|[0-7]{1,2})"):
            return int(found[1], 8)
        if found := self.take(r"c([ -\[\]-~])"):
            return ord(found[1]) ^ 64
        if found := self.take(r"[tnfrae]"):
            return _CONTROLS[found[0]]
        if found := self.take(r"N\{([-A-Za-z0-9 ]+)\}"):
            try:
                return ord(unicodedata.lookup(found[1]))
            except (KeyError, TypeError):
                raise RuleError(f"no character is named {found[1]}", start) from None
        raise RuleError(f"the escape {self.text[start : start + 2]} is malformed or not supported", start)
