"""Checking a column against its field, and against the members or items that the field declares."""

from collections.abc import Sequence

import polars as pl
from msgspec import Struct

from rowmill.model import frames, json_columns, nested, zones
from rowmill.model.columns import Column
from rowmill.model.reject import Fault
from rowmill.model.schema import Field
from rowmill.schema import json_parts
from rowmill.schema.attributes import with_default
from rowmill.schema.caster import Note
from rowmill.schema.casts import Cells
from rowmill.schema.rules import Checker


class Checked(Struct):
    values: pl.Series
    faults: dict[int, Fault]
    extras: dict[int, list[str]] = {}
    """For each value that has members outside the schema, their paths."""


class FieldChecker:
    """Casts and checks one field. With `keeps_extras`, an object with declared members stays as it came."""

    def __init__(self, field: Field, *, keeps_extras: bool = False) -> None:
        self.field, self._keeps_extras = field, keeps_extras
        self._checker = Checker(field)
        self._children = [FieldChecker(child) for child in field.children]

    def check(
        self, cells: Cells, note: Note, absent: pl.Series | None = None, has_cells: bool = False
    ) -> Checked:
        """Check a column that has a value, or a null, for each record. See `with_default` for the rest."""
        field, given = self.field, cells.given
        if field.attribute:
            cells = with_default(field, cells, absent, has_cells=has_cells)
        typed, faults = self._checker.read(cells, note)
        if field.timezone:
            typed, misplaced = zones.with_zone(typed, field.timezone, field.name)
            faults = misplaced | faults
        if field.type == "any":  # its rules are checked on its text, and its values pass unchanged
            typed = nested.only_where(typed.is_not_null(), given)
        if not self._children:
            return Checked(typed, faults)
        inner = self._check_items(typed, note) if field.array_item else self._check_members(typed, note)
        stays = self._keeps_extras and _has_members(field)
        return Checked(typed if stays else inner.values, inner.faults | faults, inner.extras)

    def _check_items(self, arrays: pl.Series, note: Note) -> Checked:
        texts, lengths = json_parts.items_of(frames.comparable(arrays))
        items = self._children[0]._check_child(texts, note)
        checked = Checked(nested.lists_of(items.values, lengths), {})
        if items.faults or items.extras:
            _pass_up(items, nested.owners_of(lengths).to_list(), checked)
        return checked

    def _check_members(self, objects: pl.Series, note: Note) -> Checked:
        """A child's rules hold only where there is an object, so a null one lacks no required member."""
        owners = objects.is_not_null().arg_true().to_list() if objects.has_nulls() else None
        places = owners or range(len(objects))
        given = json_parts.members_of(frames.comparable(objects).drop_nulls(), self.field.fields)
        checked, members = Checked(objects, {}), {}
        for position, keys in given.extras.items():
            checked.extras[places[position]] = [f"{self.field.name}.{key}" for key in keys]
        for (name, texts), child in zip(given.texts.items(), self._children, strict=True):
            member = child._check_child(texts, note, texts.is_null())
            members[name] = Column(member.values, owners).spread(len(objects)).values
            _pass_up(member, places, checked)
        checked.values = nested.structs_of(members, objects.is_not_null())
        return checked

    def _check_child(self, texts: pl.Series, note: Note, absent: pl.Series | None = None) -> Checked:
        """Give JSON texts the type that `type_of_field` promises, whichever values they are."""
        column, _ = json_columns.column_of(texts)
        checked = self.check(Cells.of_column(column.values, column.is_text), note, absent)
        if self.field.type == "any":
            checked.values = frames.to_json(checked.values)
        elif self.field.timezone:
            checked.values = frames.comparable(checked.values).dt.replace_time_zone("UTC")
        elif checked.values.dtype == frames.NAIVE:
            checked.values = frames.to_moments(checked.values)
        return checked


def _has_members(field: Field) -> bool:
    return bool(field.fields) or any(map(_has_members, field.children))


def _pass_up(child: Checked, owners: Sequence[int], parent: Checked) -> None:
    """Give a parent's values the first fault of their children, and all their extras."""
    for position, fault in sorted(child.faults.items()):
        parent.faults.setdefault(owners[position], fault)
    for position, paths in child.extras.items():
        parent.extras.setdefault(owners[position], []).extend(paths)
