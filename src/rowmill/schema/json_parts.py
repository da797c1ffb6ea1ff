"""The members and items of compact JSON objects and arrays, each as its own JSON text."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import polars as pl
from msgspec import Struct

from rowmill.model import frames, json_members, json_patterns, nested, values
from rowmill.model.schema import Field
from rowmill.schema.attributes import spellings_of

MIN_VECTORISED = 200
"""Python decodes fewer values than this sooner than Polars can start on them."""

_ITEM = f"{json_patterns.SCALAR}|{json_patterns.extent(4)}"


class Members(Struct):
    texts: dict[str, pl.Series]
    """For each declared field, its value's JSON text in each object. Null where an object lacks it."""
    extras: dict[int, list[str]]
    """For each object that has other keys, those keys."""


def members_of(objects: pl.Series, fields: Sequence[Field]) -> Members:
    """Take apart objects, none of them null. Each object may spell a field's name in its own way."""
    cut = json_members.cut(objects) if len(objects) >= MIN_VECTORISED else None
    found = spellings_of(fields, cut.members) if cut else {}
    alone = (pair for key in cut.members for pair in spellings_of(fields, [key]).items()) if cut else ()
    if not cut or set(alone) != set(found.items()):
        return _decoded_members(objects, fields)
    nowhere = objects.clear(len(objects))
    members = Members({each.name: cut.members.get(found.get(each.name), nowhere) for each in fields}, {})  # type: ignore[arg-type]
    for key in cut.members:
        if key not in found.values():
            for index in cut.members[key].is_not_null().arg_true().to_list():
                members.extras.setdefault(index, []).append(key)
    if len(cut.left):
        rest = _decoded_members(objects.gather(cut.left), fields)
        json_members.put_members(members.texts, rest.texts, cut.left, len(objects))
        members.extras |= {cut.left[at]: keys for at, keys in rest.extras.items()}
    members.extras = dict(sorted(members.extras.items()))
    return members


def items_of(arrays: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Return the items of all the arrays in order, and each array's length, which is null for a null."""
    if len(arrays) >= MIN_VECTORISED:
        items, lengths = nested.items_of(arrays.str.slice(1).str.extract_all(_ITEM))
        punctuation = _total(lengths.clip(lower_bound=1) + 1)
        # The sizes differ if some item is too deep for the pattern.
        if _total(items.str.len_bytes()) + punctuation == _total(arrays.str.len_bytes()):
            return items, lengths
    decoded = frames.to_values(frames.as_json(arrays))
    lengths = pl.Series([None if each is None else len(each) for each in decoded], dtype=pl.UInt32)
    return _texts(list(chain.from_iterable(filter(None, decoded)))), lengths


def _decoded_members(objects: pl.Series, fields: Sequence[Field]) -> Members:
    decoded = list(map(values.decode, objects.to_list()))
    by_keys = {keys: spellings_of(fields, keys) for keys in set(map(tuple, decoded))}
    pairs = [(each, by_keys[tuple(each)]) for each in decoded]
    members = Members({}, {})
    for index, (each, found) in enumerate(pairs):
        if len(found) < len(each):
            members.extras[index] = [key for key in each if key not in found.values()]
    for name in (field.name for field in fields):
        texts = _texts([each[found[name]] if name in found else None for each, found in pairs])
        is_present = pl.Series([name in found for _, found in pairs], dtype=pl.Boolean)
        members.texts[name] = nested.only_where(is_present, texts)
    return members


def _texts(given: list[Any]) -> pl.Series:
    return frames.comparable(frames.json_of(given)).fill_null("null")


def _total(counts: pl.Series) -> int:
    return int(counts.cast(pl.Int64).sum())
