"""People's names: their parts, their sound, and how two of them are alike."""

import csv
import os
import re
from functools import cache, lru_cache
from importlib.util import find_spec

from anyascii import anyascii
from rapidfuzz.distance import OSA

from rowmill.matching.aspects import Level
from rowmill.matching.cleaning import PLACEHOLDERS, word_set, words

Name = tuple[str | None, str | None, str | None, str | None]
"""First, middle, last and suffix."""

_TITLES = word_set("mr mrs ms miss mx dr prof professor rev sir dame herr frau mme capt col sgt lt atty")
_DEGREES = word_set(
    "phd md esq mba cpa dds jd rn cfa dvm cfp clu chfc pmp cissp cpcu mph msc bsc msw lcsw pe dmd"
)
_SUFFIXES = {"jr": "jr", "jnr": "jr", "junior": "jr", "ii": "ii", "2nd": "ii", "sr": "sr", "snr": "sr"}
_SUFFIXES |= {"senior": "sr", "iii": "iii", "3rd": "iii", "iv": "iv", "4th": "iv"}
_ALSO_SURNAMES = word_set("na null blank")
_PARTICLES = word_set("van von de del della der den di da das dos du la le st mc mac bin ibn al el ter")
# Also emoji, which would be spelt out, and what follows a bar.
_ASIDES = re.compile(
    r'\([^()]*\)|["“][^"”]*["”]|<[^<>]*>|\S+@\S+|[®™\u2600-\u27bf\ufe0f\U0001f000-\U0001faff]| \| .*'
)
_DOTTED = re.compile(r"(?i)\b(?:(?:ph|m|j)\.d|[a-z]\.[a-z]\.[a-z])\b")
_FAMILY_FIRST = re.compile("[\u3400-\u9fff\uac00-\ud7af]{2,4}")
_SOUNDS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        ("ph|v", "f"),
        ("^geo", "je"),
        ("c(?=[eiy])|z", "s"),
        ("chr", "kr"),
        ("ck|c(?!h)|q", "k"),
        ("x", "ks"),
        ("(ie|ey|ee|eigh)$|y", "i"),
        ("(?<=[^cs])h(?![aeiou])|(?<=[trdkg])h", ""),
        (r"(.)\1+", r"\1"),
        ("(?<=[aeiou][^aeiou])[aeiou]+(?=[^aeiou])|(?<=[aeiou][^aeiou]{2})[aeiou]+(?=[^aeiou])", "_"),
    ]
]
_FEMININE = word_set("a e le la ne na ia ina ine ette etta ana")


def first_name(text: str) -> Name:
    tokens, suffix = _tokens(text)
    tokens = _without_titles(tokens)
    if " ".join(tokens) in PLACEHOLDERS:  # N/A is not two initials
        return None, None, None, suffix
    middle = None
    if len(tokens) > 1 and len(tokens[-1]) == 1:
        middle = tokens.pop()
        suffix = suffix or ("i" if middle == "i" else None)
    return _joined(tokens), middle or _joined(tokens[1:]), None, suffix


def last_name(text: str) -> Name:
    tokens, suffix = _tokens(text)
    return None, None, _surname(tokens, text), suffix


def middle_name(text: str) -> str | None:
    return _joined(words(text).split())


def suffix_of(text: str) -> str | None:
    found = words(text)
    return {"i": "i", "v": "v"}.get(found) or next(filter(None, map(_SUFFIXES.get, found.split())), None)


def suffixes(one: str, other: str) -> Level:
    """For two that are not equal. `I` may be an initial, so it conflicts only with another numeral."""
    if {one, other} in ({"jr", "ii"}, {"sr", "i"}):
        return Level.SAME
    return Level.MISSING if {one, other} == {"i", "jr"} else Level.DIFFERENT


def full_name(text: str) -> Name:
    if _FAMILY_FIRST.fullmatch(compact := "".join(text.split())):
        return words(anyascii(compact[1:])), None, words(compact[0]), None
    text = _ASIDES.sub(" ", text[:300])
    pieces = [_tokens(piece, keep=0) for piece in text.split(",")]
    if len(pieces) == 1 and len(pieces[0][0]) == 1:
        pieces = [_tokens(text, keep=2)]  # Senior and Pe are surnames too
    suffix = next((suffix for _, suffix in pieces if suffix), None)
    named = [_without_titles(tokens) for tokens, _ in pieces if tokens]
    if not named or not _surname(named[0], text):
        return None, None, None, None
    if len(named) > 1:
        last, given = named[:2]
    elif len(tokens := named[0]) == 1:
        last, given = (tokens, []) if len(pieces[0][0]) > 1 else ([], tokens)
    else:
        start = next(
            (index for index in range(1, len(tokens)) if tokens[index] in _PARTICLES), len(tokens) - 1
        )
        start -= start == len(tokens) - 1 > 1 and "-" in text.split()[-1 - bool(suffix)]
        last, given = tokens[start:], tokens[:start]
    size = 2 if len(given) > 1 and re.search(rf"(?i)\b{given[0]}-{given[1]}\b", text) else 1
    return _joined(given[:size]), _joined(given[size:]), _surname(last, text), suffix


def _tokens(text: str, keep: int = 1) -> tuple[list[str], str | None]:
    """Without degrees and the suffix."""
    if text.isalpha() and text.isascii() and keep:
        return [text.lower()], None
    tokens, suffix = words(_ASIDES.sub(" ", _DOTTED.sub(_as_degree, text[:300]))).split(), None
    while len(tokens) > keep and (tokens[-1] in _SUFFIXES or tokens[-1] in _DEGREES):
        suffix = _SUFFIXES.get(tokens.pop(), suffix)
    return tokens, suffix


def _as_degree(found: re.Match[str]) -> str:
    short = found[0].replace(".", "")
    return short if short.lower() in _DEGREES else found[0]


def _without_titles(tokens: list[str]) -> list[str]:
    while len(tokens) > 1 and tokens[0] in _TITLES:
        tokens = tokens[1:]
    return [] if tokens[:1] in (["mr"], ["mrs"], ["ms"]) else tokens


def _joined(tokens: list[str]) -> str | None:
    text = " ".join(tokens)[:100]
    return None if text in PLACEHOLDERS or text.isdigit() else text


def _surname(tokens: list[str], written: str) -> str | None:
    """People are called Na and Null, while programs write NA, NULL and null."""
    if len(tokens) == 1 and tokens[0] in _ALSO_SURNAMES and tokens[0].title() in re.split(r"\W", written):
        return tokens[0]
    return _joined(tokens)


@lru_cache(maxsize=1 << 14)
def sound(name: str) -> str:
    """Equal for spellings of one name. It keeps the first vowel and the ending, which tell names apart."""
    name = name.replace(" ", "")
    for pattern, replacement in _SOUNDS:
        name = pattern.sub(replacement, name)
    return name


@cache
def _nicknames() -> dict[str, dict[str, bool]]:
    """For each name, those that the table pairs it with, and whether each is the formal one."""
    spec = find_spec("nicknames")  # only its data is needed, and importing it is slow
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("No module named 'nicknames'", name="nicknames")
    related: dict[str, dict[str, bool]] = {}
    with open(os.path.join(os.path.dirname(spec.origin), "names.csv"), encoding="utf-8") as file:
        pairs = {(formal, short) for formal, _, short in list(csv.reader(file))[1:]}
    for formal, short in pairs:
        if (short, formal) not in pairs or (len(formal), formal) > (
            len(short),
            short,
        ):  # some are there both ways
            related.setdefault(formal, {})[short] = False
            related.setdefault(short, {})[formal] = True
    return related


def nicknames_of(name: str) -> dict[str, bool]:
    """The table is not transitive: Pat may be Patrick or Patricia, and they are not each other."""
    table, stem = _nicknames(), re.sub("(ie|ey|y|i)$", "", name)
    spellings = [name] if stem == name else [stem + ending for ending in ("ie", "ey", "y", "i")]
    return {other: formal for spelling in spellings for other, formal in table.get(spelling, {}).items()}


@lru_cache(maxsize=1 << 14)
def _related(name: str) -> frozenset[str]:
    return frozenset(nicknames_of(name))


@lru_cache(maxsize=1 << 14)
def related_sounds(name: str) -> list[str]:
    return sorted({sound(other) for other in nicknames_of(name.partition(" ")[0])})


def by_table_or_sound(one: str, other: str) -> Level:
    if other in _related(one) or one in _related(other):
        return Level.NICKNAME
    return Level.SOUND if sound(one) == sound(other) else Level.DIFFERENT


def first_names(one: str, other: str) -> Level:
    """For two that are not equal."""
    short, long = sorted((one, other), key=len)
    if len(short) == 1:
        return Level.INITIAL if long.startswith(short) else Level.DIFFERENT
    if " " in one or " " in other:
        heads = one.partition(" ")[0], other.partition(" ")[0]
        if one.replace(" ", "") == other.replace(" ", "") or short == long.partition(" ")[0]:
            return Level.SAME
        whole = first_names(one.replace(" ", ""), other.replace(" ", ""))
        if whole is not Level.DIFFERENT or heads[0] == heads[1]:
            return Level.ALIKE if whole is Level.DIFFERENT else whole
        return Level.PART if short in long.split() else first_names(*heads)
    if (level := by_table_or_sound(one, other)) is not Level.DIFFERENT:
        return level
    level = _spelling(short, long)
    if level is Level.DIFFERENT and len(short) > 2 and long.startswith(short):
        level = Level.ALIKE
    return Level.LOOKALIKE if level is not Level.DIFFERENT and _both_are_names(short, long) else level


def _both_are_names(short: str, long: str) -> bool:
    """As Daniel and Danielle are, or Mario and Maria: similar spelling is no nickname."""
    ending = long.removeprefix(short)
    feminine = len(short) > 3 and ending in _FEMININE and (ending != "e" or short in _nicknames())
    paired = short[:-1] == long[:-1] and {short[-1], long[-1]} == {"a", "o"}
    has_own_nicknames = len(short) > 3 and not all(_nicknames().get(short, {"": True}).values())
    extended = has_own_nicknames and long.startswith(short) and len(long) > len(short) + 2
    return feminine or paired or extended or (short in _nicknames() and long in _nicknames())


def last_names(one: str, other: str) -> Level:
    short, long = sorted((one, other), key=len)
    if len(short) == 1:
        return Level.INITIAL if long.startswith(short) else Level.DIFFERENT
    if " " in one or " " in other:
        if one.replace(" ", "") == other.replace(" ", ""):
            return Level.SAME
        parts = [{word for word in name.split() if len(word) > 2} - _PARTICLES for name in (one, other)]
        level = last_names(one.replace(" ", ""), other.replace(" ", ""))
        return Level.PART if parts[0] & parts[1] and level in (Level.DIFFERENT, Level.ALIKE) else level
    if (level := _spelling(short, long)) is Level.TYPO:
        return level
    if len(short) > 3 and (long.startswith(short) or long.endswith(short)):
        return Level.ALIKE
    return Level.TYPO if level is Level.ALIKE and sound(one) == sound(other) else level


def _spelling(short: str, long: str) -> Level:
    edits = OSA.distance(short, long, score_cutoff=3)
    if edits == 1 and len(long) > 2:
        return Level.TYPO
    if (edits == 2 and len(long) > 4) or (edits == 3 and len(long) > 8):
        return Level.ALIKE
    return Level.ALIKE if edits < 4 and len(long) > 3 and sorted(short) == sorted(long) else Level.DIFFERENT
