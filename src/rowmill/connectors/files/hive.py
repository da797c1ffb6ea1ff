"""Hive partitions: folders named `field=value`, whose files need not have that field themselves."""

import re
from collections.abc import Callable, Iterator, Sequence
from datetime import date
from functools import lru_cache, partial
from typing import Any, NamedTuple
from urllib.parse import unquote

import msgspec
from msgspec import structs

from rowmill.formats.base import Decoded, WrappedSplit, format_of
from rowmill.model import values
from rowmill.model.batch import Batch
from rowmill.model.names import match_names
from rowmill.model.protocols import Context, Split
from rowmill.model.reject import LINE_FORMATS, Layout

NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class Value(NamedTuple):
    value: str | int | date | None
    type: Any
    """The type of the column, which a null has too."""


Partition = dict[str, Value]
"""The columns that a file's folders give to each of its records."""

_FOLDER = re.compile(r"([^=]+)=([^=]*)")
_WILDCARD = re.compile(r"[*?\[]")
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_decode_keys = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def partitions_of(pattern: str, paths: Sequence[str], context: Context) -> list[Partition]:
    """Return the partition of each file that a name or a glob has given.

    A column is of integers or dates only if every value is written back as it was, so `02134` stays text.
    Logs have none: their folders are named after what they hold already.
    """
    if context.text_format:
        return [{} for _ in paths]
    texts = [_texts_in(pattern, path) for path in paths]
    names = dict.fromkeys(name for each in texts for name in each)
    columns = {name: _typed([each.get(name) for each in texts]) for name in names}
    partitions = [{name: column[index] for name, column in columns.items()} for index in range(len(paths))]
    return [
        {name: each for name, each in partition.items() if each.value is not None or not _keeps_absence(path)}
        for path, partition in zip(paths, partitions, strict=True)
    ]


def with_partition(splits: Iterator[Split | None], partition: Partition) -> Iterator[Split | None]:
    """The splits of a file, with the columns of its partition that the records do not have themselves."""
    for split in splits:
        if split is None or not partition:
            yield split
        elif isinstance(split, Decoded):
            yield Decoded(add_partition(split.batch, partition), split.position, split.continues)
        else:
            yield _PartitionSplit(split, partition)


def own_folders(path: str) -> dict[str, str | None]:
    """Return the partition folders that lead straight to a file, which count however the file is named."""
    return _texts_in(path, path)


def _texts_in(pattern: str, path: str) -> dict[str, str | None]:
    """Return the partition values in a path.

    They come from the folders that wildcards matched, and the partition folders that lead straight to those.
    """
    folders = path.split("/")[:-1]
    start = min(_WILDCARD.split(pattern)[0].count("/"), len(folders))
    while start and _FOLDER.fullmatch(folders[start - 1]):
        start -= 1
    pairs = filter(None, map(_FOLDER.fullmatch, folders[start:]))
    return {_unescaped(pair[1]): None if pair[2] == NULL_PARTITION else _unescaped(pair[2]) for pair in pairs}


def _unescaped(text: str) -> str:
    """What is not UTF-8 stays percent-encoded."""
    text = "".join(f"%{ord(each) & 0xFF:02X}" if "\udc80" <= each <= "\udcff" else each for each in text)
    try:
        return unquote(text, errors="strict")
    except UnicodeDecodeError:
        return text


def _typed(texts: list[str | None]) -> list[Value]:
    given = {text for text in texts if text is not None}
    if given and all(_INTEGER.fullmatch(text) and -(2**63) <= int(text) < 2**63 for text in given):
        return [Value(None if text is None else int(text), int) for text in texts]
    if given and all(map(_is_date, given)):
        return [Value(None if text is None else date.fromisoformat(text), date) for text in texts]
    return [Value(text, str) for text in texts]


def _is_date(text: str) -> bool:
    try:
        return bool(_DATE.fullmatch(text) and date.fromisoformat(text))
    except ValueError:
        return False


def _keeps_absence(path: str) -> bool:
    """Whether a file is one of rowmill's own JSON Lines parts, in which an absent field is not a null."""
    return path.rpartition("/")[2].startswith("part-") and format_of(path) == "jsonl"


class _PartitionSplit(WrappedSplit, frozen=True):
    partition: Partition

    def decode(self) -> Batch:
        return add_partition(self.split.decode(), self.partition)


def add_partition(batch: Batch, partition: Partition) -> Batch:
    """Add a partition's columns. Raw texts get them too, so that an exported reject still has them."""
    if not partition:
        return batch
    if batch.is_raw:
        _add_to_lines(batch, {name: each.value for name, each in partition.items()})
    elif names := _missing_names(tuple(partition), tuple(batch.columns or ())):
        _add_to_table(batch, {name: partition[name] for name in names})
    return batch


def _add_to_lines(batch: Batch, record: values.Record) -> None:
    lines = batch.raw_lines()
    if batch.origin.texts is lines:
        batch.origin.texts = list(lines)
    _extend_texts(batch, partial(_extended_raw_json, record=record))
    lines[:] = [_extended_json(line, record) or line for line in lines]


def _add_to_table(batch: Batch, added: Partition) -> None:
    import polars as pl

    from rowmill.model import frames

    layout = batch.origin.layout
    if layout.format in ("csv", "fixed", "lines"):  # its other cells are text
        added = {name: Value(values.text_of(each.value), str) for name, each in added.items()}
    cells = {name: each.value for name, each in added.items()}
    constants = {name: pl.Series([each.value], dtype=each.type) for name, each in added.items()}
    batch.put({name: each.new_from_index(0, len(batch)) for name, each in constants.items()}, exact=True)
    if layout.is_typed:
        batch.origin.texts = frames.FrameTexts(batch.frame, typed=True)
        return
    if layout.format in LINE_FORMATS:  # a line has no room for more fields
        return
    if layout.header is not None:
        header = _extended_row(layout.header.encode(), list(added), layout).decode()
        batch.origin.layout = structs.replace(layout, header=header)
    _extend_texts(batch, partial(_extended_row, cells=list(cells.values()), layout=layout))


@lru_cache(maxsize=256)
def _missing_names(names: tuple[str, ...], present: tuple[str, ...]) -> list[str]:
    found = match_names(names, present)
    return [name for name in names if name not in found]


def _extended_json(text: bytes, record: values.Record) -> bytes | None:
    """A JSON object with the keys of `record` that it lacks, after its own bytes. None if it is damaged."""
    try:
        keys = tuple(_decode_keys(text))
    except (ValueError, RecursionError):
        return None
    if not (names := _missing_names(tuple(record), keys)):
        return text
    added = values.encode({name: record[name] for name in names})
    return text.rstrip()[:-1] + (b"," if keys else b"") + added[1:]


def _extended_raw_json(text: bytes, record: values.Record) -> bytes:
    """A damaged object may have no end, so it gets the keys at its start."""
    if (extended := _extended_json(text, record)) is not None:
        return extended
    lacking = {name: value for name, value in record.items() if values.encode(name) not in text}
    return values.encode(lacking)[:-1] + b"," + text[1:] if lacking and text.startswith(b"{") else text


def _extended_row(text: bytes, cells: list[Any], layout: Layout) -> bytes:
    """A CSV line, or a sheet's row as a JSON array. Cells go first, since a bad row has any length."""
    if layout.format != "csv":
        return values.encode([*cells, *values.decode(text)])
    quoted = [b"" if cell is None else b'"%s"' % cell.encode().replace(b'"', b'""') for cell in cells]
    has_names = layout.header is not None  # without a header, a column is known by its place
    return (layout.separator or ",").encode().join([*quoted, text] if has_names else [text, *quoted])


def _extend_texts(batch: Batch, extend: Callable[[bytes], bytes]) -> None:
    batch.origin.texts = _ExtendedTexts(batch.origin.texts, extend)
    for reject in batch.rejects:
        reject.raw, reject.layout = extend(reject.raw), batch.origin.layout


class _ExtendedTexts(Sequence[bytes]):
    def __init__(self, texts: Sequence[bytes], extend: Callable[[bytes], bytes]) -> None:
        self._texts, self._extend = texts, extend

    def __len__(self) -> int:
        return len(self._texts)

    def __getitem__(self, row: int) -> bytes:  # type: ignore[override]
        return self._extend(self._texts[row])
