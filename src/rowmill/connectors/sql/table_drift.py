"""What `new-columns` does to one table: it adds and widens columns, or sets records aside."""

from typing import Self

from rowmill.connectors import drift
from rowmill.connectors.drift_options import CHOICES
from rowmill.connectors.sql.table_rows import TableRows
from rowmill.connectors.sql.target import TableInfo, Target
from rowmill.model import frames
from rowmill.model.errors import RowmillError, suggestion, text_of
from rowmill.model.message import Public
from rowmill.model.names import folded, match_names
from rowmill.model.protocols import Context, EncodedBatch
from rowmill.model.reject import Fault
from rowmill.model.report import ColumnChange


class TableDrift:
    def __init__(self, target: Target) -> None:
        self._target, self._policy = target, target.options.new_columns
        self._survey: drift.Survey | None = None
        self._native_types: dict[str, tuple[str, ...]] = {}
        self._room = drift.MAX_FOLLOWED_COLUMNS
        self.changes: list[ColumnChange] = []

    def succeed(self, previous: Self) -> None:
        self._room = previous._room

    def survey(self, table: TableInfo, encoded: EncodedBatch[TableRows], context: Context) -> None:
        """Take in a batch. None has been stored yet."""
        given = _without_generated(table, encoded.payload, context)
        self._survey = self._survey or drift.Survey(table.columns, table.typed_columns + table.clock_columns)
        columns = frames.columns_of(given.frame)
        self._survey.see(columns, encoded.origin.layout, given.schema.names, follows=context.follow)
        for name, native in given.natives.items():
            if native.dialect == self._target.dialect:
                self._native_types[name] = native.types

    def alter(self, table: TableInfo, context: Context) -> TableInfo:
        """Change the table for the batches that were surveyed, once, and return it as it then is."""
        survey, self._survey, target = self._survey, None, self._target
        if survey is None:
            return table
        target.wait()
        survey.note_unfilled(context)
        for name, extent in survey.extents.items():
            self._widen(name, extent, context)
        if context.follow:
            room = min(self._room, min(target.max_columns, context.max_columns) - len(table.columns))
            survey.keep_within(room, target.allows_name)
            self._room -= len(survey.new)
        elif len(table.columns) + len(survey.new) > target.max_columns:
            raise RowmillError.public(
                f"{target.name} cannot gain {len(survey.new):,} columns: a table has at most "
                f"{target.max_columns:,}. Leave some fields out"
            )
        target.check_names([*table.columns, *survey.new])
        for name, dtype in survey.new.items():
            native = self._native_types.get(name)
            type_name = target.native_type_name(native) if native else target.type_name(dtype)
            target.add_column(name, None if native else dtype, type_name)
            self.changes.append(ColumnChange(target.name, name, None, type_name))
        altered = target.describe(target.table) if self.changes else table
        assert altered is not None
        return altered

    def _widen(self, name: str, extent: drift.Extent, context: Context) -> None:
        try:
            if types := self._target.widen_column(name, extent):
                self.changes.append(ColumnChange(self._target.name, name, *types))
        except RowmillError as error:
            if not context.follow:
                raise
            context.log(text_of(error))  # the message is a reject, or each restart would fail at it again

    def without_unknown(
        self, table: TableInfo, encoded: EncodedBatch[TableRows], context: Context
    ) -> tuple[TableRows, dict[int, Fault]]:
        """Take out the fields that have no column, and give a fault to each row with a value in one."""
        given = _without_generated(table, encoded.payload, context)
        if self._policy is None or not (unknown := drift.unknown_fields(given.frame.columns, table.columns)):
            return given, {}
        if self._policy == "fail":
            raise no_column(self._target.name, table, unknown[0], given.frame.columns)
        columns = frames.columns_of(given.frame)
        left_out = {name: columns.pop(name) for name in unknown}
        faults = drift.set_aside(left_out, encoded.origin.layout, adds=self._policy == "add")
        for name in given.natives.keys() & unknown:
            faults = given.natives[name].faults(name, encoded.rows) | faults
        if not columns:
            faults = dict.fromkeys(range(len(encoded.rows)), Fault("has no fields")) | faults
        return given.without(unknown), faults


def _without_generated(table: TableInfo, given: TableRows, context: Context) -> TableRows:
    """Take out a source table's columns that this table computes itself, and name them in the summary."""
    names = match_names(list(given.natives), [*table.columns, *table.generated]) if table.generated else {}
    if not (computed := [name for name, column in names.items() if column in table.generated]):
        return given
    context.warn(Public("not copied, as the destination generates the column"), computed)
    return given.without(computed)


def no_column(name: str, table: TableInfo, field: str, fields: list[str]) -> RowmillError:
    """Return the error for a field that the table of this `name` lacks. `fields` are all of the records'."""
    if match_names([field], table.generated):
        return RowmillError.public(f"{name} generates its column {field} itself: leave the field out")
    used = set(map(folded, fields))
    hint = suggestion(field, [column for column in table.columns if folded(column) not in used])
    if not hint.startswith("did you mean"):
        hint = f"its columns are {', '.join(list(table.columns)[:20])}"
    return RowmillError.public(f"{name} has no column {field}: {hint.rstrip('?')}. {CHOICES}")
