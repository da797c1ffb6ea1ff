"""Records without a schema, on their way to a table.

Their columns and types are known only when the last has been seen. Until then they wait in a temporary
file, so that a late key is never dropped and no value is forced into its neighbours' type.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import polars as pl
from msgspec import Struct, field, structs

from rowmill.engine.nested_cells import table_type
from rowmill.model import datatypes as dt
from rowmill.model import frames, json_columns, nested, spelling, widening
from rowmill.model.batch import Batch
from rowmill.model.columns import Column
from rowmill.model.conversion import convert
from rowmill.model.errors import RowmillError
from rowmill.model.far_years import has_far_years
from rowmill.model.message import Public
from rowmill.model.names import match_names
from rowmill.model.polars_types import to_polars
from rowmill.model.protocols import Context, Sink
from rowmill.model.reject import Fault
from rowmill.model.schema import Field, Schema, type_of_field
from rowmill.support.spool import new_spool
from rowmill.support.threads import map_ahead

MAX_CELLS = 8_000_000
"""A batch whose records have many different keys is released in pieces of at most this many cells."""
MAX_TYPED_CELLS = 2_000_000
"""The limit where an empty cell takes more memory: in a typed column, or with a mark that it was lacking."""
CONVERTING_THREADS = 2
"""These convert the next batches, if several fit in those limits."""
_BYTES_AN_OBJECT = 64


class _Seen(Struct):
    """What the batches so far have held in one column."""

    dtypes: set[pl.DataType] = set()
    type: dt.DataType = field(default_factory=dt.Null)
    """The type of the values whose type was found as they were read."""
    has_unexamined: bool = False

    @property
    def settled(self) -> pl.DataType | None:
        """The type in which every batch holds the column, if there is one."""
        dtypes = self.dtypes - {pl.Null()}
        if dtypes == {frames.NAIVE, frames.MOMENT}:  # a sink looks at each time's zone
            return frames.MOMENT
        return dtypes.pop() if len(dtypes) == 1 and frames.JSON not in dtypes else None


class _Target(Struct):
    """A column of the table."""

    dtype: pl.DataType
    convert: Callable[[Column], pl.Series]
    width: int = 1
    """How many leaves its type has."""


class TwoPass:
    """Holds the batches for one sink, and then gives them again as frames with the same columns."""

    def __init__(self, sink: Sink[Any], context: Context) -> None:
        self._sink = sink
        self._context = context
        self._spool = new_spool(encrypted=context.redacts)
        self._held: list[int] = []
        self._longest = 0
        """The most records that a batch has had."""
        self._seen: dict[str, _Seen] = {}
        self._declared: dict[str, pl.DataType] = {}
        """The types of the columns that come unchanged from a database."""
        self._schema: Schema | None = None
        self._from_json = self._spells_nan = False
        self._needs_widening = True
        """Every batch so far has been of XML."""
        self._json_typed = sink.spec.json_typed

    def hold(self, batch: Batch) -> None:
        """Keep a batch and note its columns, in the first pass.

        Records that no table can hold are rejected.
        """
        self._schema = batch.schema or self._schema
        has_unions = batch.origin.layout.is_json or batch.origin.layout.format in ("arrow", "avro")
        self._from_json |= has_unions
        if not batch.origin.layout.is_json:  # a cell's text is the JSON itself
            self._json_typed = ()
        self._spells_nan = batch.spells_nan
        self._needs_widening &= batch.origin.layout.needs_widening
        if self._context.follow and batch.columns is None:
            self._reject_past_limit(batch)
        check_width(len(batch.names()), self._context.max_columns)
        natives, batch.natives = batch.natives, {}  # only the sink's encoder may reject unheld values
        fields = batch.fields()
        names = self._align(batch, list(fields))
        columns = {names[key]: self._see(names[key], column) for key, column in fields.items()}
        waiting, self._longest = batch.part(), max(self._longest, len(batch))
        waiting.replace(pl.DataFrame())
        waiting.lacked = {names[key]: mask for key, mask in batch.lacked.items() if key in names}
        waiting.natives = {names[key]: each for key, each in natives.items() if key in names}
        may_refuse = natives or not self._seen or any(map(_may_be_refused, columns.values()))
        for name in waiting.natives:
            self._declared.setdefault(name, columns[name].values.dtype)
        if may_refuse or self._sink.spec.refuses or self._context.acks_as_it_goes:
            self._held.append(self._spool.put((waiting, columns)))
        else:
            waiting.origin = structs.replace(batch.origin, texts=())
            size = sum(map(_size_of, columns.values())) + _BYTES_AN_OBJECT * len(batch.origin.lines or ())
            self._held.append(self._spool.keep((waiting, columns), size))

    def release(self) -> Iterator[Batch]:
        """Yield the same batches again, in the second pass, as frames that all have the same columns."""
        if not self._seen and self._schema:  # a step's dicts, of which there were none
            self._seen = {name: _Seen() for name in self._schema.names}
        self._examine([name for name, seen in self._seen.items() if seen.has_unexamined and not seen.settled])
        if self._needs_widening:
            self._widen()
        targets = {name: self._target(name, seen) for name, seen in self._seen.items()}
        parts = self._parts(targets)
        cells = self._longest * sum(target.width for target in targets.values())
        if len(self._held) > 1 and cells <= MAX_TYPED_CELLS // 2:
            yield from map_ahead(lambda part: self._as_table(*part, targets), parts, CONVERTING_THREADS)
        else:
            yield from (self._as_table(*part, targets) for part in parts)

    def _parts(self, targets: dict[str, _Target]) -> Iterator[tuple[Batch, dict[str, Column]]]:
        max_cells = MAX_TYPED_CELLS if self._sink.spec.refuses or self._sink.spec.typed else MAX_CELLS
        for offset in self._held:
            batch, columns = self._spool.get(offset)
            cells = _new_cells(columns, targets, len(batch))
            size = max(max_cells // cells, 1) if cells else len(batch)
            if len(batch) <= size:
                yield batch.part(), columns
                continue
            for start in range(0, len(batch), size):
                some = {name: _between(column, start, start + size) for name, column in columns.items()}
                yield batch.part(slice(start, start + size)), some

    @property
    def text_columns(self) -> list[str]:
        """The columns that have had only strings so far."""
        return [name for name, seen in self._seen.items() if seen.settled == pl.String]

    def close(self) -> None:
        self._spool.close()

    def _reject_past_limit(self, batch: Batch) -> None:
        """Reject the records that would pass `--max-columns`, instead of failing.

        A followed queue would give a failed run the same records after each restart.
        """
        limit, names, faults = self._context.max_columns, set(self._seen), {}
        for index, record in enumerate(batch.dicts()):
            if len(names) + len(new := record.keys() - names) > limit:
                faults[index] = Fault(f"would give the table more than the {limit:,} fields of --max-columns")
            else:
                names |= new
        batch.reject(faults)

    def _align(self, batch: Batch, present: list[str]) -> dict[str, str]:
        """Return each field's column. Two files' headers may differ in case; JSON keys may not."""
        found = match_names(list(self._seen), present) if batch.columns else {}
        known = {spelling: name for name, spelling in found.items()}
        names = {key: known.get(key, key) for key in present}
        self._seen |= {name: _Seen() for name in names.values() if name not in self._seen}
        check_width(len(self._seen), self._context.max_columns)
        return names

    def _see(self, name: str, column: Column) -> Column:
        seen = self._seen[name]
        if column.values.dtype == frames.JSON and column.type is None:
            typed, _ = json_columns.column_of(frames.comparable(column.values))
            column = structs.replace(typed, indexes=column.indexes)
        seen.dtypes.add(column.values.dtype)
        seen.type = dt.unify(seen.type, column.type or dt.Null())
        seen.has_unexamined |= column.type is None
        return column

    def _examine(self, names: list[str]) -> None:
        """Look at the values of typed columns, which is needed only if batches differ in their types."""
        for offset in self._held if names else ():
            _, columns = self._spool.get(offset)
            for name in columns.keys() & names:
                self._seen[name].type = dt.unify(self._seen[name].type, columns[name].data_type())

    def _widen(self) -> None:
        """Give each column of mixed types the fullest form that any value has, and find its type again."""
        is_mixed = {
            name: any(isinstance(leaf, dt.Json) for leaf in dt.leaves(seen.type))
            for name, seen in self._seen.items()
        }
        forms: dict[str, widening.Form] = {name: dt.Null() for name in self._seen if is_mixed[name]}
        for offset in self._held if forms else ():
            _, columns = self._spool.get(offset)
            for name in columns.keys() & forms:
                forms[name] = widening.wider(forms[name], widening.form_in(columns[name]))
        self._seen |= {name: _Seen() for name in forms}
        for number, offset in enumerate(self._held if forms else ()):
            batch, columns = self._spool.get(offset)
            for name in columns.keys() & forms:
                columns[name] = self._see(name, widening.widened(columns[name], forms[name]))
            self._held[number] = self._spool.put((batch, columns))
        self._examine([name for name in forms if self._seen[name].has_unexamined])

    def _target(self, name: str, seen: _Seen) -> _Target:
        if seen.dtypes == {self._declared.get(name)}:
            return _Target(self._declared[name], lambda column: column.values)
        if seen.settled == pl.String and match_names([name], self._json_typed):
            return _Target(pl.String(), lambda column: _strings_as_json(column.values.cast(pl.String)))
        if dtype := seen.settled:
            return _Target(dtype, lambda column: column.values)
        kind, declared = seen.type, self._schema.field(name) if self._schema else None
        if kind == dt.Null():
            kind = type_of_field(declared) if declared else dt.String()
        elif dt.is_nested(kind):
            kind = self._nested_type(name, kind, declared)
        elif kind == dt.Json("mixed") and match_names([name], self._json_typed):
            return _Target(frames.JSON, lambda column: frames.to_json(column.values))
        elif isinstance(kind, dt.Json) or (dt.is_number(kind) and not self._sink.spec.typed):
            return self._text_target(name, kind)
        return _Target(to_polars(kind), partial(convert, target=kind), len(dt.leaves(kind)) or 1)

    def _nested_type(self, name: str, kind: dt.DataType, declared: Field | None) -> dt.DataType:
        """Return a nested column's type. One whose schema names no children is JSON, as it is in one pass."""
        spec = self._sink.spec
        is_json = declared is not None and type_of_field(declared) == dt.Json()
        if is_json or self._context.nested_as_json or name in spec.json_columns:
            return dt.Json()
        kind = table_type(kind, spec)
        if not {dt.Json("mixed"), dt.Json("numbers")}.isdisjoint(dt.leaves(kind)):
            self._context.warn(Public("has parts of mixed types, which are JSON text"), [name])
        return kind

    def _text_target(self, name: str, kind: dt.DataType) -> _Target:
        """Return a text column, in which each value keeps its digits.

        In JSON text, 1 and "1" stay distinct.
        """
        spec = self._sink.spec
        is_new = not spec.casts or (
            spec.known_columns is not None and not match_names([name], spec.known_columns)
        )
        is_json = self._from_json and is_new and kind == dt.Json("mixed")
        if kind == dt.Json("numbers") and self._sink.spec.typed:
            self._context.warn(Public("has numbers that no one type holds exactly, so it is text"), [name])
        elif kind == dt.Json("mixed") and (self._from_json or spec.typed) and is_new:
            self._context.warn(
                Public(f"has mixed types, so it is {'JSON text' if is_json else 'text'}"), [name]
            )
        if is_json:
            return _Target(pl.String(), lambda column: frames.comparable(frames.to_json(column.values)))
        as_text = spelling.as_text if self._spells_nan else frames.as_text
        return _Target(pl.String(), lambda column: as_text(column.values))

    def _as_table(self, batch: Batch, columns: dict[str, Column], targets: dict[str, _Target]) -> Batch:
        size, table, lacked = len(batch), {}, {}
        nulls = {
            dtype: pl.Series(dtype=dtype).clear(size) for dtype in {each.dtype for each in targets.values()}
        }
        everywhere = pl.repeat(True, size, eager=True)
        for name, target in targets.items():
            column = columns.get(name)
            if column is None or column.indexes == []:
                table[name], lacked[name] = nulls[target.dtype], everywhere
                continue
            if column.values.dtype == pl.Null:
                table[name] = nulls[target.dtype]
            else:
                table[name] = Column(target.convert(column), column.indexes).spread(size).values
            if (absent := column.absent(size)) is not None:
                lacked[name] = absent
        for name, mask in batch.lacked.items():
            lacked[name] = lacked[name] | mask if name in lacked else mask
        natives = batch.natives
        batch.replace(frames.frame_of(table))
        batch.natives = natives
        batch.lacked, batch.fixed = lacked if self._sink.spec.refuses else {}, True
        return batch


def check_width(width: int, max_columns: int) -> None:
    """Raise if records with `width` different fields are past the limit."""
    if width > max_columns:
        raise RowmillError.public(
            f"the records have more than {max_columns:,} fields, the limit of --max-columns"
        )


def _size_of(column: Column) -> int:
    """Estimate the bytes that a column takes in memory."""
    objects = len(column.mixed or ()) + (len(column.indexes) if isinstance(column.indexes, list) else 0)
    return frames.size_of(column.values) + _BYTES_AN_OBJECT * objects


def _may_be_refused(column: Column) -> bool:
    """Whether any table's encoder may reject a value: NaN in a list, or a time by its zone or year."""
    dtype = column.values.dtype
    is_time = dtype in (frames.NAIVE, frames.MOMENT) or isinstance(column.type, dt.Datetime)
    return is_time or nested.is_container(dtype) or has_far_years(column.values)


def _new_cells(columns: dict[str, Column], targets: dict[str, _Target], size: int) -> int:
    """Estimate how many cells a record of a batch gets in the table. 0 if all are in memory already."""
    cells, is_whole = 0, True
    for name, target in targets.items():
        column, objects = columns.get(name), 1
        is_whole &= column is not None and column.indexes is None and target.width == 1
        has_lists = target.width > 1 and ("List(" in str(target.dtype) or "Map(" in str(target.dtype))
        if has_lists and column is not None and column.values.dtype == frames.JSON:
            # In a list, each object gets a cell for every member.
            braces = frames.comparable(column.values).str.count_matches("{", literal=True)
            objects = max(int(braces.sum()) // max(size, 1), 1)
        cells += target.width * objects
    return 0 if is_whole else cells


def _strings_as_json(strings: pl.Series) -> pl.Series:
    """Quote each string, so that "123" does not become a number. An object or array in one is JSON."""
    holds_json = strings.str.contains(r"^\s*[\[{]").fill_null(True)
    return strings.zip_with(holds_json, frames.comparable(frames.to_json(strings)))


def _between(column: Column, start: int, stop: int) -> Column:
    """Return the part of a column that is of the records from `start` up to `stop`."""
    if column.indexes is None:
        return Column(column.values[start:stop], None, column.type)
    first, last = bisect_left(column.indexes, start), bisect_left(column.indexes, stop)
    indexes = [index - start for index in column.indexes[first:last]]
    return Column(column.values[first:last], indexes, column.type)
