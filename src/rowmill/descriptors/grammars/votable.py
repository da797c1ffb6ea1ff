"""`voTableGrammar`: the rows of the first table that has data.

astropy's reader holds the whole table, knows no lines, and rounds `float` to 32 bits where DaCHS does not.
"""

import binascii
import io
import os
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from xml.parsers import expat

from rowmill.connectors.files.stream import Stream
from rowmill.descriptors.grammars.base import Grammar, Item, Reading
from rowmill.descriptors.grammars.keys import KeyMap
from rowmill.descriptors.grammars.text import MAX_LENGTH, too_long, where
from rowmill.descriptors.grammars.votable_fields import Field
from rowmill.model.errors import RowmillError
from rowmill.model.message import Message, Public
from rowmill.model.names import folded
from rowmill.model.reject import Fault, Layout
from rowmill.model.values import quoted
from rowmill.support.xml_parser import new_parser


class VoTableGrammar(Grammar):
    attributes = frozenset({"gunzip"})
    sources_name_keys = True

    def records(self, reading: Reading) -> Iterator[Item]:
        reading.layout = Layout("jsonl")
        table = _Table(KeyMap(self.node), reading)
        opened = partial(io.FileIO, os.fspath(reading.sourceToken))
        for block in Stream(reading.source_name, opened, waits=False).blocks():
            yield from table.feed(block)
        yield from table.feed(b"")
        if table.columns is None:
            reading.warn("empty sources", [reading.source_name])


class _Table:
    def __init__(self, keys: KeyMap, reading: Reading) -> None:
        self.columns: dict[str, int] | None = None
        self._keys = keys
        self._reading = reading
        self._parser = parser = new_parser()
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CharacterDataHandler = self._characters
        self._open: list[str] = []
        self._done = False
        self._fields: list[Field] = []
        self._names: list[str] = []
        self._items: list[Item] = []
        self._cells: list[str] = []
        self._line = self._size = 0
        self._flag_bytes = 0
        self._base64, self._binary = "", bytearray()

    def feed(self, block: bytes) -> list[Item]:
        """The rows that it completes. An empty block ends the document."""
        try:
            self._parser.Parse(block, not block)
        except expat.ExpatError as error:
            reason = expat.ErrorString(error.code) if block else "it is cut short"
            raise self._error(f"not a VOTable: {reason}") from None
        except (ValueError, LookupError) as error:
            raise self._error(str(error)) from None
        items, self._items = self._items, []
        return items

    def _error(self, text: str) -> RowmillError:
        return RowmillError(
            Message("{}: {}", Public(where(self._reading, self._parser.CurrentLineNumber)), text)
        )

    def _start(self, name: str, attrs: dict[str, str]) -> None:
        self._open.append(tag := name.rpartition(":")[2])
        if len(self._open) == 1 and tag != "VOTABLE":
            raise self._error(f"not a VOTable: it begins with <{tag}>")
        if tag == "INFO" and attrs.get("name") == "QUERY_STATUS" and attrs.get("value") != "OK":
            status = f"{attrs.get('value')} in {self._reading.source_name}"
            self._reading.warn("VOTables whose query did not end well", [status])
        if self._done:
            if tag == "DATA":
                place = where(self._reading, self._parser.CurrentLineNumber)
                self._reading.warn("tables after the first, which are not read", [place])
        elif tag == "TD":
            self._cells.append("")
        elif tag == "TR":
            self._cells, self._line, self._size = [], self._parser.CurrentLineNumber, 0
        elif tag == "TABLE":
            self._fields = []
        elif tag == "FIELD":
            self._fields.append(Field(attrs))
        elif self._open[-2:] == ["FIELD", "VALUES"]:
            self._fields[-1].null = attrs.get("null")
        elif tag == "DATA":
            self._name_columns()
        elif tag == "BINARY2":
            self._flag_bytes = (len(self._fields) + 7) // 8
        elif tag == "FITS" or (tag == "STREAM" and ("href" in attrs or attrs.get("encoding") != "base64")):
            raise self._error("only TABLEDATA, and BINARY or BINARY2 as base64 in the file, can be read")

    def _characters(self, text: str) -> None:
        if self._done:
            return
        if self._open[-1] == "TD":
            self._cells[-1] += text
            self._size += len(text)
        elif self._open[-1] == "STREAM":
            text = self._base64 + "".join(text.split())
            whole = len(text) // 4 * 4
            self._base64 = text[whole:]
            # Writers that encode in pieces leave padding in the middle.
            for piece in re.findall("[^=]+=*", text[:whole]):
                self._binary += binascii.a2b_base64(piece, strict_mode=True)
            while self._take_binary_row():
                pass
            self._size = len(self._binary)
        if self._size > MAX_LENGTH:
            raise too_long(self._reading, self._parser.CurrentLineNumber)

    def _end(self, _name: str) -> None:
        tag = self._open.pop()
        if tag == "DATA":
            self._done = True
            if self._binary or self._base64:
                raise self._error(f"the binary data ends inside row {self._line + 1:,}")
        elif tag == "TR" and not self._done:
            cells, count = self._cells, len(self._fields)
            names = self._names + [f"field{n}" for n in range(count, len(cells))]
            raw = dict(zip(names, cells, strict=False))
            if len(cells) == count:
                self._add(raw, lambda n: self._fields[n].from_text(cells[n]))
            else:
                fault = Fault(f"has {len(cells):,} cell{'s' * (len(cells) != 1)}, the table has {count:,}")
                self._items.append((self._line, raw, fault))

    def _take_binary_row(self) -> bool:
        data, end, parts = self._binary, self._flag_bytes, []
        for field in self._fields:
            start, end, count = field.extent(data, end)
            if end > len(data):
                return False
            parts.append((data[start:end], count))
        if not end:
            return False
        raw, flags = data[:end].hex(), data[: self._flag_bytes]
        del data[:end]
        self._line += 1

        def value(n: int) -> Any:
            return None if flags and flags[n // 8] & 0x80 >> n % 8 else self._fields[n].from_bytes(*parts[n])

        self._add({"hex": raw}, value)
        return True

    def _add(self, raw: dict[str, str], value: Callable[[int], Any]) -> None:
        record: dict[str, Any] = {}
        for key, index in (self.columns or {}).items():
            try:
                record[key] = value(index)
            except (ValueError, LookupError, TypeError):
                name, field = self._names[index], self._fields[index]
                detail = quoted(raw[name][:80]) if name in raw else None
                self._items.append((self._line, raw, Fault(f"invalid {field.datatype}", name, detail)))
                return
        self._items.append((self._line, raw, record))

    def _name_columns(self) -> None:
        """DaCHS makes identifiers of the names, which differ in more than case."""
        if not self._fields:
            raise self._error("the table has no FIELD elements")
        taken: set[str] = set()
        for index, field in enumerate(self._fields):
            name = re.sub(r"\W+", "x", field.name) or f"field{index}"
            name = name if re.match("[A-Za-z_]", name) else f"col_{name}"
            while name.lower() in taken:
                name += "_"
            taken.add(name.lower())
            self._names.append(name)
        columns, keys = {name: index for index, name in enumerate(self._names)}, self._reading.input_keys
        wanted = set(map(folded, keys.wanted)) - set(map(folded, columns))
        for index, (name, field) in enumerate(zip(self._names, self._fields, strict=True)):
            # DaCHS also puts _ after a word that SQL reserves.
            if f"{name}_" in keys.mentioned or f"{name}_" in keys.wanted:
                columns.setdefault(f"{name}_", index)
            if folded(field.name) in wanted:
                columns.setdefault(field.name, index)
        self.columns = self._keys.matched(columns, self._reading)
