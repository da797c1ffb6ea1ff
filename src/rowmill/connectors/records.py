"""Records that a program already has: an iterable of dicts, or a data frame."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import date, datetime
from itertools import islice
from typing import Any

from rowmill.formats.base import Decoded
from rowmill.model import values
from rowmill.model.batch import Batch, Origin, first_rows
from rowmill.model.errors import RowmillError
from rowmill.model.protocols import Context, Source, Split
from rowmill.model.reject import Fault, Layout

RECORDS_A_BATCH = 5000
_PLAIN_KINDS = {type(None), str, bool, int, float, date, datetime}
_MAPPINGS = (dict, Mapping)  # the test for a dict is the quicker one


class RecordSource(Source):
    """A record's line is its number, from 1. It is read in the calling thread."""

    name = "records"

    def __init__(self, records: Any) -> None:
        self._records = records

    def open(self, context: Context) -> None:
        self._context = context

    def splits(self) -> Iterator[Split]:
        given, library = self._records, type(self._records).__module__.partition(".")[0]
        if library == "pandas":
            if not given.columns.is_unique:
                raise RowmillError("the data frame has two columns of one name: rename one")
            has_row_numbers = not any(given.index.names) and given.index.inferred_type in ("integer", "empty")
            given = given if has_row_numbers else given.reset_index()
            return self._from_dicts(_from_pandas(given), [str(name) for name in given.columns])
        # The result of `read` is Arrow too, but only its dicts come in bounded memory.
        if library == "polars" or (library != "rowmill" and hasattr(given, "__arrow_c_stream__")):
            import polars as pl

            from rowmill.formats.typed_frames import frame_splits

            scan = (given if library == "polars" else pl.DataFrame(given)).lazy()
            is_narrow = len(scan.collect_schema()) <= self._context.max_columns  # two passes refuse others
            return frame_splits(self.name, "jsonl", scan, one_input=self._context.one_input and is_narrow)
        return self._from_dicts(given, None)

    def _from_dicts(self, records: Iterable[Any], columns: list[str] | None) -> Iterator[Split]:
        # Copied as they come, because a generator may change one dict and yield it again.
        rest, line = iter(records), 1
        while some := [
            dict(each) if isinstance(each, _MAPPINGS) else each for each in islice(rest, RECORDS_A_BATCH)
        ]:
            origin = Origin(self.name, Layout("jsonl"), values.lenient_lines(some), len(some), line)
            batch = Batch(origin, first_rows(len(some)), dicts=some)
            batch.columns = columns
            if set(map(type, some)) != {dict}:
                others = ((index, type(each)) for index, each in enumerate(some) if type(each) is not dict)
                batch.reject({index: Fault(f"a {kind.__name__}, not a dict") for index, kind in others})
            line += origin.span
            yield Decoded(batch, line)


def _from_pandas(frame: Any) -> Iterator[values.Record]:
    names = [str(name) for name in frame.columns]
    for start in range(0, len(frame), RECORDS_A_BATCH):
        some = frame.iloc[start : start + RECORDS_A_BATCH]
        rows = zip(*(_pandas_values(column) for _, column in some.items()), strict=True)
        yield from (dict(zip(names, row)) for row in rows)  # noqa: B905  # a keyword slows zip


def _pandas_values(column: Any) -> list[Any]:
    """Return a column as plain values. pandas has several ways to say that one is missing; NaN is one."""
    gaps = column.isna().to_numpy().nonzero()[0].tolist()
    is_datetimes = column.dtype.kind == "M" and hasattr(column.array, "to_pydatetime")
    if is_datetimes and not column.dt.nanosecond.any():
        cells: list[Any] = column.array.to_pydatetime().tolist()
    else:
        cells = column.tolist()
    for index in gaps:
        cells[index] = None
    return cells if set(map(type, cells)) <= _PLAIN_KINDS else list(map(values.plain, cells))
