"""A field's constraints and string formats, checked on a column that has been cast."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import polars as pl
from msgspec import structs

from rowmill.model import frames, values
from rowmill.model.errors import UsageError
from rowmill.model.reject import Fault
from rowmill.model.schema import Field
from rowmill.schema.caster import Caster, Note, no_note
from rowmill.schema.casts import Cells, cast, dtype_of
from rowmill.schema.cells import nulls
from rowmill.support.patterns import MatchTimeout, TimedPattern

_OCTET = "(?:25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])"
_ATOM = r"""[^\s@<>()\[\],;:\\".]+"""
_LABEL = r"[\p{L}\p{N}](?:[\p{L}\p{N}-]*[\p{L}\p{N}])?"
_BASE64 = "[A-Za-z0-9+/]"
_JSON_SPELLING = re.compile(r"-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?|true|false|\[.*\]")
FORMATS = {
    "email": ("an e-mail address", rf"{_ATOM}(?:\.{_ATOM})*@(?:{_LABEL}\.)+{_LABEL}"),
    "uri": ("a URI", r"[A-Za-z][A-Za-z0-9+.-]*:\S+"),
    "uuid": ("a UUID", "[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}|[0-9a-fA-F]{32}"),
    "binary": ("base64", f"(?:{_BASE64}{{4}})*(?:{_BASE64}{{2}}==|{_BASE64}{{3}}=)?"),
    "ip4": ("an IPv4 address", rf"{_OCTET}(?:\.{_OCTET}){{3}}"),
}

Rule = Callable[[pl.Series], Iterable[tuple[int, str]]]
"""A rule gives the index of each value that breaks it, with the reason."""


class Checker:
    """Casts and checks the cells of one field. Raises `UsageError` if its constraints make no sense."""

    def __init__(self, field: Field) -> None:
        self.field = field
        self._caster = Caster()
        self._rules = list(_rules(field))

    def read(self, cells: Cells, note: Note = no_note) -> tuple[pl.Series, dict[int, Fault]]:
        """Return the values of one batch, and the faults by index. `note` is as for `Caster.cast`."""
        if cells.given.null_count() == len(cells.given) and not self.field.constraints.required:
            return nulls(dtype_of(self.field), len(cells.given)), {}
        column, faults = self._caster.cast(self.field, cells, note)
        plain = frames.comparable(column) if self._rules else column
        for rule in self._rules:
            for index, reason in rule(plain):
                if index not in faults:
                    text = cells.texts[index]
                    faults[index] = Fault(reason, self.field.name, values.quoted(text) if text else None)
        return column, faults


def constants(field: Field, what: str, texts: tuple[str, ...]) -> pl.Series:
    """Values that a schema names. They may be spelt as its cells are, or as JSON spells them."""
    plain = [_JSON_SPELLING.fullmatch(text) is not None for text in texts]
    cells = Cells(pl.Series(texts, dtype=pl.String), pl.Series(plain, dtype=pl.Boolean))
    column, faults = cast(structs.replace(field, missing_values=()), cells)
    for fault in faults.values():
        raise UsageError(f"{what} {fault.detail}: {fault.reason}", what)
    return frames.comparable(column)


def _rules(field: Field) -> Iterator[Rule]:
    limits = field.constraints
    if limits.required:
        yield _marking("required, but empty", pl.Series.is_null)
    if field.type == "string" and field.format in FORMATS:
        what, pattern = FORMATS[field.format]
        yield _marking(f"not {what}", _differs_from(pattern))
    if limits.minimum is not None:
        least = constants(field, "minimum", (limits.minimum,))
        yield _marking(f"below the minimum of {limits.minimum}", lambda column: _not_at_least(column, least))
    if limits.maximum is not None:
        most = constants(field, "maximum", (limits.maximum,))
        yield _marking(f"above the maximum of {limits.maximum}", lambda column: column > most)
    if limits.exclusive_minimum is not None:
        floor = constants(field, "exclusiveMinimum", (limits.exclusive_minimum,))
        reason = f"not above the exclusive minimum of {limits.exclusive_minimum}"
        yield _marking(reason, lambda column: _not_at_least(column, floor) | (column == floor))
    if limits.exclusive_maximum is not None:
        ceiling = constants(field, "exclusiveMaximum", (limits.exclusive_maximum,))
        reason = f"not below the exclusive maximum of {limits.exclusive_maximum}"
        yield _marking(reason, lambda column: column >= ceiling)
    is_json = isinstance(dtype_of(field), pl.Struct)
    length = _json_length if is_json else lambda column: column.str.len_chars()
    if (shortest := limits.min_length) is not None:
        yield _marking(f"shorter than {shortest}", lambda column: length(column) < shortest)
    if (longest := limits.max_length) is not None:
        yield _marking(f"longer than {longest}", lambda column: length(column) > longest)
    if limits.pattern is not None:
        yield _pattern_rule(limits.pattern)
    if limits.enum is not None:
        allowed = constants(field, "enum", limits.enum)
        shown = ", ".join(limits.enum) if len(limits.enum) <= 8 else f"the {len(limits.enum)} allowed values"
        yield _marking(f"not one of {shown}", partial(_json_not_among if is_json else _not_among, allowed))


def _marking(reason: str, broken: Callable[[pl.Series], pl.Series]) -> Rule:
    """The rule that is broken by the values which `broken` marks."""
    return lambda column: ((index, reason) for index in broken(column).arg_true().to_list())


def _not_at_least(column: pl.Series, least: pl.Series) -> pl.Series:
    """Polars sorts NaN above every number."""
    return (column < least) | column.is_nan() if column.dtype.is_float() else column < least


def _not_among(allowed: pl.Series, column: pl.Series) -> pl.Series:
    return ~column.is_in(allowed.implode())


def _json_not_among(allowed: pl.Series, column: pl.Series) -> pl.Series:
    """Mark the JSON values that are not allowed. They are decoded, since the order of keys means nothing."""
    choices = list(map(values.decode, allowed))
    marks = [text is not None and values.decode(text) not in choices for text in column.to_list()]
    return pl.Series(marks, dtype=pl.Boolean)


def _json_length(column: pl.Series) -> pl.Series:
    return pl.Series([text and len(values.decode(text)) for text in column.to_list()], dtype=pl.Int64)


def _differs_from(pattern: str) -> Callable[[pl.Series], pl.Series]:
    """Polars matches in linear time."""
    return lambda column: ~column.str.contains(f"^(?:{pattern})$")


def _pattern_rule(pattern: str) -> Rule:
    reason = f"does not match the pattern {pattern}"
    linear = _differs_from(pattern)
    try:
        linear(pl.Series([""]))
    except pl.exceptions.ComputeError:  # Polars has no look-around and no back-references
        pass
    else:
        return _marking(reason, linear)
    try:
        timed = TimedPattern(pattern)
    except re.error as error:
        raise UsageError(f"the pattern is not a regular expression: {error}", "pattern") from None

    def broken(column: pl.Series) -> Iterator[tuple[int, str]]:
        for index, text in enumerate(column.to_list()):
            try:
                if text is not None and not timed.fullmatch(text):
                    yield index, reason
            except MatchTimeout:
                yield index, f"takes too long to match with the pattern {pattern}: simplify the pattern"

    return broken
