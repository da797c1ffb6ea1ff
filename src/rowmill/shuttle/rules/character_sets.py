"""Sets of characters, and those that Java's regexes name. `re` can neither nest nor intersect its own."""

import re
import sys
import unicodedata
from collections.abc import Iterable
from functools import cache
from itertools import groupby

from msgspec import Struct


class Characters(Struct, frozen=True):
    spans: tuple[tuple[int, int], ...]
    """First and last code points, in order and apart."""

    @staticmethod
    def of(spans: Iterable[tuple[int, int]]) -> "Characters":
        merged: list[tuple[int, int]] = []
        for low, high in sorted(spans):
            if merged and low <= merged[-1][1] + 1:
                merged[-1] = merged[-1][0], max(high, merged[-1][1])
            else:
                merged.append((low, high))
        return Characters(tuple(merged))

    def __invert__(self) -> "Characters":
        lows = [0, *(high + 1 for _, high in self.spans)]
        highs = [*(low - 1 for low, _ in self.spans), sys.maxunicode]
        return Characters(tuple((low, high) for low, high in zip(lows, highs, strict=True) if low <= high))

    def __and__(self, other: "Characters") -> "Characters":
        return ~Characters.of((~self).spans + (~other).spans)

    def in_either_case(self) -> "Characters":
        """Java's `(?i)` knows only ASCII letters."""
        letters = self & _listed(_POSIX["Alpha"])
        return Characters.of([*self.spans, *((low ^ 32, high ^ 32) for low, high in letters.spans)])


def _listed(spans: str) -> Characters:
    ends = (span.split("-") for span in spans.split())
    return Characters.of((int(each[0], 16), int(each[-1], 16)) for each in ends)


_POSIX = {
    "Lower": "61-7A",
    "Upper": "41-5A",
    "ASCII": "0-7F",
    "Alpha": "41-5A 61-7A",
    "Digit": "30-39",
    "Alnum": "30-39 41-5A 61-7A",
    "Punct": "21-2F 3A-40 5B-60 7B-7E",
    "Graph": "21-7E",
    "Print": "20-7E",
    "Blank": "9 20",
    "Cntrl": "0-1F 7F",
    "XDigit": "30-39 41-46 61-66",
    "Space": "9-D 20",
}
SHORTHANDS = {
    "d": _listed(_POSIX["Digit"]),
    "w": _listed(_POSIX["Alnum"] + " 5F"),
    "s": _listed(_POSIX["Space"]),
    "h": _listed("9 20 A0 1680 180E 2000-200A 202F 205F 3000"),
    "v": _listed("A-D 85 2028-2029"),
}
# `unicodedata` has neither scripts nor blocks. These are Unicode 13's, as in Java 17.
_SCRIPTS = {
    "hangul": """1100-11FF 302E-302F 3131-318E 3200-321E 3260-327E A960-A97C AC00-D7A3 D7B0-D7C6 D7CB-D7FB
        FFA0-FFBE FFC2-FFC7 FFCA-FFCF FFD2-FFD7 FFDA-FFDC""",
    "hiragana": "3041-3096 309D-309F 1B001-1B11E 1B150-1B152 1F200",
    "katakana": "30A1-30FA 30FD-30FF 31F0-31FF 32D0-32FE 3300-3357 FF66-FF6F FF71-FF9D 1B000 1B164-1B167",
    "han": """2E80-2E99 2E9B-2EF3 2F00-2FD5 3005 3007 3021-3029 3038-303B 3400-4DBF 4E00-9FFC F900-FA6D
        FA70-FAD9 16FF0-16FF1 20000-2A6DD 2A700-2B734 2B740-2B81D 2B820-2CEA1 2CEB0-2EBE0 2F800-2FA1D
        30000-3134A""",
    "latin": """41-5A 61-7A AA BA C0-D6 D8-F6 F8-2B8 2E0-2E4 1D00-1D25 1D2C-1D5C 1D62-1D65 1D6B-1D77
        1D79-1DBE 1E00-1EFF 2071 207F 2090-209C 212A-212B 2132 214E 2160-2188 2C60-2C7F A722-A787 A78B-A7BF
        A7C2-A7CA A7F5-A7FF AB30-AB5A AB5C-AB64 AB66-AB69 FB00-FB06 FF21-FF3A FF41-FF5A""",
    "greek": """370-373 375-377 37A-37D 37F 384 386 388-38A 38C 38E-3A1 3A3-3E1 3F0-3FF 1D26-1D2A 1D5D-1D61
        1D66-1D6A 1DBF 1F00-1F15 1F18-1F1D 1F20-1F45 1F48-1F4D 1F50-1F57 1F59 1F5B 1F5D 1F5F-1F7D 1F80-1FB4
        1FB6-1FC4 1FC6-1FD3 1FD6-1FDB 1FDD-1FEF 1FF2-1FF4 1FF6-1FFE 2126 AB65 10140-1018E 101A0
        1D200-1D245""",
    "cyrillic": "400-484 487-52F 1C80-1C88 1D2B 1D78 2DE0-2DFF A640-A69F FE2E-FE2F",
    "thai": "E01-E3A E40-E5B",
    "hebrew": "591-5C7 5D0-5EA 5EF-5F4 FB1D-FB36 FB38-FB3C FB3E FB40-FB41 FB43-FB44 FB46-FB4F",
}
_BLOCKS = {
    "basiclatin": "0-7F",
    "latin1supplement": "80-FF",
    "greek": "370-3FF",
    "cyrillic": "400-4FF",
    "hebrew": "590-5FF",
    "arabic": "600-6FF",
    "thai": "E00-E7F",
    "hanguljamo": "1100-11FF",
    "cjksymbolsandpunctuation": "3000-303F",
    "hiragana": "3040-309F",
    "katakana": "30A0-30FF",
    "hangulcompatibilityjamo": "3130-318F",
    "cjkunifiedideographs": "4E00-9FFF",
    "hangulsyllables": "AC00-D7AF",
    "halfwidthandfullwidthforms": "FF00-FFEF",
}
_PROPERTIES = {"letter": "L", "digit": "Nd", "punctuation": "P", "control": "Cc"}
_METHODS = {"javaLetter": "L", "javaDigit": "Nd", "javaLetterOrDigit": "L Nd", "LD": "L Nd", "LC": "Lu Ll Lt"}


def named(name: str, any_case: bool) -> Characters | None:
    r"""The set of `\p{name}`, if it is known."""
    if name in _POSIX:
        return _listed(_POSIX["Alpha" if any_case and name in ("Lower", "Upper") else name])
    if block := re.fullmatch("(?:In|blk=|block=)(.*)", name):
        spans = _BLOCKS.get(re.sub("[-_ ]", "", block[1].lower()))
        return _listed(spans) if spans else None
    if spans := _SCRIPTS.get(re.sub("^(?:Is|sc=|script=)", "", name).lower()):
        return _listed(spans)
    if name.startswith("Is") and name[2:].lower() in _PROPERTIES:
        return _in_categories(_PROPERTIES[name[2:].lower()])
    category = re.sub("^(?:Is|gc=|general_category=)", "", name)
    if category in _METHODS:
        return _in_categories(_METHODS[category])
    if not re.fullmatch("[A-Z][a-z]?", category):
        return None
    found = _in_categories(_METHODS["LC"] if any_case and category in ("Lu", "Ll", "Lt") else category)
    return found if found.spans else None


def word_characters() -> Characters:
    r"""For `\b`, which up to Java 18 knows the letters of every script, though `\w` does not."""
    return Characters.of([*_in_categories("L Nd Mn").spans, (ord("_"), ord("_"))])


def pattern(characters: Characters) -> str:
    """The set as `re` writes it."""
    if not characters.spans:
        return r"[^\s\S]"
    # `re` compiles a class code point by code point, so the smaller side is given.
    negated = characters.spans[-1][1] == sys.maxunicode
    if not (spans := (~characters if negated else characters).spans):
        return r"[\s\S]"
    members = (rf"\U{low:08x}" + rf"-\U{high:08x}" * (high > low) for low, high in spans)
    return f"[{'^' * negated}{''.join(members)}]"


def _in_categories(names: str) -> Characters:
    prefixes = tuple(names.split())
    return Characters.of(span for category, span in _category_spans() if category.startswith(prefixes))


@cache
def _category_spans() -> list[tuple[str, tuple[int, int]]]:
    spans, low = [], 0
    for category, run in groupby(map(unicodedata.category, map(chr, range(sys.maxunicode + 1)))):
        high = low + len(list(run)) - 1
        spans.append((category, (low, high)))
        low = high + 1
    return spans
