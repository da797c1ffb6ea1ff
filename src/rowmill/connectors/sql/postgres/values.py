"""Puts values in the form that a PostgreSQL column reads, and finds those that it would round or cut."""

from collections.abc import Callable
from decimal import Decimal, InvalidOperation

import polars as pl

from rowmill.connectors.sql.postgres.connection import MAX_NAME_BYTES, PostgresConnection
from rowmill.connectors.sql.postgres.literals import Item, array_literal, items_in, quoted
from rowmill.connectors.sql.postgres.types import TEXTS, TIMESTAMP, TIMESTAMPTZ, ColumnType
from rowmill.connectors.sql.target import ZONE_ADVICE
from rowmill.model import frames, zones
from rowmill.model.message import Public
from rowmill.model.protocols import Context
from rowmill.model.reject import Fault
from rowmill.model.zones import Fitted, faults_at
from rowmill.schema.casts import Cells, cast

MAX_SECOND_PLACES = 6
_MAX_BYTES = {"name": MAX_NAME_BYTES, '"char"': 1}
_NEVER_CHANGED = ("smallint", "integer", "bigint", "boolean", "text", "uuid", "bytea", "json", "jsonb", "box")
_INFINITIES = ("infinity", "-infinity")
_LOCAL_TIME = r"^[0-9:.\s]+(?i:[ap]m)?\s*$"


class ValueFitter:
    def __init__(
        self, connection: PostgresConnection, wait: Callable[[], None], context: Context, timezone: str | None
    ) -> None:
        self._wait = wait
        self._connection, self._context, self._timezone = connection, context, timezone

    def fit(self, name: str, column: pl.Series, kind: ColumnType) -> Fitted:
        """Fit a column that has been cast to `kind.field`, if there is one. This may query the database."""
        if kind.container:
            return self._fit_container(name, column, kind)
        if kind.name in ("json", "jsonb") and column.dtype == frames.JSON:
            return frames.comparable(column), {}  # a string keeps its quotes
        if kind.name == "uuid" and column.dtype == pl.Binary:
            return column.bin.encode("hex"), {}
        if kind.name in (TIMESTAMP, TIMESTAMPTZ):
            column = frames.comparable(column)  # the session is in UTC
        if (changed := self._changed(name, column, kind)) is None:
            return column, {}
        excess = "is longer" if kind.name in TEXTS else "has more digits"
        faults = faults_at(changed, column, f"{excess} than its column, {kind.declared}", name)
        if kind.name == "time with time zone":  # with no date, not even `timezone` tells the offset
            reason = "has no time zone, and its column has times with one: write it with its offset"
            faults |= faults_at(frames.as_text(column).str.contains(_LOCAL_TIME), column, reason, name)
        return column, faults

    def _changed(self, name: str, column: pl.Series, kind: ColumnType) -> pl.Series | None:
        """Which values the type would change without an error. None if it changes no value."""
        if kind.name == "real":
            single = column.cast(pl.Float32)
            return (single.cast(pl.String).cast(pl.Float64) != column) & (single.cast(pl.Float64) != column)
        if kind.name == "numeric" and kind.sizes and kind.field(name) is None:
            scale = kind.sizes[1]
            return pl.Series([_is_finer(text, scale) for text in frames.as_text(column)], dtype=pl.Boolean)
        if kind.name in _MAX_BYTES:
            return frames.as_text(column).str.len_bytes() > _MAX_BYTES[kind.name]
        if kind.name in TEXTS and kind.sizes:
            lengths = frames.as_text(column).str.len_chars()
            if kind.name == "character" and (lengths < kind.sizes[0]).any():
                self._context.warn(Public("padded with spaces, as its type is char(n)"), [name])
            return lengths > kind.sizes[0]
        places = kind.sizes[0] if kind.sizes else MAX_SECOND_PLACES
        if kind.name in (TIMESTAMP, TIMESTAMPTZ, "time without time zone"):
            return column.dt.nanosecond() % int(10 ** (9 - places)) != 0
        if kind.name not in ("interval", "time with time zone"):
            return None
        texts = frames.as_text(column)
        if kind.name == "interval" and kind.declared != kind.name:
            return _has_places_past(texts, MAX_SECOND_PLACES) | self._cut_intervals(texts, kind.declared)
        return _has_places_past(texts, places)

    def _cut_intervals(self, texts: pl.Series, declared: str) -> pl.Series:
        """Mark the intervals that the column's type would change. Only the database can read an interval."""
        distinct = texts.filter(~texts.str.contains("\0", literal=True)).unique().to_list()
        # The type says what a bare number counts, so such a number is read as the column would read it.
        query = (
            f"SELECT each FROM unnest(%s::text[]) AS each WHERE each::{declared} <> each::interval "
            "AND each !~ '^ *[-+]?[0-9]+ *$'"
        )
        cut: list[str] = []

        def ask(start: int, stop: int) -> None:
            cut.extend(text for (text,) in self._connection.driver.execute(query, [distinct[start:stop]]))

        self._wait()
        self._connection.in_spans(len(distinct), ask)  # what it cannot read is refused when it is stored
        return texts.is_in(cut)

    def _fit_container(self, name: str, column: pl.Series, kind: ColumnType) -> Fitted:
        assert kind.container is not None
        if kind.container == "array":
            is_list = column.dtype in (pl.List, pl.Array)
            given = frames.to_values(column) if is_list else frames.as_text(column).to_list()
            literals = [array_literal(each, kind.parts[0].name) for each in given]
        else:
            literals = frames.as_text(column).to_list()
        faults: dict[int, Fault] = {}
        for position, part in enumerate(kind.parts):
            if part.name in _NEVER_CHANGED:
                continue
            found = [
                (index, item)
                for index, literal in enumerate(literals)
                for item in items_in(literal or "", kind.container)
                if (kind.container != "composite" or item.position == position)
                and (part.name in TEXTS or item.text.lower() not in _INFINITIES)
            ]
            texts = pl.Series([item.text for _, item in found], dtype=pl.String)
            fitted, wrong = self._fit_items(name, texts, part)
            faults = {found[at][0]: fault for at, fault in wrong.items()} | faults
            changes: dict[int, list[tuple[Item, str]]] = {}
            for (index, item), text in zip(found, frames.as_text(fitted), strict=True):
                if text is not None and text != item.text:
                    changes.setdefault(index, []).append((item, text))
            for index, changed in changes.items():
                literals[index] = _with_items(literals[index] or "", changed)
        return pl.Series(literals, dtype=pl.String), faults

    def _fit_items(self, name: str, column: pl.Series, kind: ColumnType) -> Fitted:
        """The values inside a container get the casts and checks that a column of their type would."""
        faults: dict[int, Fault] = {}
        if (field := kind.field(name)) and field.type != "string":
            column, faults = cast(field, Cells(column, native=field.type == "number"))
        if kind.name in (TIMESTAMP, TIMESTAMPTZ):
            column, unzoned = zones.of_one_kind(
                column,
                zoned=kind.name == TIMESTAMPTZ,
                timezone=self._timezone,
                field=name,
                advice=ZONE_ADVICE,
            )
            faults = unzoned | faults
        column, changed = self.fit(name, column, kind)
        return column, changed | faults


def _with_items(literal: str, changes: list[tuple[Item, str]]) -> str:
    pieces, end = [], 0
    for item, text in changes:
        pieces += [literal[end : item.start], quoted(text)]
        end = item.end
    return "".join([*pieces, literal[end:]])


def _has_places_past(texts: pl.Series, places: int) -> pl.Series:
    return texts.str.contains(rf"\.[0-9]{{{places}}}[0-9]*[1-9]")


def _is_finer(text: str | None, scale: int) -> bool:
    """Whether a number has a digit other than 0 past `scale` places, which may be negative."""
    try:
        _, digits, exponent = Decimal(text or 0).as_tuple()
    except InvalidOperation:  # the database will refuse it
        return False
    return isinstance(exponent, int) and -exponent > scale and any(digits[exponent + scale :])
