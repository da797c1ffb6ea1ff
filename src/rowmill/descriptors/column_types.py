"""The types that a descriptor's columns may have, and the casts of each."""

from __future__ import annotations

import re
import sys
from functools import partial
from typing import Any

from msgspec import Struct

from rowmill.descriptors import last_cast
from rowmill.descriptors.document import Node
from rowmill.descriptors.last_cast import Cast
from rowmill.descriptors.library.casts import cast_for
from rowmill.model.errors import suggestion
from rowmill.model.schema import Type

_SHAPES = {"spoint": "point", "scircle": "circle", "spoly": "polygon", "sbox": ""}
_TEXTS = "text unicode char varchar character raw file box int4range pql-string pql-float pql-int pql-date"
_PLAIN: dict[str, tuple[Type, Cast]] = {
    "smallint": ("integer", partial(last_cast.integer, 16)),
    "integer": ("integer", partial(last_cast.integer, 32)),
    "bigint": ("integer", partial(last_cast.integer, 64)),
    "real": ("number", partial(last_cast.number, last_cast.MAX_REAL)),
    "double precision": ("number", partial(last_cast.number, sys.float_info.max)),
    "boolean": ("boolean", last_cast.boolean),
    "date": ("date", last_cast.day),
    "time": ("time", last_cast.clock),
    "timestamp": ("datetime", last_cast.timestamp),
    "bytea": ("string", last_cast.binary),
}
_MEANT = {"int": "integer", "float": "double precision", "double": "double precision", "string": "text"}
_WRITTEN = re.compile(r"(.*?)\s*(?:\(([\d*]*)\))?((?:\s*\[[\d*]*\])*)")


class ColumnType(Struct, frozen=True):
    written: str
    sql: str
    """What destinations are told. Shapes are arrays of degrees, so that no extension is needed."""
    field_type: Type
    last: Cast
    """From any value but None to what is delivered."""
    xtype: str = ""
    longest: int | None = None

    @classmethod
    def of(cls, written: str, column: Node) -> ColumnType:
        found = _WRITTEN.fullmatch(written.lower())
        name, size, brackets = found.groups("") if found else ("", "", "")
        depth = brackets.count("[")
        if name in _SHAPES:
            kind = cls(name, "double precision[]", "array", partial(last_cast.shape, name), _SHAPES[name])
        elif name == "smoc":
            kind = cls(name, "text", "string", partial(last_cast.shape, name), "moc")
        elif name in _PLAIN and not size:
            kind = cls(name, name, *_PLAIN[name])
        elif name in _TEXTS.split() or name == "character varying":
            if name == "char" and depth:  # VOTable's way to say text
                return cls("text", "text", "string", partial(last_cast.text, None))
            longest = int(size) if size.isdigit() else 1 if written == "char" else None
            kind = cls(written, "text", "string", partial(last_cast.text, longest), longest=longest)
        else:
            known = [*_PLAIN, *_SHAPES, "smoc", "text", "unicode", "char"]
            hint = f"did you mean {_MEANT[name]}?" if name in _MEANT else suggestion(name, known)
            raise column.error(f"there is no type {written}: {hint}")
        if depth:
            return cls(written, kind.sql + "[]" * depth, "array", partial(last_cast.array, depth, kind.last))
        return kind

    def first(self, mended: bool = True) -> Cast:
        """The cast of a map without a body."""
        cast = cast_for(self.written, mended)
        if mended and (self.written.endswith("]") or self.written in ("smoc", "sbox")):
            return _blank_is_none
        return cast

    def finished(self, value: Any) -> Any:
        return None if value is None else self.last(value)

    def from_literal(self, value: Any) -> Any:
        """A param's value or a default, in which an array is numbers between blanks."""
        if isinstance(value, str) and self.field_type == "array" and re.fullmatch(r"[^{(<]*", value):
            if self.written in _SHAPES and not value.lstrip()[:1].isalpha():
                return self.finished([float(word) for word in value.replace(",", " ").split()] or None)
            if self.written not in _SHAPES:
                return self.finished(value.split() or None)
        return self.finished(self.first()(value))


def _blank_is_none(value: Any) -> Any:
    return None if isinstance(value, str) and not value.strip() else value
