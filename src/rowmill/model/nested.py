"""Taking Polars' structs, lists and maps apart, and putting them together again."""

from collections.abc import Callable, Mapping
from functools import reduce
from operator import or_
from typing import Any

import polars as pl

from rowmill.model.value_types import OWN_KEYS


def is_container(dtype: Any) -> bool:
    """Whether a type is a struct, list or map of the data. rowmill's JSON and MOMENT structs are not."""
    if isinstance(dtype, pl.Struct):
        return not (dtype.fields and dtype.fields[0].name in OWN_KEYS)
    return isinstance(dtype, pl.List | pl.Array | pl.Map)


def is_flat_list(dtype: Any) -> bool:
    """Whether a type is a list of text, numbers, booleans or dates, as an array in SQL is."""
    if not isinstance(dtype, pl.List | pl.Array):
        return False
    return dtype.inner.is_numeric() or dtype.inner in (pl.String, pl.Boolean, pl.Date)


def only_where(keep: pl.Series, column: pl.Series) -> pl.Series:
    """Return the column with null wherever `keep` is not true."""
    if keep.all(ignore_nulls=False):
        return column
    return pl.select(pl.when(keep).then(column)).to_series().alias("")


def members_of(structs: pl.Series) -> dict[str, pl.Series]:
    """Return each field of a column of structs. It is null where the struct is."""
    return {field.name: field.alias("") for field in structs.struct.unnest().get_columns()}


def structs_of(members: Mapping[str, pl.Series], is_valid: pl.Series) -> pl.Series:
    """Return a column of structs, which are null where `is_valid` is false."""
    frame = pl.DataFrame([column.alias(str(number)) for number, column in enumerate(members.values())])
    frame.columns = list(members)
    return only_where(is_valid, frame.to_struct(""))


def items_of(lists: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Return the items of all the lists in order, and each list's length, which is null for a null.

    A map's items are structs of a `key` and a `value`.
    """
    if isinstance(lists.dtype, pl.Map):
        lists = lists.map.entries()
    elif isinstance(lists.dtype, pl.Array):
        lists = lists.arr.to_list()
    return lists.explode(empty_as_null=False, keep_nulls=False).alias(""), lists.list.len().alias("")


def lists_of(items: pl.Series, lengths: pl.Series) -> pl.Series:
    """Return the lists that `items_of` takes apart."""
    # Slicing one imploded list would be simpler, but Polars then turns dates and decimals into integers.
    owned = pl.DataFrame({"owner": owners_of(lengths), "items": items})
    filled = owned.group_by("owner", maintain_order=True).agg("items")["items"]
    empty = pl.Series([[]], dtype=pl.List(pl.Null)).cast(filled.dtype)
    has_items = lengths > 0
    indexes = (has_items.fill_null(False).cum_sum() * has_items.cast(pl.UInt32)).alias("")
    return pl.concat([empty, filled]).gather(indexes).alias("")


def maps_of(keys: pl.Series, members: pl.Series, lengths: pl.Series) -> pl.Series:
    """Return a column of maps, given all their keys and values in order, and the length of each."""
    entries = pl.DataFrame({"key": keys, "value": members}).to_struct("")
    return lists_of(entries, lengths).cast(pl.Map(keys.dtype, members.dtype))


def owners_of(lengths: pl.Series) -> pl.Series:
    """Return, for each item that `items_of` gives, the index of its list."""
    indexes = pl.int_range(pl.len(), dtype=pl.UInt32).repeat_by(pl.first().fill_null(0))
    return lengths.to_frame("length").select(indexes.explode(empty_as_null=False)).to_series().alias("")


def leaves_of(column: pl.Series) -> list[pl.Series]:
    """Return the values that a column holds at any depth, as one series for each leaf of its type."""
    if not is_container(column.dtype):
        return [column]
    if isinstance(column.dtype, pl.Struct):
        return [leaf for member in members_of(column).values() for leaf in leaves_of(member)]
    return leaves_of(items_of(column)[0])


def any_leaf(column: pl.Series, test: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """Return, for each row, whether `test` marks any value that it holds at any depth."""
    if not is_container(column.dtype):
        return test(column).fill_null(False)
    if isinstance(column.dtype, pl.Struct):
        return reduce(or_, (any_leaf(member, test) for member in members_of(column).values()))
    items, lengths = items_of(column)
    return lists_of(any_leaf(items, test), lengths).list.any().fill_null(False)


def with_leaves(column: pl.Series, change: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """Return the column with `change` made to each of its `leaves_of`, in that order."""
    if not is_container(column.dtype):
        return change(column)
    if isinstance(column.dtype, pl.Struct):
        old = members_of(column)
        new = {name: with_leaves(member, change) for name, member in old.items()}
        return (
            column if all(new[name] is old[name] for name in old) else structs_of(new, column.is_not_null())
        )
    items, lengths = items_of(column)
    if (changed := with_leaves(items, change)) is items:
        return column
    if isinstance(column.dtype, pl.Map):
        keys, members = members_of(changed).values()
        return maps_of(keys, members, lengths)
    return lists_of(changed, lengths)
