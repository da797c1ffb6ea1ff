"""Keeps an archive's members that are different tables, such as orders and customers, from being mixed."""

from collections.abc import Iterator

from rowmill.formats.base import Decoded
from rowmill.formats.joinable import Joinable
from rowmill.model.batch import Batch
from rowmill.model.errors import RowmillError
from rowmill.model.message import Public
from rowmill.model.names import folded
from rowmill.model.protocols import Context, Split

SAMPLE_RECORDS = 100
"""How many of a member's first records show its fields, where it has no header."""


class SameTable:
    """Compares the fields of each member with those of the first that has any."""

    def __init__(self, archive: str, context: Context, *, is_chosen: bool) -> None:
        """`is_chosen` says that the user has named the members, and so is only told of a difference."""
        self._archive, self._context, self._is_chosen = archive, context, is_chosen
        self._first, self._fields = "", set[str]()
        self._alike: Joinable | None = None
        """The start of a member that was alike. One that continues it has the same fields."""

    def checked(self, member: str, splits: Iterator[Split | None]) -> Iterator[Split | None]:
        """Yield a member's splits, the first of which may have been decoded to find its fields."""
        if (split := next(filter(None, splits), None)) is None:
            return
        if not (isinstance(split, Joinable) and self._alike and self._alike.is_continued_by(split)):
            batch = split.decode()
            if self._is_alike(member, _fields_of(batch)) and isinstance(split, Joinable):
                self._alike = split
            split = Decoded(batch, split.position, split.continues)
        yield split
        del split
        yield from splits

    def _is_alike(self, member: str, fields: set[str]) -> bool:
        """Whether one table has all the fields of the other, or they share most of their fields."""
        if not self._fields:
            self._first, self._fields = member, fields
        shared, either = fields & self._fields, fields | self._fields
        if shared in (fields, self._fields) or 2 * len(shared) > len(either):
            return True
        if not self._is_chosen:
            raise RowmillError.public(
                f"{self._archive} holds different tables: {self._first} and {member} share {len(shared):,} "
                f"of their {len(either):,} fields. Choose some with a name or glob, as in "
                f"--members '{self._first}', or mix all with --members '**'"
            )
        self._context.warn(
            Public(f"mixed with {self._archive}/{self._first}, which is another table"), [member]
        )
        return False


def _fields_of(batch: Batch) -> set[str]:
    if batch.columns is not None:
        return set(map(folded, batch.columns))
    return {folded(name) for record in batch.part(slice(SAMPLE_RECORDS)).dicts() for name in record}
