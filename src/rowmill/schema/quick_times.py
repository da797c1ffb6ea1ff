"""Vectorised casts of dates and times. Each gives null wherever it might not agree with `times`.

A cell is cut after its last whole number. Polars parses what is before the cut, once a regular expression
has proved its shape. After the cut come a fraction, and an ending such as " PM" or "+02:00". A column has
few distinct endings, so `times` itself is asked what each of them means.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date, datetime, time
from functools import lru_cache, partial

import polars as pl
from msgspec import Struct, structs

from rowmill.model import frames
from rowmill.model.schema import Field, Unreadable
from rowmill.schema import times
from rowmill.schema.cells import CELL, Native, Reader, distinct, dtype_of, evaluate, nulls, only

MAX_ENDINGS = 500
"""Python reads the cells of a batch whose ending is not among this many."""

_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_FULL_WIDTHS = (
    dict.fromkeys(("%m", "%d", "%H", "%I", "%M"), "[0-9]{2}")
    | {
        "%Y": "[1-9][0-9]{3}",
        "%y": "(?:[0-57-9][0-9]|6[0-8])",  # Python reads 69 as 1969, and Polars as 2069
        "%j": "[0-9]{3}",
        "%S": "[0-5][0-9]",  # Polars reads a 60th second as the next minute
        "%b": f"(?i:{'|'.join(name[:3] for name in times.MONTH_NAMES)})",
        "%B": f"(?i:{'|'.join(times.MONTH_NAMES)})",
        "%a": f"(?i:{'|'.join(name[:3] for name in _WEEKDAYS)})",
        "%A": f"(?i:{'|'.join(_WEEKDAYS)})",
        "%p": "(?i:am|pm)",
    }
)
_ANY_WIDTHS = _FULL_WIDTHS | dict.fromkeys(("%m", "%d", "%H", "%I"), "[0-9]{1,2}")
_UNITS = {"%y": "%Y", "%b": "%m", "%B": "%m", "%I": "%H", "%A": "%a"}
_JOINED_NUMBERS = re.compile("%[dmYyHIMSj]%[dmYyHIMSj]")
_ENDING = re.compile(r"(.*%[HIMS])(?:([.,:])%f)?((?:[^%]|%[pzZ])*)")
_YEAR_LAST = [f"%{first}{gap}%{second}{gap}%Y" for gap in "/.-" for first, second in ("dm", "md")]
_DAYS = [
    *(f"%Y{gap}%m{gap}%d" for gap in ("-", "/", ".", "")),
    *_YEAR_LAST,
    *(f"%d{gap}%{month}{gap}%Y" for gap in (" ", "-", "/", "") for month in "bB"),
    *(f"%{month} %d{comma} %Y" for month in "bB" for comma in (",", "")),
]
_CLOCKS = ["%H:%M:%S", "%H:%M"]
_YEAR_AFTER_ZONE = re.compile(r"^\S.* %[zZ] %Y$")
ISO_MOMENT = "^[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9]{2}:.*)?$"
_UNLIKE_ISO = re.compile(r"%[dmyHIaAbB][^%\d]")
"""Matches a pattern that reads no text of ISO 8601, the one other spelling that its field accepts."""
_ISO_ZONE = "(?:Z|[+-][0-9]{2}:[0-9]{2})$"
_HOUR = 3_600_000_000
_PROBE = datetime(2001, 1, 13)
_MAX_UNPADDED = 10


class _Shape(Struct, frozen=True):
    """One way in which a field's cells are spelt."""

    head: str
    """The pattern of the part that Polars parses."""
    mark: str = ""
    """What comes before a fraction of a second, if there may be one."""
    has_ending: bool = False


def usual(field: Field, texts: pl.Series, native: Native) -> pl.Series:
    """Read the cells that follow the field's pattern; or, if it has none, the shortest ISO 8601."""
    if field.format in times.EPOCH_FORMATS:
        return _since_epoch(field, texts)
    if _YEAR_AFTER_ZONE.search(field.format):  # as `date` prints it; the zone must be in the ending
        texts = only(texts.str.contains(r"\S [0-9]{4}$"), texts)
        field = structs.replace(field, format=f"%Y {field.format.removesuffix(' %Y')}")
        texts = texts.str.tail(4) + " " + texts.str.head(-5)
    if _has_pattern(field):
        shape = _shape_of_pattern(field.format)
        return _read(field, shape, texts, native) if shape else nulls(dtype_of(field), len(texts))
    if field.type == "time":
        return _read(field, _Shape("%H:%M:%S", "."), texts, native)
    first = str(texts.first(ignore_nulls=True))
    pattern, size = "%Y-%m-%d", 10
    if field.type == "datetime":
        pattern, size = f"%Y-%m-%d{' ' if first[10:11] == ' ' else 'T'}%H:%M:%S", 19
    is_sized = texts.str.len_bytes() == size
    if not is_sized.any():
        return nulls(dtype_of(field), len(texts))
    # Polars reads 23-02-03 as the year 23, and a 60th second as the next minute.
    if field.type == "date":
        days = only(is_sized, texts).str.to_date(pattern, strict=False, cache=False)
        return _between(days, date(1000, 1, 1), date.max)
    return _between(
        _parse(only(is_sized & ~texts.str.ends_with("60"), texts), pattern),
        datetime(1000, 1, 1),
        datetime.max,
    )


def others(field: Field, sample: pl.Series) -> Iterator[Reader]:
    """Yield readers for the further spellings that a sample of the unread cells has."""
    if _has_pattern(field):
        yield partial(usual, field)
        if field.type != "time" and (_UNLIKE_ISO.match(field.format) or field.format in times.EPOCH_FORMATS):
            plain = structs.replace(field, format="default")
            for read in others(plain, sample.filter(sample.str.contains(ISO_MOMENT))):
                yield partial(_read_iso, read)
        return
    outlines = sample.str.replace_all("[0-9]", "1").unique(maintain_order=True)
    shapes = (_shapes_of_text(field, text) for text in outlines)
    for shape in dict.fromkeys(shape for some in shapes for shape in some):
        yield partial(_read, field, shape)


def _since_epoch(field: Field, texts: pl.Series) -> pl.Series:
    """Read plain numbers of seconds or milliseconds since 1970. A decimal keeps their fractions exact."""
    places = times.EPOCH_FORMATS[field.format]
    is_plain = texts.str.contains(rf"^-?[0-9]{{1,{18 - places}}}(?:\.[0-9]{{1,{places}}})?$")
    ticks = only(is_plain, texts).cast(pl.Decimal(18, places)).to_physical().cast(pl.Int64)
    moments = _between(ticks.cast(frames.NAIVE), datetime.min, datetime.max)
    if field.type == "date":
        return only(moments.to_physical() % (24 * _HOUR) == 0, moments).cast(pl.Date)
    return frames.as_moments(
        moments, only(moments.is_not_null(), pl.zeros(len(moments), pl.Int32, eager=True))
    )


def _read_iso(read: Reader, texts: pl.Series, native: Native) -> pl.Series:
    return read(only(texts.str.contains(ISO_MOMENT), texts), native)


def plain_moments(texts: pl.Series) -> pl.Series:
    """Read what `times.datetime` gives."""
    zones = texts.str.extract(_ISO_ZONE, 0)
    offsets = {zone: _offset(times.read_clock(f"0:00{zone}")) for zone in zones.unique().drop_nulls()}
    clocks = _parse(texts.str.replace(_ISO_ZONE, ""), frames.ISO_DATETIME)
    if not offsets:
        return clocks
    return frames.as_moments(clocks, only(clocks.is_not_null(), zones).replace_strict(offsets, default=None))


def _has_pattern(field: Field) -> bool:
    return field.format not in ("default", "any")


def _between(column: pl.Series, least: date, most: date) -> pl.Series:
    ticks = column.to_physical()
    return only((ticks >= _ticks(least)) & (ticks <= _ticks(most)), column)


@lru_cache
def _ticks(limit: date) -> int:
    return int(pl.Series([limit]).to_physical().item())


def _parse(texts: pl.Series, pattern: str) -> pl.Series:
    return texts.str.to_datetime(pattern, strict=False, time_unit="us", cache=False)


def _parts(pattern: str) -> list[str]:
    return re.findall("%.?|[^%]", pattern)


@lru_cache
def _regex(pattern: str, is_padded: bool = False) -> str:
    """Return a regular expression that Python and Polars read alike, for the texts of a pattern."""
    widths = _FULL_WIDTHS if is_padded or _JOINED_NUMBERS.search(pattern) else _ANY_WIDTHS
    return "".join(widths.get(part) or pl.escape_regex(part) for part in _parts(pattern))


@lru_cache
def _shape_of_pattern(pattern: str) -> _Shape | None:
    """Return the shape of a strptime pattern, or None if Polars may read it in another way than Python."""
    shape = _Shape(pattern)
    if found := _ENDING.fullmatch(pattern):
        has_half = "%p" in found[3] and "%I" in found[1]
        head = found[1].replace("%I", "%H") if has_half else found[1]
        shape = _Shape(head, found[2] or "", bool(found[3]))
    directives = [part for part in _parts(shape.head) if part[0] == "%"]
    units = [_UNITS.get(part, part) for part in directives]
    is_known = set(directives) <= set(_FULL_WIDTHS) and len(set(units)) == len(units)
    is_whole = ("%I" in directives) == ("%p" in directives) and not (
        "%j" in units and {"%m", "%d"} & {*units}
    )
    is_trimmed = pattern == pattern.strip() and not re.search(r"\d|%%", pattern)
    return shape if units and is_known and is_whole and is_trimmed else None


def _shapes_of_text(field: Field, text: str) -> Iterator[_Shape]:
    """Yield the shapes, among those that the default format accepts, that a text has."""
    heads = _CLOCKS
    if field.type != "time":
        days = _beginnings(text, ["%A, ", "%a, ", "%a "]) or [""]
        days = _beginnings(text, (days[0] + day for day in _DAYS))
        yield from (_Shape(day) for day in days if re.fullmatch(_regex(day), text))
        heads = [day + gap + clock for day in days for gap in ("T", " ", ", ") for clock in _CLOCKS]
    heads = _beginnings(text, heads)
    for head in heads:
        if f"{head}:%S" not in heads:
            mark = "," if re.search(":[0-9]{2},", text) else "."
            yield _Shape(head, mark if head.endswith("%S") else "", has_ending=True)


def _beginnings(text: str, patterns: Iterable[str]) -> list[str]:
    return [pattern for pattern in patterns if re.match(_regex(pattern), text)]


def _read(field: Field, shape: _Shape, texts: pl.Series, native: Native) -> pl.Series:
    """Read the cells that have one shape."""
    if has_clock := re.search("%[HIMS]", shape.head):
        moments, offsets = _read_moments(field, shape, texts)
    else:  # a column has few distinct days
        days, codes = distinct(texts)
        moments, offsets = _read_moments(field, shape, days)[0].gather(codes), None
    if not _has_pattern(field):
        moments = _unambiguous(shape, moments)
    if field.type == "date":
        if has_clock and not re.search("%[HI]", field.format):
            moments = only(moments.to_physical() % (24 * _HOUR) == 0, moments)
        return moments.cast(pl.Date)
    if offsets is None:
        return moments.dt.time() if field.type == "time" else moments
    if field.type == "time":
        return only(offsets.is_null(), moments).dt.time()
    return frames.as_moments(moments, only(moments.is_not_null(), offsets))


def _unambiguous(shape: _Shape, moments: pl.Series) -> pl.Series:
    """Keep the times that the default format reads in just this way."""
    if any(order in shape.head for order in _YEAR_LAST):
        moments = only(evaluate(moments, (CELL.dt.day() > 12) | (CELL.dt.day() == CELL.dt.month())), moments)
    if "%Y%m%d" in shape.head:
        moments = _between(moments, datetime(1800, 1, 1), datetime(2199, 1, 1))
    return moments


def _read_moments(field: Field, shape: _Shape, texts: pl.Series) -> tuple[pl.Series, pl.Series | None]:
    """Return the clock times of the cells that have one shape, and their offsets if they have endings."""
    if not (shape.mark or shape.has_ending):
        return _parse_head(only(texts.str.contains(f"^{_regex(shape.head)}$"), texts), shape.head), None
    heads, endings = _cut(texts, shape.head)
    ticks = _parse_head(heads, shape.head).to_physical()
    if shape.mark and (_has_pattern(field) or endings.str.starts_with(shape.mark).any()):
        microseconds, endings = _fractions(field, shape, endings)
        ticks += microseconds
    found, codes = distinct(endings)
    meanings = [_meaning(field, shape, ending) for ending in found.head(MAX_ENDINGS)]
    meanings += [(None, None)] * (len(found) - len(meanings))
    halves, offsets = (pl.Series([each[at] for each in meanings], dtype=pl.Int64) for at in (0, 1))
    if (halves >= 0).any():
        half, hour = halves.gather(codes), ticks // _HOUR % 24
        shift = (half - (hour == 12).cast(pl.Int64)) * (half >= 0).cast(pl.Int64) * (12 * _HOUR)
        ticks = only((half < 0) | ((hour >= 1) & (hour <= 12)), ticks + shift)
    elif halves.has_nulls():
        ticks = only(halves.is_not_null().gather(codes), ticks)
    return ticks.cast(frames.NAIVE), offsets.cast(pl.Int32).gather(codes) if offsets.count() else None


def _cut(texts: pl.Series, pattern: str) -> tuple[pl.Series, pl.Series]:
    """Return the beginning of each text that has the pattern's shape, and the rest. Null for other texts."""
    is_padded = texts.str.contains(f"^{_regex(pattern, is_padded=True)}")
    if not re.search("%[AB]", pattern) and (~is_padded).sum() < _MAX_UNPADDED:
        texts, width = only(is_padded, texts), len(_PROBE.strftime(pattern))
        return texts.str.head(width), texts.str.slice(width)
    endings = texts.str.replace(f"^{_regex(pattern)}", "")
    endings = only(endings.str.len_bytes() < texts.str.len_bytes(), endings)
    return texts.str.strip_suffix(endings), endings


def _parse_head(texts: pl.Series, pattern: str) -> pl.Series:
    """Parse texts that have the pattern's shape, with Python's defaults for the units that it lacks."""
    units = {_UNITS.get(part, part) for part in _parts(pattern)}
    defaults = {"%Y": "1900"} if "%j" in units else {"%Y": "1900", "%m": "01", "%d": "01"}
    if units & {"%H", "%M", "%S"}:
        defaults |= {"%H": "00", "%M": "00"}
    if lacking := {unit: text for unit, text in defaults.items() if unit not in units}:
        texts, pattern = "-".join([*lacking.values(), ""]) + texts, "-".join([*lacking, pattern])
    return _parse(texts, pattern)


def _fractions(field: Field, shape: _Shape, tails: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Return the microseconds with which each text begins, null if they are ill formed; and the rest."""
    endings = tails.str.strip_chars_start(f"{shape.mark}0123456789")
    fractions = tails.str.strip_suffix(endings)
    if not _has_pattern(field) and (fractions.str.len_bytes() > 7).any():  # .NET pads to 7 places, Java to 9
        is_padded = CELL.str.slice(7).str.strip_chars_end("0") == ""
        fractions = evaluate(fractions, pl.when(is_padded).then(CELL.str.head(7)).otherwise(CELL))
    count = fractions.str.len_bytes().cast(pl.Int64) - 1
    least = 6 if _has_pattern(field) and _JOINED_NUMBERS.search(shape.head) else 1
    scales = [None if _has_pattern(field) else 0, None]
    scales += [10 ** (6 - digits) if digits >= least else None for digits in range(1, 7)]
    digits = only(fractions.str.starts_with(shape.mark), fractions).str.slice(1).cast(pl.Int64, strict=False)
    scale = pl.Series([*scales, None], dtype=pl.Int64).gather((count + 1).clip(upper_bound=len(scales)))
    return evaluate(digits, pl.when(count < 0).then(0).otherwise(CELL)) * scale, endings


@lru_cache(maxsize=4 * MAX_ENDINGS)
def _meaning(field: Field, shape: _Shape, ending: str) -> tuple[int | None, int | None]:
    """Return the half of the day that an ending names, and its offset in seconds, if it has one.

    The half is 0 or 1, or -1 on a 24-hour clock. It is None if the ending is not to be trusted.
    """
    if len(ending) > 20 or ending != ending.rstrip() or re.match(r"[.,:]?\d", ending):
        return None, None
    early, late = (_probe(field, shape, hour, ending) for hour in (1, 13))
    if early is None or early.replace(hour=1, tzinfo=None) != time(1):
        return None, None
    return -1 if late else early.hour // 12, _offset(early)


def _probe(field: Field, shape: _Shape, hour: int, ending: str) -> time | None:
    """Return what `times` makes of a full hour with this ending."""
    with suppress(Unreadable):
        if not _has_pattern(field):
            return times.read_clock(f"{hour}:00:00{ending}")
        fraction = f"{shape.mark}000000" if shape.mark else ""
        text = _PROBE.replace(hour=hour).strftime(shape.head) + fraction + ending
        moment = times.by_pattern(text, field, "a time")
        return moment.timetz() if moment else None
    return None


def _offset(clock: time) -> int | None:
    offset = clock.utcoffset()
    return None if offset is None else int(offset.total_seconds())
