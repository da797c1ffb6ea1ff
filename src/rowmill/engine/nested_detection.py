"""Types for the text inside the arrays and objects of XML, found as those of columns are."""

from collections.abc import Callable, Collection, Iterator, Mapping

import polars as pl

from rowmill.model import datatypes as dt
from rowmill.model import frames, nested, widening
from rowmill.model.columns import Column
from rowmill.model.conversion import convert
from rowmill.model.schema import Field
from rowmill.schema.casts import Cells, cast
from rowmill.schema.infer import ColumnGuess

MAX_LEAVES = 100
"""A field with more places for text than this keeps its text, since each record would get a cell for all."""

_JSON_STRING = r'"(?:[^"\\]|\\.)*"'
_NOT_TEXT = r"[0-9tf]|\{\}"


class NestedGuess:
    """The types at each leaf of some nested fields. It is shown every batch twice, and then casts them."""

    def __init__(self) -> None:
        self._forms: dict[str, widening.Form] = {}
        self._guesses: dict[str, list[ColumnGuess]] = {}
        self._set_by_steps: set[str] = set()

    def see_forms(self, columns: Mapping[str, Column], typed_fields: Collection[str]) -> None:
        """Look at a batch in the first pass. Fields to which a step has given types are left alone."""
        self._set_by_steps.update(typed_fields)
        for name, column in columns.items():
            if not _holds_only_text(column):
                self._set_by_steps.add(name)
            self._forms[name] = widening.wider(self._forms.get(name, dt.Null()), widening.form_in(column))

    def settle_forms(self, excluded: set[str]) -> bool:
        """End the first pass, and return whether any field has leaves to look at."""
        excluded = excluded | self._set_by_steps
        for name, form in self._forms.items():
            if dt.is_nested(form) and name not in excluded and len(dt.leaves(form)) <= MAX_LEAVES:
                self._guesses[name] = [
                    ColumnGuess(path, semicolons=False, unwanted=("array", "object"))
                    for path in _leaf_paths(name, form)
                ]
        return bool(self._guesses)

    def see_leaves(self, columns: Mapping[str, Column]) -> None:
        for name in columns.keys() & self._guesses:
            leaves = nested.leaves_of(self._in_form(name, columns[name]))
            for guess, leaf in zip(self._guesses[name], leaves, strict=True):
                guess.see(Cells(leaf.cast(pl.String)), strings_are_meant=False)

    def fields(self, checked: Callable[[Field], Field]) -> dict[str, list[Field]]:
        """Return, for each field, what `checked` makes of the guess at each of its leaves."""
        return {name: [checked(each.field()) for each in guesses] for name, guesses in self._guesses.items()}

    def typed(self, name: str, column: Column, fields: list[Field]) -> Column:
        """Return a column with each leaf read as its field, which has read all such cells before."""
        left = iter(fields)

        def read(leaf: pl.Series) -> pl.Series:
            if (field := next(left)).type == "string":
                return leaf.cast(pl.String)
            values, faults = cast(field, Cells(leaf.cast(pl.String)))
            assert not faults, "a detected type does not read its cells"
            if values.dtype == frames.MOMENT:  # inside a struct, Parquet would get such times as text
                return frames.comparable(values).dt.replace_time_zone("UTC")
            return values

        return Column(nested.with_leaves(self._in_form(name, column), read), column.indexes)

    def _in_form(self, name: str, column: Column) -> pl.Series:
        return convert(widening.widened(column, self._forms[name]), self._forms[name])


def _holds_only_text(column: Column) -> bool:
    leaves = set(dt.leaves(column.data_type())) - {dt.String(), dt.Null()}
    if leaves != {dt.Json("mixed")} or column.values.dtype != frames.JSON:
        return not leaves
    outlines = frames.comparable(column.values).str.replace_all(_JSON_STRING, "")
    return not outlines.str.contains(_NOT_TEXT).any()


def _leaf_paths(path: str, form: widening.Form) -> Iterator[str]:
    if isinstance(form, dt.List):
        yield from _leaf_paths(f"{path}[]", form.item)
    elif isinstance(form, dt.Struct):
        for name, member in form.fields.items():
            yield from _leaf_paths(f"{path}.{name}", member)
    else:
        yield path
