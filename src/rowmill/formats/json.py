"""JSON as one array of records, or as objects that span lines. Neither is ever held whole."""

import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from itertools import chain, pairwise

from rowmill.formats.base import BLOCK, Input, Reader, Writer, format_of
from rowmill.formats.json_scan import arrays_inside
from rowmill.formats.json_values import JsonValues
from rowmill.formats.jsonl import JsonLinesReader
from rowmill.model.batch import Batch
from rowmill.model.errors import RowmillError
from rowmill.model.json_check import syntax_fault
from rowmill.model.message import Message, Public
from rowmill.model.protocols import Split

_OBJECTS = re.compile(rb"\[\s*+\{")


class JsonReader(Reader):
    """Goes by the first bytes, since files named .json and .jsonl hold any of the three layouts."""

    is_served_as_json = False
    """A web server says that the input is JSON, which its name does not."""

    def splits(self, data: Input) -> Iterator[Split | None]:
        blocks, head = self.text_blocks(data), b""
        for block in blocks:
            head += block
            if not block:
                yield None
            waiting_after_a_line = not block and b"\n" in head.lstrip()
            if waiting_after_a_line or len(head) >= BLOCK or _begins_json_lines(head):
                break
        start = head.removeprefix(BOM_UTF8).lstrip()
        if not (self.options.format or format_of(data.name)) and _begins_xml(head, self.options.records_key):
            from rowmill.formats.xml import XmlReader

            yield from XmlReader(self.options, self.context).splits(data, chain([head], blocks))
            return
        if self.options.records_key is None and format_of(data.name) == "json":
            _refuse_wrapper(data.name, start, "name it .jsonl")
        elif self.options.records_key is None and self.is_served_as_json:
            _refuse_wrapper(data.name, start, "pass --format json")
        if self.options.records_key is None and not _spans_lines(start):
            yield from JsonLinesReader(self.options, self.context).splits(data, chain([head], blocks))
        else:
            yield from JsonValues(data.name, self, chain([head.removeprefix(BOM_UTF8)], blocks)).splits()


def _begins_xml(head: bytes, records_key: str | None) -> bool:
    """Whether a pipe or a URL that has no format is XML. A tag alone may be a web server's error page."""
    return head.removeprefix(BOM_UTF8).lstrip().startswith(b"<?xml " if records_key is None else b"<")


def _begins_json_lines(head: bytes) -> bool:
    return re.match(rb"\s*+\{[^\n]*\}\s*\n\s*+\{", head) is not None


def _spans_lines(start: bytes) -> bool:
    first, _, rest = start.partition(b"\n")
    if start.startswith(b"["):
        return not rest.strip() or syntax_fault(first.strip()) is not None
    return first.strip() == b"{" and rest.lstrip().startswith(b'"')


def wrapped_key(head: bytes, *, deep: bool = False) -> str | None:
    """Return the key of the longest array of objects, if the input begins as a single object that has any."""
    start = head.removeprefix(BOM_UTF8).lstrip()
    found = list(arrays_inside(start, deep=deep)) if start.startswith(b"{") else []
    if not found or (found[-1][0] is None and start[found[-1][1] :].strip()):
        return None
    lengths = {
        key: end - offset
        for (key, offset), (_, end) in pairwise([*found, (None, len(start))])
        if key is not None and _OBJECTS.match(start, offset)
    }
    return max(lengths, key=lengths.__getitem__, default=None)


def _refuse_wrapper(name: str, start: bytes, as_record: str) -> None:
    """An API's answer, such as {"data": [...]}, would pass for a single record."""
    if (key := wrapped_key(start)) is not None:
        raise RowmillError(
            Message(
                "{} is one JSON object with objects inside. If those are the records, pass "
                "--records-key {}; if it is itself the record, {}",
                Public(name),
                key,
                Public(as_record),
            )
        )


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
