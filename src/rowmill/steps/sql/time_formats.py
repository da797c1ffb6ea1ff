"""Times to and from text, by a format such as `%d/%m/%Y` or PostgreSQL's `DD/MM/YYYY`."""

import re
from datetime import datetime

import polars as pl

from rowmill.model import frames
from rowmill.steps.sql import times
from rowmill.steps.sql.calls import cannot, complete, refuse
from rowmill.steps.sql.texts import text

_DIRECTIVE = re.compile(r"\.%f|%[-_0:#.369]*.?", re.DOTALL)
_FOR_READING = {".%f": "%.f", "%f": "%6f", "%g": "%3f", "%z": "%#z"}
_FOR_WRITING = {".%f": ".%6f", "%f": "%6f", "%g": "%3f", "%z": "+00"}
_TEMPLATE_PATTERNS = {
    "YYYY": "%Y",
    "YY": "%y",
    "MM": "%m",
    "DDD": "%j",
    "DD": "%d",
    "HH24": "%H",
    "HH12": "%I",
}
_TEMPLATE_PATTERNS |= {"HH": "%I", "MI": "%M", "SS": "%S", "MS": "%g", "US": "%f", "AM": "%p", "PM": "%p"}
_TEMPLATE_PATTERNS |= {"FMMonth": "%B", "Mon": "%b", "FMDay": "%A", "Dy": "%a", "IYYY": "%G", "IW": "%V"}
# PostgreSQL takes a pattern of digits in either case. In a name, the case is that of the result.
_TEMPLATE_PATTERNS |= {
    name.lower(): _TEMPLATE_PATTERNS[name]
    for name in ["YYYY", "YY", "MM", "DDD", "DD", "HH24", "HH12", "HH", "MI", "SS"]
}
_TEMPLATE = re.compile("|".join([*_TEMPLATE_PATTERNS, '"[^"]*"', "[A-Za-z]"]))
_NO_MATCH = cannot("text does not match the format")


def reading_format(spelt: str) -> str:
    """A format as Polars reads by it. Raises ValueError for a bad one."""
    if "%Z" in spelt:
        raise ValueError("a zone's name cannot be read: %z reads an offset")
    translated = _DIRECTIVE.sub(lambda found: _FOR_READING.get(found[0], found[0]), spelt)
    try:
        writing_format(spelt.replace("%#z", "%z"))
        pl.Series([""]).str.to_datetime(translated, strict=False)
    except pl.exceptions.PolarsError:
        raise ValueError("the format must have both hours and minutes, or neither") from None
    return translated


def writing_format(spelt: str) -> str:
    """A format as Polars writes by it. Raises ValueError for a bad one."""
    translated = _DIRECTIVE.sub(lambda found: _FOR_WRITING.get(found[0], found[0]), spelt)
    try:
        if "%" in spelt:
            pl.Series([datetime.min], dtype=frames.IN_UTC).dt.to_string(translated)
            return translated
    except pl.exceptions.PolarsError:
        pass
    raise ValueError("the format must be one such as '%d/%m/%Y %H:%M'")


def from_template(spelt: str) -> str:
    """PostgreSQL's template as a format with percent signs, unless it is one already."""

    def translate(found: re.Match[str]) -> str:
        if found[0].startswith('"'):
            return found[0].strip('"')
        if found[0] not in _TEMPLATE_PATTERNS:
            raise ValueError(f"the template's patterns must be among {', '.join(_TEMPLATE_PATTERNS)}")
        return _TEMPLATE_PATTERNS[found[0]]

    return spelt if "%" in spelt else _TEMPLATE.sub(translate, spelt)


def parse(texts: pl.Series, format: str) -> pl.Series:
    parsed = complete(texts.str.to_datetime(format, time_unit="us", strict=False), _NO_MATCH)
    # Polars would take 26 for the year 26, and a format without a year for the year 1.
    year = parsed.dt.year()
    if (year < 1000).any():
        is_spelt = texts.str.contains(pl.lit(year.cast(pl.String).str.zfill(4)), literal=True)
        refuse((year < 1000) & ~is_spelt, cannot("text has no year of four digits: %y reads one of two"))
    return times.as_instant(parsed) if parsed.dtype == frames.IN_UTC else times.as_timestamp(parsed)


def parse_date(texts: pl.Series, format: str) -> pl.Series:
    parse(texts, format)
    return complete(texts.str.to_date(format, strict=False), _NO_MATCH)


def to_date(value: pl.Series, format: str | None = None) -> pl.Series:
    """The function `date`, which without a format is a CAST."""
    return times.as_date(value) if format is None else parse_date(text(value), format)


def parse_time(texts: pl.Series, format: str) -> pl.Series:
    return complete(texts.str.to_time(format, strict=False), _NO_MATCH)


def to_timestamp(value: pl.Series, format: str | None = None) -> pl.Series:
    """The instant that a number of seconds since 1970 stands for, or that text spells in a format."""
    if format is None:
        return times.from_epoch(value, times.SECOND, frames.IN_UTC)
    return times.as_instant(parse(text(value), format))


def write(value: pl.Series, format: str) -> pl.Series:
    return times.as_clock(value).dt.to_string(format)
