"""One type for values whose form depends on their record, as those of XML do.

An element is a value where it occurs once, and an array where it repeats. It is text, or an object where it
also has attributes. Widening gives every value the fullest form that any has, and loses nothing.
"""

from typing import Any

import polars as pl
from msgspec import structs

from rowmill.model import datatypes as dt
from rowmill.model import frames, json_columns, values
from rowmill.model.columns import Column
from rowmill.model.names import folded
from rowmill.model.schema import Field

Form = dt.DataType
"""A type of which only the lists and structs matter. Its leaves are `Null`, or `String` for text."""

_KEY_OR_STRING = r"""("(?:[^"\\]|\\.)*":)|(")(?:[^"\\]|\\.)*(")"""


def wider(old: Form, new: Form) -> Form:
    """Return the form to which the values of both forms can be widened.

    >>> wider(dt.String(), dt.List(dt.Struct({"id": dt.String()})))
    List(item=Struct(fields={'#text': String(), 'id': String()}))
    """
    if isinstance(old, dt.List) or isinstance(new, dt.List):
        return dt.List(wider(*(each.item if isinstance(each, dt.List) else each for each in (old, new))))
    if not (isinstance(old, dt.Struct) or isinstance(new, dt.Struct)):
        return new if old == dt.Null() else old
    first, second = _members(old), _members(new)
    return dt.Struct(first | {name: wider(first.get(name, dt.Null()), form) for name, form in second.items()})


def form_in(column: Column) -> Form:
    """Return the form to which all the values of a column can be widened."""
    if column.values.dtype != frames.JSON:
        return dt.String() if column.values.dtype == pl.String and column.values.count() else dt.Null()
    if column.type and _is_form(column.type):
        return column.type
    texts = frames.comparable(column.values).drop_nulls()
    # Without their strings, few values differ.
    outlines = texts.str.replace_all(_KEY_OR_STRING, "$1$2$3").unique(maintain_order=True)
    return _form_of_values(list(map(values.decode, outlines.to_list())))


def form_of(field: Field) -> Form:
    """Return the form that a schema's field declares."""
    if field.type == "array":
        return dt.List(form_of(field.array_item) if field.array_item else dt.Null())
    if field.type == "object":
        members = {child.name: form_of(child) for child in field.fields}
        return dt.Struct(members or {values.TEXT_MEMBER: dt.Null()})
    return dt.Null()


def widened(column: Column, form: Form) -> Column:
    """Return a column of text or JSON with arrays and objects wherever the form has them."""
    if not dt.is_nested(form) or column.values.dtype not in (pl.String, frames.JSON) or column.type == form:
        return column
    given = frames.to_values(column.values)
    if (changed := _widened_values(given, form)) == given:
        return column
    result, _ = json_columns.column_of(frames.comparable(frames.json_of(changed)))
    return structs.replace(result, indexes=column.indexes)


def _is_form(kind: dt.DataType) -> bool:
    if isinstance(kind, dt.Struct):
        return all(map(_is_form, kind.fields.values()))
    return _is_form(kind.item) if isinstance(kind, dt.List) else kind in (dt.String(), dt.Null())


def _members(form: Form) -> dict[str, Form]:
    if isinstance(form, dt.Struct):
        return form.fields
    return {values.TEXT_MEMBER: form} if form == dt.String() else {}


def _form_of_values(given: list[Any]) -> Form:
    if any(type(value) is list for value in given):
        items = [item for value in given for item in (value if type(value) is list else [value])]
        return dt.List(_form_of_values(items))
    if not any(type(value) is dict for value in given):
        return dt.String() if any(type(value) is str for value in given) else dt.Null()
    members: dict[str, list[Any]] = {}
    for value in given:
        own = {values.TEXT_MEMBER: value} if type(value) is str else value
        for name, member in own.items() if type(own) is dict else ():
            members.setdefault(name, []).append(member)
    return dt.Struct({name: _form_of_values(each) for name, each in members.items()})


def _widened_values(given: list[Any], form: Form) -> list[Any]:
    """Widen all the values at one place together, which costs less than a call for each."""
    if isinstance(form, dt.List):
        arrays = [value if value is None or type(value) is list else [value] for value in given]
        if not dt.is_nested(form.item):
            return arrays
        items = iter(_widened_values([item for array in arrays for item in array or ()], form.item))
        return [array and [next(items) for _ in array] for array in arrays]
    assert isinstance(form, dt.Struct)
    if values.TEXT_MEMBER in form.fields:
        given = [{values.TEXT_MEMBER: value} if type(value) is str else value for value in given]
    nested = {folded(name): inner for name, inner in form.fields.items() if dt.is_nested(inner)}
    if not nested:
        return given
    given = [dict(value) if type(value) is dict else value for value in given]
    owners: dict[str, list[dict[str, Any]]] = {}
    for value in given:
        for name in value if type(value) is dict else ():
            owners.setdefault(name, []).append(value)
    for name, objects in owners.items():
        if dt.is_nested(inner := form.fields.get(name) or nested.get(folded(name), dt.Null())):
            for owner, member in zip(
                objects, _widened_values([each[name] for each in objects], inner), strict=True
            ):
                owner[name] = member
    return given
