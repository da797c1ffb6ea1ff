"""Changing the parts of a frame's column that paths lead to. The other parts keep their types and values."""

from collections.abc import Callable
from functools import partial
from operator import is_

import polars as pl

from rowmill.model import frames, nested
from rowmill.steps import paths
from rowmill.steps.paths import Change, Paths, Unchangeable

Changed = tuple[pl.Series, dict[int, Unchangeable]]
"""A column, which is the given one itself if nothing changed; and the error of each row that failed."""
ChangeLeaf = Callable[[pl.Series, Paths], Changed]

_TEXT_TYPES = (pl.String, pl.Categorical, pl.Enum, pl.Binary)


def changed_column(column: pl.Series, rest: Paths, change_leaf: ChangeLeaf) -> Changed:
    """Descend through structs, lists and maps, and call `change_leaf` on each flat column that is reached."""
    dtype = column.dtype
    if not rest:
        return column, {}
    if isinstance(dtype, pl.Struct) and nested.is_container(dtype):
        return _changed_struct(column, rest, change_leaf)
    if isinstance(dtype, pl.List | pl.Array):
        return _changed_items(column, lambda items: changed_column(items, rest, change_leaf))
    # A path to one entry of a map makes it text and leaves the others, which only JSON can hold.
    if isinstance(dtype, pl.Map) and (rest == paths.WHOLE or paths.only_search(rest)):
        entries = column.map.entries()
        new, errors = _changed_items(entries, lambda items: _changed_entries(items, rest, change_leaf))
        if new is entries:
            return column, errors
        return new.cast(pl.Map(dtype.key, new.head(0).explode().struct.field("value").dtype)), errors
    return change_leaf(column, rest)


def changed_cells(column: pl.Series, rest: Paths, change: Change) -> Changed:
    """Return a flat column with every cell changed. It becomes text."""
    each = partial(paths.changed, paths=rest, change=change)
    items, errors = paths.each_changed(frames.to_values(column), each)
    if column.dtype == pl.Object:
        return pl.Series(items, dtype=pl.Object), errors
    if column.dtype.is_nested() and column.dtype != frames.MOMENT:
        return frames.json_of(list(map(frames.with_nan_as_text, items))), errors
    stays_bytes = column.dtype == pl.Binary and rest != paths.WHOLE
    return pl.Series(items, dtype=pl.Binary if stays_bytes else pl.String), errors


def searched_cells(column: pl.Series, rest: Paths, change: Change, clue: str) -> Changed:
    """A flat column in which only the cells that contain `clue` are changed, so that most cost one scan."""
    if column.dtype == frames.JSON:
        may_hold = frames.comparable(column).str.contains_any([clue, "\\u"]).any()
        return changed_cells(column, rest, change) if may_hold else (column, {})
    each = partial(paths.changed, paths=rest, change=change)
    if column.dtype == pl.Object:
        items, errors = paths.each_changed(given := column.to_list(), each)
        return column if all(map(is_, items, given)) else pl.Series(items, dtype=pl.Object), errors
    if column.dtype not in _TEXT_TYPES:
        return column, {}
    if column.dtype == pl.Binary:
        texts, positions = column, column.bin.contains(clue.encode()).arg_true()
    else:
        texts = column.cast(pl.String)
        positions = texts.str.contains(clue, literal=True).arg_true()
    before = texts.gather(positions).to_list()
    after, errors = paths.each_changed(before, each)
    if after != before:
        new = texts.clone().scatter(positions, pl.Series(after, dtype=texts.dtype))
        column = new.cast(pl.Categorical) if column.dtype == pl.Categorical else new
    return column, {positions[index]: error for index, error in errors.items()}


def _changed_struct(column: pl.Series, rest: Paths, change_leaf: ChangeLeaf) -> Changed:
    old = frames.columns_of(column.struct.unnest())
    new, errors = {}, dict[int, Unchangeable]()
    for name, field in old.items():
        new[name], found = changed_column(field, paths.below(rest, name), change_leaf)
        for error in found.values():
            error.keys.insert(0, name)
        errors = found | errors
    if all(new[name] is old[name] for name in old):
        return column, errors
    return nested.structs_of(new, column.is_not_null()), errors


def _changed_items(column: pl.Series, change: Callable[[pl.Series], Changed]) -> Changed:
    items, lengths = nested.items_of(column)
    new, errors = change(items)
    if new is items and not errors:
        return column, {}
    owners = nested.owners_of(lengths)
    return nested.lists_of(new, lengths), {owners[index]: error for index, error in errors.items()}


def _changed_entries(entries: pl.Series, rest: Paths, change_leaf: ChangeLeaf) -> Changed:
    """A map has one type of value, so an entry that would get another type is an error."""
    keys, old = entries.struct.unnest()
    if rest == paths.WHOLE:
        new, errors = changed_column(old, rest, change_leaf)
    else:
        is_marked = keys.is_in([key for key in keys.unique() if paths.below(rest, key) == paths.WHOLE])
        new, errors = changed_column(nested.only_where(~is_marked, old), rest, change_leaf)
        marked, found = changed_column(nested.only_where(is_marked, old), paths.WHOLE, change_leaf)
        errors |= found
        if marked.dtype == new.dtype:
            new = marked.zip_with(is_marked, new)
        else:
            reason = "has a marked entry in a map that cannot hold text: mark the map, or the entry's path"
            errors |= {index: Unchangeable(reason) for index in (is_marked & old.is_not_null()).arg_true()}
    if new.equals(old, check_dtypes=True):
        return entries, errors
    return pl.DataFrame({"key": keys, "value": new}).to_struct(""), errors
