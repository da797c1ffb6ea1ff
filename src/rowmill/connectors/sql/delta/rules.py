"""A Delta table's NOT NULL, CHECK constraints, lengths and generated columns, applied row by row.

`deltalake` enforces all but the lengths too, but one row at fault would fail the whole commit.
"""

import json
import re
import tempfile
from collections.abc import Collection

import polars as pl
from deltalake import DeltaTable, write_deltalake

from rowmill.connectors.sql.delta.arrow_stream import queried
from rowmill.connectors.sql.delta.held_rows import Dtypes, in_columns
from rowmill.model import frames
from rowmill.model.reject import Fault

_CONSTRAINT = "delta.constraints."
_SPARK_TYPE = "__CHAR_VARCHAR_TYPE_STRING"
"""In a `string` column's metadata, the `char(n)` or `varchar(n)` with which Spark declared it."""


class Rules:
    def __init__(self, table: DeltaTable | None) -> None:
        fields = table.schema().fields if table else []
        settings = table.metadata().configuration if table else {}
        self.required = [field.name for field in fields if not field.nullable]
        self.generated: dict[str, str] = {
            field.name: sql for field in fields if (sql := field.metadata.get("delta.generationExpression"))
        }
        """The SQL of each generated column."""
        self._checks = {
            f"the constraint {name.removeprefix(_CONSTRAINT)}": sql
            for name, sql in sorted(settings.items())
            if name.startswith(_CONSTRAINT)
        }
        self._max_lengths: dict[str, int] = {}
        for field in fields:
            if declared := re.fullmatch(r"(?:var)?char\((\d+)\)", field.metadata.get(_SPARK_TYPE, "")):
                self._max_lengths[field.name] = int(declared[1])
            if invariant := field.metadata.get("delta.invariants"):
                self._checks[f"the invariant of {field.name}"] = json.loads(invariant)["expression"][
                    "expression"
                ]

    def inputs(self, columns: Collection[str]) -> list[str]:
        """Return the columns on which a rule may depend. Generated ones are made anew, and do not count."""
        return [
            name
            for name in columns
            if name not in self.generated and (name in self.required or self._is_in_sql(name))
        ]

    def apply(self, frame: pl.DataFrame, dtypes: Dtypes) -> tuple[pl.DataFrame, dict[int, Fault]]:
        """Return rows with their generated columns, and the faults of those that break a rule."""
        columns, faults = frames.columns_of(frame), dict[int, Fault]()
        results = self._evaluate(frame, dtypes, self.generated.values())
        for name, result in zip(self.generated, results, strict=True):
            made = result.cast(dtypes[name], strict=False)
            if name in columns:
                differs = columns[name].is_not_null() & columns[name].ne_missing(made)
                faults |= _faults(differs, Fault("differs from what the table generates for it", name))
            columns[name] = made
        frame = frames.frame_of(columns)
        for name, result in zip(
            self._checks, self._evaluate(frame, dtypes, self._checks.values()), strict=True
        ):
            faults |= _faults(~result.fill_null(False), Fault("breaks a rule of the table", detail=name))
        for name, length in self._max_lengths.items():
            if name in columns:
                is_long = columns[name].cast(pl.String).str.len_chars() > length
                faults |= _faults(is_long, Fault("is too long for its column", name))
        for name in reversed(self.required):
            column = columns.get(name, pl.Series().clear(frame.height))
            faults |= _faults(column.is_null(), Fault("is empty, and its column is NOT NULL", name))
        return frame, faults

    def _is_in_sql(self, name: str) -> bool:
        spellings = {name, name.replace("`", "``"), name.replace('"', '""')}
        sql = " ".join([*self.generated.values(), *self._checks.values()]).lower()
        return any(each.lower() in sql for each in spellings)

    def _evaluate(self, frame: pl.DataFrame, dtypes: Dtypes, expressions: Collection[str]) -> list[pl.Series]:
        """`deltalake` runs SQL only on a table, so the rows become one for a moment."""
        if not expressions:
            return []
        named = {name: dtype for name, dtype in dtypes.items() if self._is_in_sql(name)}
        with tempfile.TemporaryDirectory(prefix="rowmill-") as folder:
            write_deltalake(folder, in_columns(frame, named or dtypes).with_row_index("rowmill row"))
            selected = ", ".join(f'({sql}) AS "rowmill {number}"' for number, sql in enumerate(expressions))
            results = queried(DeltaTable(folder), f'SELECT {selected} FROM t ORDER BY "rowmill row"')
            return list(frames.columns_of(pl.concat(results)).values())


def _faults(chosen: pl.Series, fault: Fault) -> dict[int, Fault]:
    return dict.fromkeys(chosen.arg_true(), fault)
