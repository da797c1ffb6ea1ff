"""The type in which a SQLite column is read: from its declared type, or else from its values."""

import re
from collections.abc import Collection

import polars as pl

from rowmill.model import frames
from rowmill.model.datatypes import DECIMAL_DIGITS

DECIMAL_TEXT = "DECIMAL_TEXT"
"""The declared type of rowmill's decimals. It has text affinity, so that SQLite makes no floats of them."""

_AFFINITIES = {"integer": "INT", "text": "CHAR|CLOB|TEXT", "blob": "BLOB|^$", "real": "REAL|FLOA|DOUB"}
_BY_AFFINITY = {"integer": pl.Int64(), "text": pl.String(), "blob": pl.Binary(), "real": pl.Float64()}
_BY_NAME = {
    "BOOL": pl.Boolean(),
    "DATETIME|TIMESTAMP": frames.NAIVE,
    r"^DATE\b": pl.Date(),
    r"^TIME\b": pl.Time(),
}
_DECIMAL = re.compile(rf"(?:DECIMAL|NUMERIC|NUMBER|{DECIMAL_TEXT}) *\( *([0-9]+) *(?:, *([0-9]+) *)?\)")
_PLAIN = re.compile(r"(?:[A-Za-z_]\w* *)(?:\b[A-Za-z_]\w* *)*(?:\( *[0-9]+ *(?:, *[0-9]+ *)?\))?", re.ASCII)
_KEYWORD = re.compile(r"\b(?:AS|CHECK|COLLATE|CONSTRAINT|DEFAULT|NOT|NULL|PRIMARY|REFERENCES|SET|UNIQUE)\b")


def affinity_of(declared: str) -> str:
    """Return what SQLite converts a column's values to, where it can."""
    return next(
        (name for name, shape in _AFFINITIES.items() if re.search(shape, declared.upper())), "numeric"
    )


def declared_dtype(declared: str) -> pl.DataType | None:
    """Return the type that a declared type stands for, or None if only the values can tell."""
    declared, affinity = declared.upper(), affinity_of(declared)
    if size := _DECIMAL.fullmatch(declared):
        precision, scale = int(size[1]), int(size[2] or 0)
        if max(scale, 1) <= precision <= DECIMAL_DIGITS:
            return pl.Decimal(precision, scale)
    if affinity == "numeric":
        return next((dtype for shape, dtype in _BY_NAME.items() if re.search(shape, declared)), None)
    return _BY_AFFINITY[affinity] if declared else None


def usual_class(dtype: pl.DataType) -> str | None:
    """Return the storage class of a type whose columns are often filled with another, as with Unix times."""
    return "text" if dtype.is_temporal() else "blob" if dtype == pl.Binary else None


def dtype_of_classes(classes: Collection[str]) -> pl.DataType:
    """Return the type of a column whose values have these storage classes. Blobs fit only among blobs."""
    others = set(classes) - {"blob"} or set(classes) or {"text"}
    if others == {"integer", "real"}:
        return pl.Float64()
    return _BY_AFFINITY[others.pop()] if len(others) == 1 else frames.JSON


def keeps_classes(declared: str, classes: Collection[str]) -> bool:
    """Whether a column of a declared type is sure to store values of these classes as they are."""
    affinity = affinity_of(declared)
    return affinity == "blob" or set(classes) <= {"blob", "integer" if affinity == "numeric" else affinity}


def type_sql(declared: str) -> str:
    """Return a declared type as CREATE TABLE takes it. It may have been any quoted text."""
    if not declared or (_PLAIN.fullmatch(declared) and not _KEYWORD.search(declared.upper())):
        return declared
    return '"' + declared.replace('"', '""') + '"'
