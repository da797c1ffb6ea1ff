"""Fits the keys of messages to a table's columns, so that no one message can end a followed run.

The run would meet that message again each time that it was restarted.
"""

from collections.abc import Collection, Iterable, Sequence

import polars as pl

from rowmill.connectors import drift
from rowmill.connectors.sql.connection import Lacking
from rowmill.connectors.sql.target import Target
from rowmill.model.names import folded
from rowmill.model.reject import Fault

Columns = dict[str, pl.Series]


def creatable(target: Target, fields: Sequence[str], lacking: Lacking) -> list[str]:
    """Return the columns of a new table: the fields of the messages whose keys can all be columns."""
    chosen: dict[str, str] = {}
    shapes = list(dict.fromkeys(lacking))
    # Fields that only later batches have come last, as one more message.
    unseen = frozenset(fields).intersection(*shapes)
    for lacked in [*shapes, frozenset(fields) - unseen]:
        names = [name for name in fields if name not in lacked]
        own = {target.column_identity(name): name for name in names}
        fits = len(own) == len(names) and len(chosen.keys() | own.keys()) <= target.max_columns
        if fits and all(map(target.allows_name, names)):
            chosen = own | chosen
    kept = set(chosen.values())
    return [name for name in fields if name in kept]


def screened(
    given: Columns, lacking: Lacking, columns: Collection[str]
) -> tuple[Columns, Lacking, dict[int, Fault]]:
    """Return the records with one field for each column that they fill, what they now lack, and their faults.

    `lacking` has an item for each record.
    """
    spellings = _spellings(given, columns)
    shapes = set(lacking)
    fault_of = {lacked: _fault(given, lacked, spellings) for lacked in shapes}
    now_lacked = {
        lacked: frozenset(names[0] for names in spellings.values() if lacked.issuperset(names))
        for lacked in shapes
    }
    merged = {names[0]: drift.merged([given[name] for name in names]) for names in spellings.values()}
    faults = {index: fault for index, lacked in enumerate(lacking) if (fault := fault_of[lacked])}
    return merged, [now_lacked[lacked] for lacked in lacking], faults


def _spellings(fields: Iterable[str], columns: Collection[str]) -> dict[str, list[str]]:
    """Return, for each column, the fields that name it."""
    by_fold = {folded(name): name for name in reversed(list(columns))}
    spellings: dict[str, list[str]] = {}
    for name in fields:
        if column := name if name in columns else by_fold.get(folded(name)):
            spellings.setdefault(column, []).append(name)
    return spellings


def _fault(fields: Iterable[str], lacked: frozenset[str], spellings: dict[str, list[str]]) -> Fault | None:
    present = [name for name in fields if name not in lacked]
    if not present:
        return Fault("has no fields")
    known = {name for names in spellings.values() for name in names}
    if unknown := [name for name in present if name not in known]:
        return Fault("has a field that is no column of the table", detail=ascii(unknown[:10])[1:-1][:1000])
    for column, names in spellings.items():
        if len(twice := [name for name in names if name not in lacked]) > 1:
            return Fault("has two fields for one column", column, " and ".join(twice[:2]))
    return None
