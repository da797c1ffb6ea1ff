"""What an uploaded list of contacts must be like. The client and the server hold it to the same rules."""

import heapq
from collections.abc import Iterable, Sequence

import polars as pl
from msgspec import structs

from rowmill.engine.watcher import Watcher
from rowmill.matching.headings import KINDS
from rowmill.matching.mapping import NAME_PARTS, recognised
from rowmill.matching.options import Logic
from rowmill.matching.texts import texts_of
from rowmill.model import frames
from rowmill.model.batch import Batch
from rowmill.model.errors import RowmillError
from rowmill.model.message import Public
from rowmill.model.names import match_names
from rowmill.model.protocols import Step
from rowmill.model.protocols.step import KEEPS_STATE
from rowmill.model.reject import Fault, Reject
from rowmill.model.values import quoted
from rowmill.steps.key_index import KeyIndex

MAX_ROWS = 10_000_000
SHOWN = 20

_USUAL = {
    "OPPORTUNISTIC": ("first_name", "last_name"),
    "EMAIL": ("email", "email_1"),
    "ADDRESS": ("street_address_1",),
}
_ATTRIBUTES = set(KINDS) - {*NAME_PARTS, "other", "ignore"}


class UnusableList(RowmillError):
    """Its header lacks what the match logic needs."""


class ContactRules(Step):
    """Rejects a row that repeats an id or lacks a value which `match_logic` needs; changes none.

    Without a match logic, only the rules that all of them share apply.
    """

    label = "contact rules"

    def __init__(self, match_logic: Logic | None) -> None:
        self._logic = match_logic
        self.spec = structs.replace(KEEPS_STATE, small_batches=True, expected_names=header_names(match_logic))

    def prepare(self) -> None:
        self._ids = KeyIndex(encrypted=False)
        self._rows = 0
        self._names: dict[str, None] = {}

    def process(self, batch: Batch) -> Batch:
        self._rows += batch.read - batch.dropped
        if self._rows > MAX_ROWS:
            raise RowmillError(Public(f"a list has at most {MAX_ROWS:,} rows: split this one"))
        cells = cells_of(batch)
        self._names |= dict.fromkeys(cells)
        faults = missing_values(batch, cells, self._logic) if self._logic else {}
        if name := match_names(["id"], cells).get("id"):
            faults |= _repeated_ids(self._ids, cells[name], list(map(batch.origin.line, batch.rows)))
        batch.reject(faults)
        return batch

    def require_columns(self) -> None:
        """After the run, as JSON has no header: any record may bring a key."""
        if not self._names:
            raise UnusableList("the file is empty: it has no contacts")
        if self._logic:
            _sufficient(list(self._names), self._logic)


def _repeated_ids(seen: KeyIndex, cells: pl.Series, lines: list[int]) -> dict[int, Fault]:
    """Add the new ids to `seen`, and return the others' faults by index. An empty id repeats nothing."""
    ids = frames.as_text(cells).set(_is_empty(cells), None)
    given = pl.DataFrame({"key": ids, "line": pl.Series(lines, dtype=pl.Int64)})
    is_new = ids.is_first_distinct() & ids.is_not_null()
    is_new = is_new.scatter(seen.find(ids)["index"], False)
    seen.add(given.filter(is_new))
    repeats = (~is_new & ids.is_not_null()).arg_true()
    if not len(repeats):
        return {}
    firsts = seen.find(ids.gather(repeats)).sort("index").select("index", "key", "line")
    return {
        repeats[at]: Fault("not unique", "id", f"{quoted(key)} is also at line {line}")
        for at, key, line in firsts.iter_rows()
    }


def cells_of(batch: Batch) -> dict[str, pl.Series]:
    """By column."""
    return texts_of(batch.frame)


def header_names(logic: Logic | None) -> Sequence[str]:
    """Those by which a reader knows the header."""
    return ("email",) if logic == "EMAIL" else _USUAL[logic or "OPPORTUNISTIC"]


def missing_values(batch: Batch, cells: dict[str, pl.Series], logic: Logic) -> dict[int, Fault]:
    """By index, the rows that fill none of the sets of columns that would do."""
    if not (cells or len(batch)):
        return {}
    try:
        first, *others = _sufficient(list(cells), logic)
    except UnusableList:
        if batch.columns is not None:
            raise
        # Without a header, a key that these records lack is only an empty cell.
        empty = pl.Series(dtype=pl.String).clear(len(batch))
        cells = cells | {name: empty for name in (*_USUAL[logic], "city") if not match_names([name], cells)}
        first, *others = _sufficient(list(cells), logic)
    faults: dict[int, Fault] = {}
    for name in reversed(first):
        faults |= dict.fromkeys(_is_empty(cells[name]).arg_true(), Fault("is required but empty", name))
    for names in others if faults else ():
        lacking = set().union(*(_is_empty(cells[name]).arg_true() for name in names))
        faults = {index: fault for index, fault in faults.items() if index in lacking}
    return faults


def _sufficient(names: list[str], logic: Logic) -> list[list[str]]:
    """The API's own names are required where the list has them; of other spellings, any will do."""
    columns, usual = recognised(names, {}), list(match_names(_USUAL[logic], names).values())
    if logic == "EMAIL":
        found, wanted = [[name] for name in usual[:1] or columns.of("email")], "an email column"
    elif logic == "ADDRESS":
        streets = [parts.get("street") or parts.get("address") for parts, _ in columns.addresses()]
        found, wanted = [[name] for name in usual or streets if name], "a street_address_1 column"
    else:
        people, ends = columns.names(), ("first_name", "last_name")
        found = [[parts[end] for end in ends] for parts in people if parts.keys() >= set(ends)]
        found += [[parts["full_name"]] for parts in people if "full_name" in parts]
        wanted = "first_name and last_name columns, or a full name"
        if found and not columns.of(*_ATTRIBUTES):
            found, wanted = [], "a column besides id and the names, such as email, phone, city or company"
    if not found:
        header = ", ".join(map(quoted, names[:SHOWN])) + ", ..." * (len(names) > SHOWN)
        raise UnusableList(f"{logic} matching needs {wanted}. The header has {header}")
    return found


def _is_empty(cells: pl.Series) -> pl.Series:
    return (frames.as_text(cells).str.strip_chars() == "").fill_null(True)


class Faults(Watcher):
    """Watches a run, and words its rejects as one message.

    Give the pipeline `max_rejects="100%"`, or a list without one good row fails it before that.
    """

    def __init__(self) -> None:
        self._first: list[tuple[int, Fault]] = []
        self._count = 0

    def rejected(self, rejects: list[Reject]) -> None:
        self.add((reject.line, reject.fault) for reject in rejects)

    def add(self, faults: Iterable[tuple[int, Fault]]) -> None:
        """Each with its line."""
        faults = list(faults)
        self._count += len(faults)
        self._first = heapq.nsmallest(SHOWN, self._first + faults, key=lambda pair: pair[0])

    def message(self) -> str | None:
        """The count, then a line for each of the first faults. None if there were none."""
        if not self._count:
            return None
        lines = [f"{self._count:,} {'row has a fault' if self._count == 1 else 'rows have faults'}:"]
        lines += [f"line {line}: {fault}" for line, fault in self._first]
        if more := self._count - len(self._first):
            lines.append(f"and {more:,} more")
        return "\n".join(lines)
