"""The `logs` format: a log or a batch of logs a line, as JSON or TSV; or JSON that spans lines."""

import io
from codecs import BOM_UTF8
from collections.abc import Iterator
from itertools import chain
from operator import itemgetter

import msgspec
from msgspec import Raw, Struct, structs

from rowmill.formats.base import BLOCK, Input, Reader, ReadOptions
from rowmill.formats.json_scan import arrays_under
from rowmill.formats.json_values import JsonValues
from rowmill.formats.jsonl import JsonLinesReader, encoding_fault, size_faults
from rowmill.model.batch import Batch, Origin, first_rows
from rowmill.model.json_check import syntax_fault
from rowmill.model.protocols import Split


class _Upload(Struct, forbid_unknown_fields=True):
    """The body of a request to Rake's /log/trackJson."""

    data: list[Raw]
    compress: str = "plain"


_decode_batch = msgspec.json.Decoder(list[Raw] | _Upload).decode
_UPLOAD_STARTS = (b'{"compress"', b'{"data"', b"{ ", b"[", b" ")


class LogReader(Reader):
    def splits(self, data: Input) -> Iterator[Split | None]:
        blocks, head = self.text_blocks(data), b""
        longest = max(self.options.max_record_bytes, BLOCK)
        for block in blocks:
            head += block
            if not block:
                yield None
            if len(head) > longest or head.lstrip().count(b"\n") >= (2 if block else 1):
                break
        if _is_document(text := head.removeprefix(BOM_UTF8), self.options.max_record_bytes):
            yield from JsonValues(data.name, self, chain([text], blocks)).splits()
        else:
            lines = JsonLinesReader(self.options, self.context, _decode_lines)
            yield from lines.splits(data, chain([head], blocks))


def unbatched(batch: Batch) -> Batch:
    """Each log of an array becomes a record with a raw text of its own, on the array's line."""
    given = batch.raw_lines()
    openings = set(map(itemgetter(slice(7)), given))
    if not any(start.startswith(each[:7]) for start in openings for each in _UPLOAD_STARTS):
        return batch
    texts, rows = [], []
    for row, text in zip(batch.rows, given, strict=True):
        logs = _logs_in(text) if text.startswith(_UPLOAD_STARTS) else [text]
        texts += logs
        rows += [row] * len(logs)
    old = batch.origin
    lines = [old.line(row) - old.first_line for row in rows]
    origin = structs.replace(
        old, texts=texts, lines=lines, sources=old.sources and list(map(old.source_of, rows))
    )
    origin.ids = old.ids and [old.ids[row] for row in rows]
    origin.keys = old.keys and [old.keys[row] for row in rows]
    new = Batch(origin, first_rows(len(texts)), lines=texts)
    new.rejects, new.notes, new.added, new.dropped = batch.rejects, batch.notes, batch.added, batch.dropped
    new.read = batch.read + len(texts) - len(given)
    return new


def _logs_in(text: bytes) -> list[bytes]:
    try:
        found = _decode_batch(text)
    except (ValueError, RecursionError):
        return [text]
    if isinstance(found, _Upload) and text.count(b'"data"') > 1:  # the parser keeps a repeated key's last
        return [log for array in arrays_under("data", text) for log in _logs_in(array)]
    return list(map(bytes, found.data if isinstance(found, _Upload) else found))


def _is_document(head: bytes, longest_line: int) -> bool:
    """A first line that is only damaged must not pass for the start of one, or it would fail the run."""
    first, ended, rest = head.lstrip(b" \r\n").partition(b"\n")
    first, rest = first.rstrip(), rest.lstrip()
    if first == b"{":
        return rest.startswith(b'"')
    if first[:1] != b"[" or first[1:].lstrip()[:1] not in b"{":
        return False
    if len(first) > longest_line:
        return True
    return bool(ended) and syntax_fault(first) is not None and (first[-1:] in b"[{," or rest[:1] in b",]")


def _decode_lines(source: str, data: bytes, options: ReadOptions) -> Batch:
    """A TSV line may begin with empty cells, so only its end is trimmed."""
    texts = list(map(bytes.rstrip, io.BytesIO(data)))
    origin = Origin(source, options.layout("logs"), texts, span=len(texts))
    rows = first_rows(len(texts)) if all(texts) else [row for row, text in enumerate(texts) if text]
    batch = Batch(origin, rows, lines=list(filter(None, texts)))
    batch.reject(size_faults(batch.raw_lines(), options))
    if not data.isascii():
        try:
            data.decode()
        except UnicodeDecodeError:
            found = enumerate(map(encoding_fault, batch.raw_lines()))
            batch.reject({index: fault for index, fault in found if fault})
    return batch
