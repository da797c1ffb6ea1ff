"""JSON Lines. Lines are framed and trimmed here, and parsed only when a step or sink asks."""

import io
import os
import re
from codecs import BOM_UTF8
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import accumulate, chain, filterfalse
from operator import itemgetter

from msgspec import Struct

from rowmill.formats.base import BLOCK, Input, Reader, ReadOptions, Writer, require_text
from rowmill.formats.line_framing import whole_lines, with_lf
from rowmill.formats.other_encoding import NOT_UTF8, judge_encoding
from rowmill.model.batch import Batch, Origin, first_rows
from rowmill.model.errors import RowmillError, os_errors
from rowmill.model.protocols import Context, Split
from rowmill.model.reject import Fault, Reject

# Unicode's White_Space. str.strip() would also take the control characters U+001C to U+001F.
_WHITE_SPACE = " \t\n\v\f\r\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(
    map(chr, range(0x2000, 0x200B))
)
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_DEPTH_CHANGE = {ord("["): 1, ord("{"): 1, ord("]"): -1, ord("}"): -1}


Decode = Callable[[str, bytes, ReadOptions], Batch]
"""A picklable function that makes a batch of a source's name and some whole lines."""


class Lines(Struct, frozen=True):
    """Whole lines that were read from a stream."""

    source: str
    data: bytes
    position: int
    at_start: bool
    options: ReadOptions
    decode_lines: Decode

    @property
    def continues(self) -> bool:
        return not self.at_start

    def decode(self) -> Batch:
        data = self.data.removeprefix(BOM_UTF8) if self.at_start else self.data
        return self.decode_lines(self.source, data, self.options)


class ByteRange(Struct, frozen=True):
    """Whole lines of a plain file, read by whichever process decodes them."""

    source: str
    path: str
    inode: int
    start: int
    position: int
    options: ReadOptions
    decode_lines: Decode

    @property
    def continues(self) -> bool:
        return self.start > 0

    def decode(self) -> Batch:
        with os_errors(f"read {self.source}"), open(self.path, "rb") as file:
            file.seek(self.start)
            data = file.read(self.position - self.start)
            if len(data) < self.position - self.start or os.fstat(file.fileno()).st_ino != self.inode:
                raise RowmillError.public(f"{self.source} was cut or replaced while it was being read")
        return Lines(
            self.source, data, self.position, not self.continues, self.options, self.decode_lines
        ).decode()


class Oversize(Struct, frozen=True):
    """One line past the size limit. It is never held whole."""

    source: str
    head: bytes
    position: int
    continues: bool
    options: ReadOptions

    def decode(self) -> Batch:
        batch = Batch(Origin(self.source, self.options.layout("jsonl"), [], span=1), [], lines=[])
        batch.read = 1
        fault = too_long(self.options)
        batch.rejects.append(
            Reject(self.source, 1, fault, self.head, self.options.layout("jsonl"), truncated=True)
        )
        return batch


class JsonLinesReader(Reader):
    def __init__(self, options: ReadOptions, context: Context, decode: Decode | None = None) -> None:
        """Another format that has a record a line gives its own `decode`."""
        super().__init__(options, context)
        self._decode = decode or (decode_as_column if context.as_columns else decode_lines)

    def splits(self, data: Input, blocks: Iterable[bytes] | None = None) -> Iterator[Split | None]:
        """Yield the input's splits. A caller that has already looked at its start passes its `blocks`."""
        if data.plain_file is None or self.options.encoding:
            return self._from_stream(data.name, blocks or self.text_blocks(data))
        return self._from_file(data, data.plain_file)

    def between(self, name: str, blocks: Iterable[bytes], position: int) -> Iterator[Split | None]:
        """Yield the splits of some whole lines of a plain file, which begin at the offset `position`."""
        return self._from_stream(name, blocks, position)

    def _from_file(self, data: Input, path: str) -> Iterator[Split | None]:
        with os_errors(f"read {data.name}"), open(path, "rb") as file:
            require_text(data.name, head := file.read(BLOCK), self.options)
            if _ends_lines_with_cr(head):
                yield from self._from_stream(data.name, data.blocks())
                return
            status = os.fstat(file.fileno())
            start = 0
            while start < status.st_size:
                # The last line that begins in this block ends the split, unless it is too long to hold.
                file.seek(min(start + BLOCK * self.blocks_a_split, status.st_size) - 1)
                tail = file.readline(self.options.max_record_bytes + 3)
                end = file.tell()
                if len(tail) <= self.options.max_record_bytes + 2:
                    yield ByteRange(data.name, path, status.st_ino, start, end, self.options, self._decode)
                else:
                    while tail and not tail.endswith(b"\n"):
                        tail = file.readline(BLOCK)
                    end = file.tell()
                    yield from self._from_stream(data.name, _read_range(file, start, end), start)
                data.consumed = start = end

    def _from_stream(self, name: str, blocks: Iterable[bytes], position: int = 0) -> Iterator[Split | None]:
        """Yield splits of whole lines. `position` is the offset of the first block."""
        blocks = with_lf(self.in_splits(blocks), _ends_lines_with_cr)
        for chunk in whole_lines(blocks, self.options.max_record_bytes, position):
            if chunk is None:
                yield None
            elif chunk.is_oversize:
                yield Oversize(name, chunk.data, chunk.end, chunk.start > 0, self.options)
            else:
                yield Lines(name, chunk.data, chunk.end, chunk.start == 0, self.options, self._decode)


class JsonLinesWriter(Writer):
    appends = True

    def encoder(self) -> Callable[[Batch], bytes]:
        return Batch.json_text


def decode_lines(source: str, data: bytes, options: ReadOptions) -> Batch:
    # Iterating over a BytesIO finds line ends with memchr; bytes.split is three times slower.
    texts = list(map(bytes.strip, io.BytesIO(data)))
    faults = text_faults(texts, options, data.isascii())
    origin = Origin(source, options.layout("jsonl"), texts, span=len(texts))
    if all(texts):
        batch = Batch(origin, first_rows(len(texts)), lines=texts)
    else:
        rows = [row for row, text in enumerate(texts) if text]
        batch = Batch(origin, rows, lines=list(filter(None, texts)))
        faults = {index: faults[row] for index, row in enumerate(rows) if row in faults}
    batch.reject(faults)
    judge_encoding(data, batch.rejects, options)
    return batch


def decode_as_column(source: str, data: bytes, options: ReadOptions) -> Batch:
    """Return what `decode_lines` does. Lines that need no trimming and pass its checks stay in a column."""
    if len(data) < BLOCK:
        return decode_lines(source, data, options)
    from rowmill.model.line_column import LineColumn

    if not (lines := LineColumn.of_objects(data, options.max_record_bytes, options.max_depth)):
        return decode_lines(source, data, options)
    origin = Origin(source, options.layout("jsonl"), lines, span=len(lines))
    return Batch(origin, first_rows(len(lines)), lines=lines)


def text_faults(texts: list[bytes], options: ReadOptions, all_ascii: bool = False) -> dict[int, Fault]:
    """What is wrong with records before they are parsed. Trims Unicode white space from them, in place."""
    return ({} if all_ascii else _trim_and_check_unicode(texts)) | size_faults(texts, options)


def size_faults(texts: list[bytes], options: ReadOptions) -> dict[int, Fault]:
    faults: dict[int, Fault] = {}
    longest = max(set(map(len, texts)), default=0)  # hashing is quicker than comparing
    if longest > 2 * options.max_depth:
        faults |= _too_deep(texts, options.max_depth)
    if longest > (limit := options.max_record_bytes):
        faults |= {row: too_long(options) for row, text in enumerate(texts) if len(text) > limit}
    return faults


def encoding_fault(text: bytes) -> Fault | None:
    try:
        text.decode()
    except UnicodeDecodeError as error:
        detail = f"byte {error.start} is 0x{text[error.start]:02x}"
        return Fault(NOT_UTF8, detail=detail)
    return None


def _trim_and_check_unicode(texts: list[bytes]) -> dict[int, Fault]:
    """msgspec does not check the UTF-8 of what it skips, so that is done here."""
    others = list(filterfalse(bytes.isascii, texts))
    with suppress(UnicodeDecodeError):
        deque(map(bytes.decode, others), maxlen=0)
        if bytes(chain(map(itemgetter(0), others), map(itemgetter(-1), others))).isascii():
            return {}
    faults = {}
    for row, text in enumerate(texts):
        if fault := encoding_fault(text):
            faults[row] = fault
        elif not text.isascii():
            texts[row] = text.decode().strip(_WHITE_SPACE).encode()
    return faults


def too_long(options: ReadOptions) -> Fault:
    return Fault(f"longer than {options.max_record_bytes:,} bytes, the limit that --max-record-bytes sets")


def too_deep(limit: int) -> Fault:
    return Fault(f"nested more than {limit} deep, the limit that --max-depth sets")


def _too_deep(texts: list[bytes], limit: int) -> dict[int, Fault]:
    fault = too_deep(limit)
    shortest = 2 * limit
    return {
        row: fault
        for row, text in enumerate(texts)
        # Removing a byte is the quickest way to count it: replace() uses memchr, count() does not.
        if len(text) > shortest
        and len(text) - len(text.replace(b"{", b"").replace(b"[", b"")) > limit
        and _depth(text) > limit
    }


def _depth(text: bytes) -> int:
    brackets = _STRING.sub(b"", text).translate(None, _NOT_BRACKETS)
    return max(accumulate(map(_DEPTH_CHANGE.__getitem__, brackets)), default=0)


def _read_range(file: io.BufferedReader, start: int, end: int) -> Iterator[bytes]:
    file.seek(start)
    while block := file.read(min(BLOCK, end - file.tell())):
        yield block


def _ends_lines_with_cr(head: bytes) -> bool:
    return b"\n" not in head.rstrip() and re.search(rb"\}[ \t]*+\r\s*+\{", head) is not None
