"""Decides how far a cursor may move, while transactions are open that may yet commit rows below it.

A row below the newest value belongs to a transaction that began before that value was seen. So the newest
value is read first, then the open transactions, and only then is the snapshot taken that the rows come from.
"""

from collections.abc import Sequence

from msgspec import Struct

from rowmill.connectors.sql.incremental.column import CursorColumn
from rowmill.connectors.sql.incremental.cursor import Cursor, Held, optional_value
from rowmill.connectors.sql.incremental.lag import as_time
from rowmill.connectors.sql.key_values import Value, spelt, value_of
from rowmill.connectors.sql.reader import OpenTransaction
from rowmill.model.message import Public
from rowmill.model.protocols import Context

MAX_HELD_ROWS = 1_000_000
"""The most rows that open transactions add to those that the next run reads again."""


class Horizon(Struct, frozen=True):
    """The newest value, and the transactions that were open when it was seen and still were later."""

    newest: Value | None
    transactions: Sequence[OpenTransaction] = ()

    @property
    def blockers(self) -> list[str]:
        """The transactions whose rows may have any lower value.

        A time is no earlier than its transaction's start. Any other value is drawn by a write.
        """
        if self.newest is None:
            return []
        if as_time(self.newest):
            return [each.id for each in self.transactions if each.age is None]
        return [each.id for each in self.transactions if each.is_writing]

    def settled(
        self, column: CursorColumn, lag: str, old: Cursor | None, context: Context
    ) -> tuple[Value | None, Held | None]:
        """Return the value up to which no more rows are expected, and a higher one that has to wait."""
        wanted = column.before_lag(self.newest, lag)
        if self.newest is None or wanted is None or not self.transactions:
            return wanted, None
        oldest = max(each.age or 0 for each in self.transactions)
        safe, held = column.before_lag(self.newest, lag, oldest), None
        if self.blockers:
            safe, held = None, Held(spelt(self.newest), self.blockers)
            if old and old.held and any(each.id in old.held.transactions for each in self.transactions):
                held = old.held
            elif old and old.held:
                safe = column.before_lag(value_of(old.held.value), lag)
        if old and column.is_lower(safe, optional_value(old.after)):
            safe = optional_value(old.after)
        if not column.is_lower(safe, wanted):
            return wanted, None
        if (limit := column.highest_in(column.between(safe, wanted), MAX_HELD_ROWS)) is not None:
            topic = "has a transaction open for so long that, without lag=, its rows may be missed"
            context.warn(Public(topic), [column.source])
            return limit, held
        return safe, held
