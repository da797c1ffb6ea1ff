"""Identifiers for names that may be any text.

Each depends only on its own name and those before it, so a revision that appends fields renames nothing.
"""

import unicodedata
from collections.abc import Callable, Collection, Iterable
from itertools import chain, count

from rowmill.shuttle.model import LogSchema

EVENT_PREFIX = "setBodyOf"
_MAX_ID_LENGTH = 60
"""Characters. The class names a file, and a file's name has 255 bytes at most."""


def class_name(schema: LogSchema, *, ascii_only: bool = False) -> str:
    words = "".join(c if _is_kept(c) else " " for c in unicodedata.normalize("NFKC", schema.id)).split()
    stem = _cleaned("".join(map(capitalised, words)), ascii_only)[:_MAX_ID_LENGTH]
    return f"{stem if stem[:1].isalpha() else 'Log' + stem}SentinelShuttle"


def field_names(
    schema: LogSchema,
    reserved: Collection[str],
    *,
    barred_starts: tuple[str, ...] = (),
    spell: Callable[[str], str] = str,
    ascii_only: bool = False,
) -> dict[str, str]:
    """An identifier for each wire name. A reserved word gains `_`, and a barred start gains `field_`.

    Where `spell` changes letter case, names that differ only by it are told apart like any others.
    """

    def identifier(name: str) -> str:
        word = spell(_cleaned(name, ascii_only))
        can_begin = word[:1].isalpha() or (word.startswith("_") and word != "_")
        if not can_begin or word.startswith(("__", EVENT_PREFIX, *barred_starts)):
            word = spell(f"field_{word.removeprefix('_')}")
        return f"{word}_" if word in reserved else word

    return dict(zip(schema.fields, _distinct(map(identifier, schema.fields), reserved), strict=True))


def event_methods(schema: LogSchema, *, ascii_only: bool = False) -> dict[tuple[str, ...], str]:
    """`setBodyOf<K>` for each event's key."""
    methods = _distinct((EVENT_PREFIX + _cleaned(event.name, ascii_only) for event in schema.events), ())
    return {event.key: method for event, method in zip(schema.events, methods, strict=True)}


def capitalised(word: str) -> str:
    return word[:1].upper() + word[1:] if word[:1].isascii() else word


def _distinct(words: Iterable[str], reserved: Collection[str]) -> list[str]:
    taken: dict[str, None] = {}
    for word in words:
        choices = chain([word], (f"{word}_{number}" for number in count(2)))
        taken[next(choice for choice in choices if choice not in taken and choice not in reserved)] = None
    return list(taken)


def _cleaned(name: str, ascii_only: bool) -> str:
    # Python reads identifiers in NFKC, so two names that it would confuse must be one here.
    word = "".join(c if _is_kept(c) else "_" for c in unicodedata.normalize("NFKC", name))
    return "".join(c if c.isascii() else f"u{ord(c):04x}" for c in word) if ascii_only else word


def _is_kept(character: str) -> bool:
    """Letters, their marks and digits, if they are old enough for every compiler to know them."""
    category = unicodedata.ucd_3_2_0.category(character)
    known = character <= "\uffff" and (category[0] == "L" or category in ("Nd", "Mn", "Mc"))
    return character == "_" or (known and f"a{character}".isidentifier())
