"""Functions of text, and regular expressions."""

import hashlib
import re
from collections.abc import Callable
from typing import Literal

import polars as pl

from rowmill.steps.sql.calls import WrongType, cannot, each_row, of_type, refuse

MAX_LENGTH = 1 << 24
"""The most characters that `repeat`, `lpad` and `rpad` make."""

text = of_type(pl.String)

_SPACES = " \xa0\u1680\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))
_TOO_LONG = cannot(f"the text would be longer than {MAX_LENGTH:,} characters")


def length(value: pl.Series) -> pl.Series:
    """The characters of a text, the bytes of a binary value or the items of a list."""
    if value.dtype == pl.List:
        return value.list.len().cast(pl.Int64)
    return byte_length(value) if value.dtype == pl.Binary else text(value).str.len_chars().cast(pl.Int64)


def byte_length(value: pl.Series) -> pl.Series:
    return _as_bytes(value).bin.size().cast(pl.Int64)


def _as_bytes(value: pl.Series) -> pl.Series:
    if value.dtype not in (pl.String, pl.Binary):
        raise WrongType
    return value.cast(pl.Binary)


def digest(algorithm: str) -> Callable[[pl.Series], pl.Series]:
    """The body of a function that gives a hash in hex."""

    def hashed(content: bytes) -> str:
        return hashlib.new(algorithm, content, usedforsecurity=False).hexdigest()

    return lambda value: each_row(hashed, pl.String, _as_bytes(value))


def trim(value: pl.Series, characters: str = _SPACES) -> pl.Series:
    return trim_end(trim_start(value, characters), characters)


def trim_start(value: pl.Series, characters: str = _SPACES) -> pl.Series:
    return value.str.strip_chars_start(characters) if characters else value


def trim_end(value: pl.Series, characters: str = _SPACES) -> pl.Series:
    return value.str.strip_chars_end(characters) if characters else value


def substring(value: pl.Series, start: pl.Series, size: pl.Series | None = None) -> pl.Series:
    """Return part of a text. A negative start counts from the end, and a negative size backwards."""
    total = length(value)
    first = (total + start).zip_with(start < 0, start - 1)
    if size is None:
        return value.str.slice(first.clip(0))
    begin, end = (first + size.clip(None, 0)).clip(0), (first + size.clip(0)).clip(0)
    return value.str.slice(begin, end - begin)


def position(value: pl.Series, sought: pl.Series) -> pl.Series:
    return each_row(str.find, pl.Int64, value, sought) + 1


def split(value: pl.Series, separator: pl.Series) -> pl.Series:
    return value.str.split(separator)


def split_part(value: pl.Series, separator: pl.Series, number: pl.Series) -> pl.Series:
    index = (number - 1).zip_with(number > 0, number)
    found = split(value, separator).list.get(index, null_on_oob=True)
    return found.set(number == 0, "").fill_null("")


def replace(value: pl.Series, old: str, new: pl.Series) -> pl.Series:
    return value.str.split(old).list.join(new) if old else value


def translate(value: pl.Series, old: str, new: str) -> pl.Series:
    # The first mention of a character counts.
    table = {ord(character): new[index : index + 1] for index, character in reversed(list(enumerate(old)))}
    return each_row(lambda each: each.translate(table), pl.String, value)


def repeat(value: pl.Series, times: pl.Series) -> pl.Series:
    refuse(length(value) * times > MAX_LENGTH, _TOO_LONG)
    return each_row(str.__mul__, pl.String, value, times)


def pad_start(value: pl.Series, size: pl.Series, filler: str = " ") -> pl.Series:
    return _padding(value, size, filler) + value.str.head(size.clip(0))


def pad_end(value: pl.Series, size: pl.Series, filler: str = " ") -> pl.Series:
    return value.str.head(size.clip(0)) + _padding(value, size, filler)


def _padding(value: pl.Series, size: pl.Series, filler: str) -> pl.Series:
    refuse(size > MAX_LENGTH, _TOO_LONG)
    missing = (size - length(value)).clip(0)
    paddings = {count: (filler * count)[:count] for count in missing.unique()}
    return missing.replace_strict(paddings, return_dtype=pl.String).cast(pl.String)


def character(code: pl.Series) -> pl.Series:
    refuse(
        ~code.is_between(0, 0x10FFFF) | code.is_between(0xD800, 0xDFFF),
        cannot("chr: there is no such character"),
    )
    return each_row(chr, pl.String, code)


def code_point(value: pl.Series) -> pl.Series:
    return each_row(lambda each: ord(each[:1] or "\0"), pl.Int64, value)


def normal_form(name: str) -> str:
    if name.upper() not in ("NFC", "NFD", "NFKC", "NFKD"):
        raise ValueError("the form must be NFC, NFD, NFKC or NFKD")
    return name.upper()


def normalize(value: pl.Series, form: Literal["NFC", "NFD", "NFKC", "NFKD"] = "NFC") -> pl.Series:
    return value.str.normalize(form)


def strip_accents(value: pl.Series) -> pl.Series:
    return normalize(normalize(value, "NFD").str.replace_all(r"\p{M}", ""))


def like(value: pl.Series, pattern: str, escape: str = "", *, flags: str = "") -> pl.Series:
    """The operator LIKE, in whose pattern `%` is any text and `_` any character."""
    pieces = re.findall(f"{re.escape(escape)}.|." if escape else ".", pattern, re.DOTALL)
    regex = "".join({"%": ".*", "_": "."}.get(piece) or pl.escape_regex(piece[-1]) for piece in pieces)
    return value.str.contains(f"(?s{flags})^{regex}$")


def read_regex(pattern: str) -> str:
    try:
        pl.Series([""]).str.contains(pattern)
    except pl.exceptions.PolarsError:
        raise ValueError(
            "the pattern is not a regular expression, or uses look-around or backreferences"
        ) from None
    return pattern


def read_flags(flags: str) -> str:
    if set(flags) - set("gcims"):
        raise ValueError("the flags must be among g, c, i, m and s")
    return flags


def _with_flags(pattern: str, flags: str) -> str:
    return f"(?{''.join(flag for flag in 'ims' if flag in flags)}:{pattern})"


def matches(value: pl.Series, pattern: str, flags: str = "") -> pl.Series:
    return value.str.contains(_with_flags(pattern, flags))


def matches_fully(value: pl.Series, pattern: str, flags: str = "") -> pl.Series:
    return value.str.contains(f"^{_with_flags(pattern, flags)}$")


def extract(value: pl.Series, pattern: str, group: int = 0, flags: str = "") -> pl.Series:
    return value.str.extract(_with_flags(pattern, flags), group).fill_null("")


def split_at_matches(value: pl.Series, pattern: str) -> pl.Series:
    """Split at each match. DuckDB, PostgreSQL and Polars each split differently at an empty one."""
    refuse(value.str.extract_all(pattern).list.contains(""), cannot("the separator matches empty text"))
    return pl.select(pl.lit(value).str.split(pattern, literal=False)).to_series()


def read_group(group: int) -> int:
    if group < 0:
        raise ValueError("the group cannot be negative")
    return group


def replace_matches(value: pl.Series, pattern: str, replacement: str, flags: str = "") -> pl.Series:
    """The replacement names a group as `\\1`, which Polars writes as `${1}`."""
    groups = {f"\\{number}": f"${{{number}}}" for number in range(10)} | {"$": "$$", "\\\\": "\\"}
    translated = re.sub(r"\\[0-9\\]|\$", lambda found: groups[found[0]], replacement)
    substitute = value.str.replace_all if "g" in flags else value.str.replace
    # Polars leaves `$` alone in the replacement unless the pattern has a group.
    return substitute(_with_flags(pattern, flags) + "()", translated)
