"""Splits a batch by the values of some fields, into an encoded piece for each subfolder."""

import io
import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from itertools import islice
from typing import Any

import polars as pl

from rowmill.connectors.files.hive import NULL_PARTITION
from rowmill.connectors.files.pieces import SortedFrame
from rowmill.model import frames
from rowmill.model.batch import Batch
from rowmill.model.errors import RowmillError, suggestion
from rowmill.model.message import Message, Public
from rowmill.model.names import match_names, safe_name
from rowmill.model.reject import TYPED_FORMATS

Payload = tuple[Mapping[str, Any], set[str]]
"""What was encoded for each subfolder, and which of the fields the batch had."""
_CSV_RECORD = re.compile(rb'(?:[^"\n]++|"[^"]*+")*+\n')


def check_partition_count(name: str, count: int, limit: int) -> None:
    if count > limit:
        raise RowmillError.public(
            f"{name} would have more than {limit:,} partitions: "
            "choose a field with fewer values, or raise --max-partitions"
        )


def partition(
    name: str, fields: list[str], limit: int, encode: Callable[[Batch], Any], format: str, batch: Batch
) -> Payload:
    if batch.columns == []:  # there is nothing to split it by
        return {"": encode(batch)}, set()
    if fields and format in TYPED_FORMATS:
        encode(batch)  # it rejects what the format cannot hold
    if batch.dialect and not fields:
        named = batch.dialect.partitions(batch)
        keys, found = {key: pl.Series(each, dtype=pl.String) for key, each in named.items()}, set[str]()
    else:
        keys, found = _values_of(fields, batch)
    if not keys:
        return {"": encode(batch)}, found
    values = pl.DataFrame({str(number): each.replace("", None) for number, each in enumerate(keys.values())})
    groups = values.with_row_index().group_by(values.columns, maintain_order=True).agg("index")
    check_partition_count(name, groups.height, limit)
    folders = ["/".join(map(_folder_name, keys, key)) for key in groups.drop("index").iter_rows()]
    if folders and format in (*TYPED_FORMATS, "jsonl", "csv", "tsv"):
        # Encoding has a fixed cost, so all the records are encoded at once, and the result is cut.
        order, lengths = groups["index"].explode(), groups["index"].list.len().to_list()
        if format in TYPED_FORMATS:
            return SortedFrame(batch.frame[order], dict(zip(folders, lengths, strict=True))), found
        payload = encode(in_order := batch.part(order.to_list()))
        if not in_order.rejects:
            return dict(zip(folders, _cut(payload, lengths), strict=True)), found
    parts = dict(zip(folders, map(batch.part, groups["index"].to_list()), strict=True))
    pieces = {folder: encode(part) for folder, part in parts.items()}
    batch.take_account_of(parts.values())
    return pieces, found


def _cut(payload: bytes | tuple[bytes, bytes], lengths: list[int]) -> list[Any]:
    """Cut JSON Lines, or a CSV header and its rows, into pieces of these numbers of records."""
    text = payload if isinstance(payload, bytes) else payload[1]
    has_breaks_in_cells = text.count(b"\n") > sum(lengths)
    records = iter(_CSV_RECORD.findall(text) if has_breaks_in_cells else io.BytesIO(text))
    pieces = [b"".join(islice(records, length)) for length in lengths]
    assert all(pieces) and not next(records, None), "the text does not have the batch's records"
    return pieces if isinstance(payload, bytes) else [(payload[0], each) for each in pieces]


def _values_of(fields: list[str], batch: Batch) -> tuple[dict[str, pl.Series], set[str]]:
    present = batch.names()
    found = match_names(fields, present)
    if batch.columns and (missing := [name for name in fields if name not in found]):
        raise RowmillError(
            Message(
                "there is no field {} to partition by: {}",
                Public(missing[0]),
                suggestion(missing[0], present),
            )
        )
    keys = {name: frames.as_text(column) for name, column in batch.series(fields).items()}
    return keys, set(found)


@lru_cache(maxsize=10_000)
def _folder_name(field: str, value: str | None) -> str:
    """Return a partition's folder name as Hive spells it, so that query engines read the values back."""
    return f"{safe_name(field)}={NULL_PARTITION if value is None else safe_name(value)}"
