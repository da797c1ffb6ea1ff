"""Reads a table in pages of its key, so that a resumed run can carry on after the last whole page."""

from collections.abc import Iterator, Sequence

from msgspec import Struct, structs

from rowmill.connectors.sql.key_values import Spelt, all_of, beyond, sorted_values, spelt, up_to, value_of
from rowmill.connectors.sql.reader import Reader, Relation, Select
from rowmill.connectors.sql.table_splits import TableSplit, table_splits
from rowmill.model.protocols import Context

MIN_PAGE_ROWS = 50_000
MAX_SHARE_REPEATED = 1 / 8
"""Pages grow to this share of the rows so far, since each may cost a scan where there is no index."""


class PageEnd(Struct, frozen=True):
    """The position after a page, as a checkpoint keeps it."""

    key: list[Spelt]
    next_line: int
    start: str = ""
    """In an incremental run, a digest of the cursor that it began from."""


def paged_splits(
    reader: Reader, select: Select, context: Context, last: PageEnd, page_rows: int | None
) -> Iterator[TableSplit]:
    """Yield the rows after `last`, in the order of `select`. The last split of a page has a `PageEnd`."""
    columns = list(map(reader.quote, select.order_by))
    after, line = list(map(value_of, last.key)), last.next_line
    while True:
        rest = all_of(select.where, beyond(columns, after))
        size = page_rows or max(MIN_PAGE_ROWS, int(line * MAX_SHARE_REPEATED))
        ends = sorted_values(reader, select.relation, columns, rest, offset=size - 1)
        after = ends[0] if ends else []
        page = structs.replace(select, where=all_of(rest, up_to(columns, after)))
        splits = table_splits(reader, page, context, first_line=line)
        split = next(splits)
        for following in splits:
            yield split
            split = following
        if not after:
            yield split
            return
        line = split.first_line + len(split.rows or ())
        yield structs.replace(split, position=PageEnd(list(map(spelt, after)), line, last.start))


def why_not_by_key(reader: Reader, relation: Relation) -> str | None:
    """Return why a relation's rows cannot be told apart by its primary key, if they cannot."""
    if not relation.key:
        return "has no primary key"
    nullable = [each.name for each in relation.columns if each.name in relation.key and not each.required]
    return "has a null in its primary key, and so nothing" if _has_null(reader, relation, nullable) else None


def _has_null(reader: Reader, relation: Relation, names: Sequence[str]) -> bool:
    columns = map(reader.quote, names)
    return any(sorted_values(reader, relation, [column], [f"{column} IS NULL"]) for column in columns)
