"""A field's constraints and string formats, checked on a column that has been cast."""

import re
from collections.abc import Callable, Iterator

import polars as pl
from msgspec import structs

from rowmill.core import frames, values
from rowmill.core.errors import UsageError
from rowmill.core.reject import Fault
from rowmill.core.schema.casts import Cells, cast
from rowmill.core.schema.model import Field

_OCTET = "(?:25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])"
_ATOM = r"""[^\s@<>()\[\],;:\\".]+"""
_LABEL = r"[\p{L}\p{N}](?:[\p{L}\p{N}-]*[\p{L}\p{N}])?"
_BASE64 = "[A-Za-z0-9+/]"
FORMATS = {
    "email": ("an e-mail address", rf"{_ATOM}(?:\.{_ATOM})*@(?:{_LABEL}\.)+{_LABEL}"),
    "uri": ("a URI", r"[A-Za-z][A-Za-z0-9+.-]*:\S+"),
    "uuid": ("a UUID", "[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}|[0-9a-fA-F]{32}"),
    "binary": ("base64", f"(?:{_BASE64}{{4}})*(?:{_BASE64}{{2}}==|{_BASE64}{{3}}=)?"),
    "ip4": ("an IPv4 address", rf"{_OCTET}(?:\.{_OCTET}){{3}}"),
}

Rule = tuple[str, Callable[[pl.Series], pl.Series]]
"""A reason, and what marks the values that break the rule."""


class Checker:
    """Casts and checks the cells of one field. Raises `UsageError` if its constraints make no sense."""

    def __init__(self, field: Field) -> None:
        self.field = field
        self._rules = list(_rules(field))

    def read(self, cells: Cells) -> tuple[pl.Series, dict[int, Fault]]:
        column, faults = cast(self.field, cells)
        plain = frames.comparable(column) if self._rules else column
        for reason, broken in self._rules:
            if len(indexes := broken(plain).arg_true()):
                for index, text in zip(indexes.to_list(), cells.texts.gather(indexes).to_list(), strict=True):
                    if index not in faults:
                        faults[index] = Fault(reason, self.field.name, values.quoted(text) if text else None)
        return column, faults


def constants(field: Field, what: str, texts: tuple[str, ...]) -> pl.Series:
    """Values that a schema names. They may be spelt as its cells are, or as JSON spells them."""
    plain = [
        re.fullmatch(r"-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?|true|false", text) is not None for text in texts
    ]
    cells = Cells(pl.Series(texts, dtype=pl.String), pl.Series(plain, dtype=pl.Boolean))
    column, faults = cast(structs.replace(field, missing_values=()), cells)
    for fault in faults.values():
        raise UsageError(f"{what} {fault.detail}: {fault.reason}", what)
    return frames.comparable(column)


def _rules(field: Field) -> Iterator[Rule]:
    limits = field.constraints
    if limits.required:
        yield "required, but empty", pl.Series.is_null
    if field.type == "string" and field.format in FORMATS:
        what, pattern = FORMATS[field.format]
        yield f"not {what}", _differs_from(pattern)
    if limits.minimum is not None:
        least = constants(field, "minimum", (limits.minimum,))
        yield f"below the minimum of {limits.minimum}", lambda column: _not_at_least(column, least)
    if limits.maximum is not None:
        most = constants(field, "maximum", (limits.maximum,))
        yield f"above the maximum of {limits.maximum}", lambda column: column > most
    length = _json_length if field.type in ("array", "object") else lambda column: column.str.len_chars()
    if (shortest := limits.min_length) is not None:
        yield f"shorter than {shortest}", lambda column: length(column) < shortest
    if (longest := limits.max_length) is not None:
        yield f"longer than {longest}", lambda column: length(column) > longest
    if limits.pattern is not None:
        yield f"does not match the pattern {limits.pattern}", _differs_from(limits.pattern)
    if limits.enum is not None:
        allowed = constants(field, "enum", limits.enum).implode()
        shown = ", ".join(limits.enum) if len(limits.enum) <= 8 else f"the {len(limits.enum)} allowed values"
        yield f"not one of {shown}", lambda column: ~column.is_in(allowed)


def _not_at_least(column: pl.Series, least: pl.Series) -> pl.Series:
    """Polars sorts NaN above every number."""
    return (column < least) | column.is_nan() if column.dtype.is_float() else column < least


def _json_length(column: pl.Series) -> pl.Series:
    return pl.Series([text and len(values.decode(text)) for text in column.to_list()], dtype=pl.Int64)


def _differs_from(pattern: str) -> Callable[[pl.Series], pl.Series]:
    whole = f"^(?:{pattern})$"
    try:
        pl.Series([""]).str.contains(whole)
    except pl.exceptions.ComputeError:  # Polars has no look-around and no back-references
        try:
            matches = re.compile(pattern).fullmatch
        except re.error as error:
            raise UsageError(f"the pattern is not a regular expression: {error}", "pattern") from None
        return lambda column: pl.Series(
            [text is not None and not matches(text) for text in column.to_list()], dtype=pl.Boolean
        )
    return lambda column: ~column.str.contains(whole)
