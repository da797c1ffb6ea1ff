"""A VOTable field's values, from text and from binary data (VOTable 1.4, sections 5 and 6)."""

import math
import re
import struct
from collections.abc import Callable
from typing import Any

from rowmill.descriptors.library.casts import parseDefaultDatetime
from rowmill.descriptors.library.geometry import parseSimpleSTCS
from rowmill.descriptors.library.moc import SMoc
from rowmill.descriptors.library.shapes import SCircle, SPoint, SPoly

_FORMATS = {"boolean": "c", "bit": "B", "unsignedByte": "B", "short": "h", "int": "i", "long": "q"}
_FORMATS |= {"float": "f", "double": "d", "floatComplex": "2f", "doubleComplex": "2d"}
_FORMATS |= {"char": "c", "unicodeChar": "2c"}
_BOOLEANS = {"t": True, "1": True, "true": True, "f": False, "0": False, "false": False}
_BOOLEANS_NULL = ("?", " ", "\0")


def _region(text: str) -> Any:
    shape = parseSimpleSTCS(text)
    return shape.asPoly() if isinstance(shape, SCircle) else shape


_XTypes = dict[str, Callable[[Any], Any]]
_OF_NUMBERS: _XTypes = {"point": SPoint.fromDALI, "circle": SCircle.fromDALI, "polygon": SPoly.fromDALI}
_OF_TEXT: _XTypes = {"timestamp": parseDefaultDatetime, "moc": SMoc.fromASCII}
_OF_TEXT |= {"adql:timestamp": parseDefaultDatetime, "adql:point": parseSimpleSTCS, "adql:region": _region}


class Field:
    def __init__(self, attrs: dict[str, str]) -> None:
        """Raises ValueError for one that cannot be read."""
        self.name = attrs.get("name") or attrs.get("ID") or ""
        self.datatype = attrs.get("datatype", "")
        self.null: str | None = None
        size = attrs.get("arraysize", "").strip()
        if self.datatype not in _FORMATS or not re.fullmatch(r"([1-9]\d*x)*\d*\*?", size):
            raise ValueError(f"the field {self.name} has an unknown datatype or arraysize")
        *inner, last = size.split("x")
        self._inner = [int(each) for each in inner]
        self._count = None if last.endswith("*") else math.prod(self._inner) * int(last or 1)
        self._scalar = size in ("", "1")
        self._is_text = self.datatype.lower().endswith("char")
        self._item = struct.Struct(f">{_FORMATS[self.datatype]}")
        xtypes = _OF_TEXT if self._is_text else _OF_NUMBERS
        self._typed = xtypes.get(attrs.get("xtype", "").lower())

    def from_text(self, text: str) -> Any:
        if self._is_text:
            return self._text(text) if text else None
        words = list("".join(text.split())) if self.datatype == "bit" else text.replace(",", " ").split()
        if not words:
            return None
        items = [self._number(word) for word in words]
        if self.datatype.endswith("Complex"):
            items = [complex(*pair) for pair in zip(items[::2], items[1::2], strict=True)]
        if self._count not in (None, len(items)) or (self._scalar and "," in text):
            raise ValueError
        return self._shaped(items)

    def extent(self, data: bytearray, at: int) -> tuple[int, int, int]:
        """Where the value's bytes start and end, and its number of items. The end may be past the data."""
        if (count := self._count) is None:
            count, at = int.from_bytes(data[at : at + 4]), at + 4
        return at, at + ((count + 7) // 8 if self.datatype == "bit" else count * self._item.size), count

    def from_bytes(self, data: bytearray, count: int) -> Any:
        if self._is_text:
            return self._text(data.decode("utf-8" if self.datatype == "char" else "utf-16-be"))
        if self.datatype == "bit":
            bits = [data[n // 8] >> (7 - n % 8) & 1 for n in range(count)]
            return int(any(data)) if self._scalar else self._shaped(bits)
        if self.datatype == "boolean":
            return self._shaped([self._number(chr(byte)) for byte in data])
        return self._shaped(
            [complex(*each) if each[1:] else each[0] for each in self._item.iter_unpack(data)]
        )

    def _number(self, word: str) -> Any:
        if self.datatype == "boolean":
            return None if word in _BOOLEANS_NULL else _BOOLEANS[word.lower()]
        if self.datatype.startswith(("float", "double")):
            return float(word)
        return int(word, 16 if word.lower().startswith("0x") else 10)

    def _text(self, text: str) -> Any:
        if self._inner:
            return [each.partition("\0")[0] for each in _grouped(text, self._inner[0])]
        if (text := text.partition("\0")[0]) == self.null:
            return None
        return text if self._typed is None else self._typed(text.strip()) if text.strip() else None

    def _shaped(self, items: list[Any]) -> Any:
        null = self._number(self.null) if self.null and self.null.strip() else None
        items = [None if item != item or item == null else item for item in items]
        if self._typed:
            return self._typed(items) if items and None not in items else None
        for size in self._inner:
            items = _grouped(items, size)
        return items[0] if self._scalar else items


def _grouped(items: Any, size: int) -> list[Any]:
    return [items[start : start + size] for start in range(0, len(items), size)]
