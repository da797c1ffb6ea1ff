"""Cutting a stream of JSON into its records, while checking all that stands between them."""

import re
from collections.abc import Iterator
from itertools import accumulate, repeat
from typing import Literal

import msgspec
from msgspec import Struct

from rowmill.formats.base import Decoded, Reader
from rowmill.formats.json_scan import (
    SPACE,
    STRING,
    UnclosedString,
    arrays_inside,
    decode_key,
    end_of_value,
    on_one_line,
)
from rowmill.formats.jsonl import text_faults
from rowmill.formats.other_encoding import judge_encoding
from rowmill.model.batch import Batch, Origin, first_rows
from rowmill.model.errors import RowmillError
from rowmill.model.json_check import syntax_fault
from rowmill.model.message import Message, Public
from rowmill.model.protocols import Split
from rowmill.model.reject import Fault

_KEY = re.compile(rb"(%s)\s*+(:?)" % STRING)
_BEFORE_OBJECT = re.compile(rb"\s*+,\s*+(?=\{)")
_decode_items = msgspec.json.Decoder(list[msgspec.Raw]).decode

Content = Literal["records", "pages", "page", "other"]
"""What a container holds. A page is an object with its records under `--records-key`."""


class _Container(Struct):
    """An array or object that has been opened and not yet closed."""

    holds: Content
    closer: bytes
    expects: Literal["key", "value", "comma"]
    key: str | None = None
    """In an object, the key whose value comes next."""
    prefix: str = ""
    """In an object inside a page, the keys that lead to it, each followed by a dot."""


class JsonValues:
    """Reads top-level objects, the elements of top-level arrays, or those of each page's array."""

    def __init__(self, name: str, reader: Reader, blocks: Iterator[bytes]) -> None:
        self._name = name
        self._options = reader.options
        self._records_key = reader.options.records_key
        self._blocks = reader.in_splits(blocks)
        self._data = b""
        self._line = 1
        """The line of the first byte of `_data`."""
        self._open: list[_Container] = []
        self._saw_page = False
        self._texts: list[bytes] = []
        self._lines: list[int] = []
        """The text of each record of the next batch, and its distance in lines from the start of `_data`."""
        self._counted = 0
        """The offset in `_data` of the last of those records."""
        self._faults: dict[int, Fault] = {}
        self._tries_parser = True

    def splits(self) -> Iterator[Split | None]:
        for block in self._blocks:
            self._data += block
            yield self._take() if block else None
            if len(self._data) > self._options.max_record_bytes:
                limit = f"{self._options.max_record_bytes:,} bytes, the limit that --max-record-bytes sets"
                raise self._broken(0, f"a record is longer than {limit}, or a bracket is missing")
        if self._open or self._data.strip():
            raise self._broken(0, "the JSON that begins here is cut short, or lacks a bracket or a quote")
        if self._records_key is not None and not self._saw_page:
            raise RowmillError.public(f"{self._name} has no array under the key {self._records_key}")

    def _take(self) -> Split:
        """The records that are whole in `_data`. What is not whole stays there."""
        data, position = self._data, 0
        self._texts, self._lines, self._counted, self._faults, self._tries_parser = [], [], 0, {}, True
        try:
            while (position := SPACE.match(data, position).end()) < len(data):  # type: ignore[union-attr]
                if (after := self._step(position)) is None:
                    break
                position = after
        except UnclosedString as error:
            raise self._broken(error.offset, "not valid JSON: a string is not closed") from None
        texts, lines, span = self._texts, self._lines, self._line_at(position)
        faults = text_faults(texts, self._options, data.isascii()) | self._faults
        origin = Origin(self._name, self._options.layout("json"), texts, span, self._line, lines=lines)
        batch = Batch(origin, first_rows(len(texts)), lines=texts)
        batch.reject(faults)
        judge_encoding(data, batch.rejects, self._options)
        self._data, self._line = data[position:], self._line + span
        return Decoded(batch, self._line)

    def _step(self, position: int) -> int | None:
        """Takes one mark, key or value. Like its helpers, it gives the next offset, or None to wait."""
        mark = self._data[position : position + 1]
        if not self._open:
            return self._at_top_level(mark, position)
        inner = self._open[-1]
        is_object = inner.closer == b"}"
        if mark == inner.closer and not (is_object and inner.expects == "value"):
            self._open.pop()
            return position + 1
        if inner.expects == "comma" and mark == b",":
            inner.expects = "key" if is_object else "value"
            return position + 1
        if inner.expects == "key" and mark == b'"':
            return self._key(inner, position)
        if inner.expects != "value" or mark in b",]}":
            raise self._out_of_place(position)
        if (after := self._value(inner, mark, position)) is not None:
            inner.expects = "comma"
        return after

    def _at_top_level(self, mark: bytes, position: int) -> int | None:
        if mark == b",":
            return position + 1
        if mark == b"[":
            return self._enter("records" if self._records_key is None else "pages", position)
        if mark == b"{":
            return self._record(position) if self._records_key is None else self._page(position)
        raise self._out_of_place(position)

    def _key(self, inner: _Container, position: int) -> int | None:
        found = _KEY.match(self._data, position)
        if found is None:
            if self._data.find(b"\n", position) >= 0:
                raise UnclosedString(position)
            return None
        if found.end() == len(self._data) and not found[2]:
            return None
        if not found[2]:
            raise self._out_of_place(found.end())
        inner.key, inner.expects = decode_key(found[1]), "value"
        if inner.key is None:
            raise self._broken(position, "not valid JSON: a key is not a valid string")
        return found.end()

    def _value(self, inner: _Container, mark: bytes, position: int) -> int | None:
        if inner.holds == "records":
            return self._run_of_records(position)
        if inner.holds == "pages":
            return self._page(position) if mark == b"{" else self._without_array(position)
        path = f"{inner.prefix}{inner.key}"
        if inner.holds == "page" and path == self._records_key:
            return self._enter("records", position) if mark == b"[" else self._without_array(position)
        if inner.holds == "page" and mark == b"{" and str(self._records_key).startswith(f"{path}."):
            after = self._enter("page", position)
            self._open[-1].prefix = f"{path}."
            return after
        return self._other(mark, position)

    def _line_at(self, position: int) -> int:
        return (self._lines[-1] if self._lines else 0) + self._data.count(b"\n", self._counted, position)

    def _record(self, position: int) -> int | None:
        if (end := end_of_value(self._data, position)) is not None:
            self._texts.append(on_one_line(self._data[position:end]))
            self._lines.append(self._line_at(position))
            self._counted = position
        return end

    def _run_of_records(self, position: int) -> int | None:
        """A record and the whole objects that follow it in its array. Most of an input is read here."""
        end = self._record(position)
        while end is not None and (comma := _BEFORE_OBJECT.match(self._data, end)):
            after = self._parsed_run(comma.end(), comma[0]) if self._tries_parser else None
            if (after := after or self._record(comma.end())) is None:
                break
            end = after
        return end

    def _parsed_run(self, start: int, gap: bytes) -> int | None:
        """Take the records from `start` to near the end of the data, if they are valid and evenly spaced.

        The parser finds their ends ten times as fast as `end_of_value`, but it gives no offsets, and fails
        as a whole. So it is tried once for each block.
        """
        data, self._tries_parser = self._data, False
        opening = data[start : data.find(b":", start) + 1]
        if (end := data.rfind(gap + opening, start)) < 0:
            return None
        try:
            texts = list(map(bytes, _decode_items(b"[%b]" % (run := data[start:end]))))
        except (ValueError, RecursionError):
            return None
        if gap.join(texts) != run:
            return None
        between = gap.count(b"\n")
        is_indented = run.count(b"\n") > between * (len(texts) - 1)
        inside = map(bytes.count, texts, repeat(b"\n")) if is_indented else repeat(0, len(texts))
        self._lines += list(accumulate(map(between.__add__, inside), initial=self._line_at(start)))[:-1]
        self._texts += map(on_one_line, texts) if is_indented or b"\r" in run else texts
        self._counted = end - len(texts[-1])
        return end

    def _page(self, position: int) -> int | None:
        """A page is entered once its array is in sight. One that ends without it is a reject."""
        arrays = arrays_inside(self._data, position, deep="." in str(self._records_key))
        if any(key == self._records_key for key, _ in arrays):
            self._saw_page = True
            return self._enter("page", position)
        return self._without_array(position)

    def _without_array(self, position: int) -> int | None:
        if (end := self._record(position)) is not None:
            self._faults[len(self._texts) - 1] = Fault(f"has no array under the key {self._records_key}")
        return end

    def _other(self, mark: bytes, position: int) -> int | None:
        """A value beside the records is only checked. One that is not yet whole is checked in pieces."""
        if (end := end_of_value(self._data, position)) is None:
            return self._enter("other", position) if mark in b"[{" else None
        if fault := syntax_fault(self._data[position:end]):
            raise self._broken(position, f"not valid JSON: {fault.reason}, in the value that begins here")
        return end

    def _enter(self, holds: Content, position: int) -> int:
        if len(self._open) > self._options.max_depth + 2:  # an array of pages, a page and its array
            limit = f"{self._options.max_depth} deep, the limit that --max-depth sets"
            raise self._broken(position, f"a value is nested more than {limit}")
        is_array = self._data.startswith(b"[", position)
        self._open.append(_Container(holds, b"]", "value") if is_array else _Container(holds, b"}", "key"))
        return position + 1

    def _out_of_place(self, position: int) -> RowmillError:
        mark = self._data[position : position + 1].decode("latin-1")
        return self._broken(position, Message("not valid JSON: {} is out of place", repr(mark)))

    def _broken(self, position: int, problem: str) -> RowmillError:
        """Return the error for broken syntax. It cannot be a reject, as the record's end is unknown."""
        line = self._line + self._data.count(b"\n", 0, position)
        told = problem if isinstance(problem, Message) else Public(problem)
        return RowmillError(Message("{}: {}", Public(f"{self._name}, line {line:,}"), told))
