"""JSON as one array of records, or as objects that span lines. Neither is ever held whole."""

import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from itertools import chain

from rowmill.core.batch import Batch, Origin, first_rows
from rowmill.core.errors import RowmillError
from rowmill.core.json_check import syntax_fault
from rowmill.core.protocols import Chunk
from rowmill.formats.base import BLOCK, Decoded, Input, Reader, Writer, format_of
from rowmill.formats.jsonl import JsonLinesReader, text_faults

_STRING = rb'"(?:[^"\\\n]++|\\.)*+"'
_TO_BRACKET = re.compile(rb'(?:[^"\[\]{}]++|%s)*+' % _STRING)
_SCALAR = re.compile(rb'(?:[^"\[\]{},]++|%s)++' % _STRING)
_SPACE = re.compile(rb"\s*+")
_LINE_BREAK = re.compile(rb"[\r\n]\s*+")
_KEY_OF_ARRAY = re.compile(rb"(%s)\s*+:\s*+\Z" % _STRING)


class JsonReader(Reader):
    """Goes by the first bytes, since files named .json and .jsonl hold any of the three layouts."""

    def chunks(self, data: Input) -> Iterator[Chunk | None]:
        blocks, head = self.text_blocks(data), b""
        for block in blocks:
            head += block
            if not block:
                yield None
            waiting_after_a_line = not block and b"\n" in head.lstrip()
            if waiting_after_a_line or len(head) >= BLOCK or _begins_json_lines(head):
                break
        start = head.removeprefix(BOM_UTF8).lstrip()
        if self.options.records_key is None and format_of(data.name) == "json":
            _refuse_wrapper(data.name, start)
        if self.options.records_key is None and not _spans_lines(start):
            yield from JsonLinesReader(self.options, self.context).chunks(data, chain([head], blocks))
        else:
            yield from JsonValues(data.name, self, chain([head.removeprefix(BOM_UTF8)], blocks)).chunks()


def _begins_json_lines(head: bytes) -> bool:
    return re.match(rb"\s*+\{[^\n]*\}\s*\n\s*+\{", head) is not None


def _spans_lines(start: bytes) -> bool:
    first, _, rest = start.partition(b"\n")
    if start.startswith(b"["):
        return not rest.strip() or syntax_fault(first.strip()) is not None
    return first.strip() == b"{" and rest.lstrip().startswith(b'"')


def _arrays_inside(data: bytes, start: int = 0) -> Iterator[tuple[bytes | None, int]]:
    """Of the object at `start`: each key that holds an array, with its offset; then None, with the end."""
    depth, position = 0, start
    while (bracket := _TO_BRACKET.match(data, position).end()) < len(data):  # type: ignore[union-attr]
        if (mark := data[bracket : bracket + 1]) == b'"':
            return
        if (
            mark == b"["
            and depth == 1
            and (key := _KEY_OF_ARRAY.search(data[max(position, bracket - 300) : bracket]))
        ):
            yield key[1][1:-1], bracket
        depth, position = depth + (1 if mark in b"[{" else -1), bracket + 1
        if not depth:
            yield None, position
            return


def _refuse_wrapper(name: str, start: bytes) -> None:
    """An API's answer, such as {"data": [...]}, would pass for a single record."""
    found = list(_arrays_inside(start)) if start.startswith(b"{") else []
    if found and not (found[-1][0] is None and start[found[-1][1] :].strip()):
        for key, offset in found:
            if key is not None and re.compile(rb"\[\s*+\{").match(start, offset):
                raise RowmillError(
                    f"{name} is one JSON object with objects inside. If those are the records, pass "
                    f"--records-key {key.decode(errors='replace')}; if it is itself the record, "
                    "name it .jsonl"
                )


class JsonValues:
    """Cuts a stream into its top-level values, or the elements of its array."""

    def __init__(self, name: str, reader: Reader, blocks: Iterator[bytes]) -> None:
        self._name = name
        self._options = reader.options
        self._blocks = blocks
        self._data = b""
        self._line = 1
        """Of the first byte of `_data`."""
        self._state = "start"

    def chunks(self) -> Iterator[Chunk | None]:
        for block in self._blocks:
            self._data += block
            yield self._take() if block else None
            if len(self._data) > self._options.max_record_bytes:
                limit = f"{self._options.max_record_bytes:,} bytes, the limit that --max-record-bytes sets"
                raise self._broken(0, f"a record is longer than {limit}, or a bracket is missing")
        if self._state == "start" and self._options.records_key:
            raise RowmillError(f"{self._name} has no array under the key {self._options.records_key}")
        if self._state not in ("objects", "closed", "rest") or self._data.strip():
            raise self._broken(0, "the JSON that begins here is cut short, or lacks a bracket or a quote")

    def _take(self) -> Chunk:
        data, texts, lines = self._data, [], []
        position = counted = line = 0
        while (position := _SPACE.match(data, position).end()) < len(data):  # type: ignore[union-attr]
            if (after := self._punctuation(data, position)) is not None:
                if after == position:
                    break
                position = after
                continue
            if (end := self._end_of_value(data, position)) is None:
                break
            line, counted = line + data.count(b"\n", counted, position), position
            texts.append(_LINE_BREAK.sub(b" ", data[position:end].strip()))
            lines.append(line)
            position, self._state = end, "objects" if self._state == "objects" else "after"
        span = line + data.count(b"\n", counted, position)
        faults = text_faults(texts, self._options)
        origin = Origin(self._name, self._options.layout("json"), texts, span, self._line, lines=lines)
        batch = Batch(origin, first_rows(len(texts)), lines=texts)
        batch.reject(faults)
        self._data, self._line = data[position:], self._line + span
        return Decoded(batch, self._line)

    def _punctuation(self, data: bytes, position: int) -> int | None:
        """Past what stands between values; `position` to wait for more; None where a value begins."""
        mark, state = data[position : position + 1], self._state
        if state == "rest":
            return len(data)
        if state == "start" and (key := self._options.records_key) is not None:
            arrays = dict(_arrays_inside(data, position))
            self._state = "element" if key.encode() in arrays else state
            return arrays.get(key.encode(), position - 1) + 1
        if state in ("start", "closed") and mark == b"[":
            self._state = "element"
        elif state in ("start", "objects") and mark in (b"{", b","):
            self._state = "objects"
            return None if mark == b"{" else position + 1
        elif state in ("element", "after") and mark == b"]":
            self._state = "closed" if self._options.records_key is None else "rest"
        elif state == "after" and mark == b",":
            self._state = "element"
        elif state == "element" and mark not in b",}":
            return None
        else:
            raise self._broken(position, f"not valid JSON: {mark.decode('latin-1')!r} is out of place")
        return position + 1

    def _end_of_value(self, data: bytes, position: int) -> int | None:
        if data[position] not in b"[{":
            scalar = _SCALAR.match(data, position)
            return scalar.end() if scalar and data[scalar.end() : scalar.end() + 1] not in b'"' else None
        depth = 0
        while (bracket := _TO_BRACKET.match(data, position).end()) < len(data):  # type: ignore[union-attr]
            if (mark := data[bracket]) == ord('"'):
                if data.find(b"\n", bracket) < 0:
                    return None
                raise self._broken(bracket, "not valid JSON: a string is not closed")
            depth, position = depth + (1 if mark in b"[{" else -1), bracket + 1
            if not depth:
                return position
        return None

    def _broken(self, position: int, problem: str) -> RowmillError:
        """Where one record ends can no longer be told, so this cannot be a reject."""
        line = self._line + self._data.count(b"\n", 0, position)
        return RowmillError(f"{self._name}, line {line:,}: {problem}")


class JsonWriter(Writer):
    appends = True
    _before = b"[\n"

    def carry_on(self) -> None:
        self._before = b",\n"

    def encoder(self) -> Callable[[Batch], bytes]:
        return _elements

    def write(self, payload: bytes) -> None:
        if payload:
            self.out.write(self._before + payload)
            self._before = b",\n"

    def finish(self) -> None:
        self.out.write(b"\n]\n" if self._before == b",\n" else b"[]\n")


def _elements(batch: Batch) -> bytes:
    return b",\n".join(batch.json_lines())
