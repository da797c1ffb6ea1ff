"""The members of objects, and functions of lists."""

from collections.abc import Sequence

import polars as pl

from rowmill.model import frames, nested
from rowmill.model.datatypes import DECIMAL_DIGITS
from rowmill.model.names import folded, match_names
from rowmill.model.nested import only_where
from rowmill.steps.sql import casts, comparisons, json_values, numbers, texts
from rowmill.steps.sql.calls import (
    NO_NUMBER,
    OVERFLOW,
    Function,
    Invalid,
    ScalarParameter,
    WrongType,
    call_on_items,
    cannot,
    of_type,
    refuse,
)
from rowmill.steps.sql.variants import assemble, first_present, indexes, is_null, nulls, spread, variants

a_list = of_type(pl.List)


def member(value: pl.Series, key: str) -> pl.Series:
    """An object's member, or null if it has none. The key matches loosely where none matches exactly."""
    if isinstance(value.dtype, pl.Map):
        entries, owners = items_of(value)
        keys, members = entries.struct.unnest()
        return _first_match(key, keys.cast(pl.String), members, owners, len(value))
    if value.dtype == frames.JSON:
        return frames.as_json(
            pl.Series([_json_member(each, key) for each in frames.comparable(value)], dtype=pl.String)
        )
    if not isinstance(value.dtype, pl.Struct):
        raise WrongType
    fields = {field.name: field for field in value.struct.unnest()}
    found = match_names([key], fields)
    return fields[found[key]] if found else nulls(len(value))


MEMBER = Function(member, [None, ScalarParameter(casts.to_text, str)])


def _json_member(text: str, key: str) -> str | None:
    members = json_values.decode_object(text) if text.startswith("{") else {}
    spelling = key if key in members else match_names([key], members).get(key)
    return None if spelling is None else str(members[spelling], "utf-8")


def _first_match(key: str, keys: pl.Series, members: pl.Series, owners: pl.Series, size: int) -> pl.Series:
    alike = [each for each in keys.unique() if folded(each) == folded(key)]
    entries = (
        pl.DataFrame({"owner": owners, "is_loose": keys != key}).with_row_index().filter(keys.is_in(alike))
    )
    first = entries.sort("owner", "is_loose", "index").unique("owner", keep="first", maintain_order=True)
    return spread(members.gather(first["index"]), first["owner"], size)


def subscript(value: pl.Series, key: pl.Series) -> pl.Series:
    """Return `value[key]`: a list's item, or an object's member."""
    if value.dtype == pl.List:
        return item(value, numbers.count(key))
    if value.dtype != pl.Map and key.dtype != pl.String:
        raise WrongType
    return call_on_items("[]", MEMBER, [value, key], indexes(len(value)))


def list_length(lists: pl.Series, dimension: int = 1) -> pl.Series:
    """PostgreSQL requires the dimension, which `read_dimension` holds to 1."""
    return texts.length(lists)


def read_dimension(dimension: int) -> int:
    if dimension != 1:
        raise ValueError("the dimension must be 1")
    return dimension


def item(lists: pl.Series, number: pl.Series) -> pl.Series:
    """Return each list's item with this number. The first item is 1, and the last -1."""
    index = (number - 1).zip_with(number > 0, number).set(number == 0, None)
    return lists.list.get(index, null_on_oob=True)


def sliced(value: pl.Series, first: pl.Series, last: pl.Series) -> pl.Series:
    """Return `value[first:last]` of a list or a text, with both ends."""
    size = texts.length(value)
    begin = (size + first).zip_with(first < 0, first - 1).clip(0)
    count = ((size + last + 1).zip_with(last < 0, last) - begin).clip(0)
    return (
        value.list.slice(pl.lit(begin), pl.lit(count))
        if value.dtype == pl.List
        else texts.text(value).str.slice(begin, count)
    )


def items_of(lists: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Every item of the lists, and the index of the list that each is from."""
    items, lengths = nested.items_of(lists)
    return items, nested.owners_of(lengths)


def _as_lists(items: pl.Series, owners: pl.Series, size: int) -> pl.Series:
    """The inverse of `items_of`. Each list has its items in the order given."""
    grouped = pl.DataFrame({"item": items, "owner": owners}).group_by("owner").agg("item").sort("owner")
    lists = spread(grouped["item"], grouped["owner"], size)
    return lists.zip_with(lists.is_not_null(), items.clear().implode().new_from_index(0, size))


def make_list(size: int, items: Sequence[pl.Series], *, widen: bool = True) -> pl.Series:
    """Return, for each row, the list of its values in these columns."""
    return lists_from([(each, indexes(size)) for each in items], size, widen=widen)


def concatenate(first: pl.Series, second: pl.Series) -> pl.Series:
    return lists_from([items_of(a_list(first)), items_of(a_list(second))], len(first))


def lists_from(pieces: Sequence[tuple[pl.Series, pl.Series]], size: int, *, widen: bool = True) -> pl.Series:
    """Return `size` lists. Each piece has some items, and the index of the list that each goes to."""
    parts, total = [], 0
    for items, _ in pieces:
        parts.append((indexes(len(items)) + total, items))
        total += len(items)
    owners = pl.concat([indexes(0), *(owners for _, owners in pieces)])
    return _as_lists(casts.of_one_type(assemble(parts, total), widen=widen), owners, size)


def compare_items(
    name: str, comparison: Function, value: pl.Series, lists: pl.Series, *, every: bool
) -> pl.Series:
    """Whether the comparison holds between the value and any item of the list, or every item."""
    items, owners = items_of(a_list(lists))
    verdicts = call_on_items(name, comparison, [value.gather(owners), items], owners).cast(pl.Boolean)
    by_list = _as_lists(verdicts, owners, len(lists)).list
    return by_list.all(ignore_nulls=False) if every else by_list.any(ignore_nulls=False)


def contains(whole: pl.Series, sought: pl.Series) -> pl.Series:
    """Whether a list has the item, or a text the piece."""
    if whole.dtype == pl.String:
        return whole.str.contains(pl.lit(texts.text(sought)), literal=True)
    return compare_items("contains", comparisons.EQUAL, sought, whole, every=False).fill_null(False)


def join(lists: pl.Series, separator: pl.Series, for_null: pl.Series | None = None) -> pl.Series:
    items, owners = items_of(lists)
    spelt = call_on_items("array_to_string", Function(casts.to_text), [items], owners).cast(pl.String)
    if for_null is not None:
        spelt = spelt.fill_null(for_null.gather(owners))
    return _as_lists(spelt, owners, len(lists)).list.join(separator)


def distinct(lists: pl.Series) -> pl.Series:
    """The first of each value, without nulls."""
    items, owners = items_of(lists)
    first = pl.repeat(False, len(items), eager=True)
    for variant in variants(items):
        pairs = pl.DataFrame({"owner": owners, "item": variant}).to_struct()
        first |= pairs.is_first_distinct() & ~is_null(variant)
    return _as_lists(items.filter(first), owners.filter(first), len(lists))


def sort(lists: pl.Series) -> pl.Series:
    """Sort each list in ascending order, with nulls last."""
    items, owners = items_of(lists)
    keys = pl.DataFrame({"owner": owners} | _sort_keys(items, owners))
    order = keys.with_row_index().sort(keys.columns, nulls_last=True, maintain_order=True)["index"]
    return _as_lists(items.gather(order), owners, len(lists))


def _sort_keys(items: pl.Series, owners: pl.Series) -> dict[str, pl.Series]:
    """Columns to sort items by. The items of one list must all be numbers, or all be of one other type."""
    typed = variants(items)
    numeric = [each for each in typed if each.dtype.is_numeric()]
    others = [each for each in typed if not each.dtype.is_numeric()]
    if len(numeric) > 1:
        others.append(pl.select(pl.coalesce(map(numbers.double, numeric))).to_series())
    kinds = [*others, *numeric[:1]] if len(numeric) == 1 else others
    owners_of_kinds = pl.concat([indexes(0), *(owners.filter(~is_null(each)).unique() for each in kinds)])
    unordered = [owners_of_kinds.filter(owners_of_kinds.is_duplicated())]
    unordered += [owners.filter(~is_null(each)) for each in others if each.dtype.is_nested()]
    if len(failed := pl.concat(unordered)):
        raise Invalid(dict.fromkeys(failed, cannot("a list's items are not of one type that has an order")))
    return {str(number): each for number, each in enumerate(others + numeric) if not each.dtype.is_nested()}


def smallest(lists: pl.Series) -> pl.Series:
    return sort(lists).list.first()


def largest(lists: pl.Series) -> pl.Series:
    return sort(distinct(lists)).list.last()


def total(lists: pl.Series) -> pl.Series:
    """The sum of a list's numbers, or null if it has none."""
    items, owners = items_of(lists)
    call_on_items("list_sum", Function(numbers.number), [items], owners)
    rows, sums = indexes(len(lists)), nulls(len(lists))
    for variant in filter(lambda each: each.dtype.is_numeric(), variants(items)):
        partial = _typed_total(_as_lists(variant, owners, len(lists)).list.drop_nulls())
        both = call_on_items("list_sum", Function(numbers.add), [sums, partial], rows)
        sums = first_present([both, sums, partial], len(lists))
    return sums


def _typed_total(lists: pl.Series) -> pl.Series:
    if lists.dtype == pl.List(pl.Float64):
        sums = lists.list.sum()
        refuse(~sums.is_finite() & lists.list.eval(pl.element().is_finite()).list.all(), NO_NUMBER)
    else:
        scale = numbers.scale_of(lists.explode())
        estimate = lists.cast(pl.List(pl.Float64)).list.eval(pl.element().abs()).list.sum()
        refuse(estimate >= 10.0 ** (DECIMAL_DIGITS - 1 - scale), OVERFLOW)
        sums = lists.cast(pl.List(pl.Decimal(DECIMAL_DIGITS, scale))).list.sum()
        sums = numbers.integer(sums) if lists.dtype == pl.List(pl.Int64) else sums
    return only_where(lists.list.len() > 0, sums)


def mean(lists: pl.Series) -> pl.Series:
    items, owners = items_of(lists)
    doubles = call_on_items("list_avg", Function(numbers.double), [items], owners).cast(pl.Float64)
    return _as_lists(doubles, owners, len(lists)).list.mean()
