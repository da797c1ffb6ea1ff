"""Types for the text of CSV files and workbooks, on its way to an output that has types.

A column's type is known only when its last cell has been seen, so the batches wait in a temporary file.
A column that was cast while it was looked at waits as values. Its text waits apart, and is read again only
if a later cell changes the type.
"""

from collections.abc import Iterator, Sequence

import polars as pl
from msgspec import Struct, structs

from rowmill.engine.nested_detection import NestedGuess
from rowmill.model import frames
from rowmill.model.batch import Batch
from rowmill.model.columns import Column
from rowmill.model.message import Public
from rowmill.model.names import folded, match_names
from rowmill.model.protocols import Context, SinkSpec
from rowmill.model.reject import Fault
from rowmill.model.schema import Field
from rowmill.model.values import quoted
from rowmill.schema.casts import Cells, cast
from rowmill.schema.infer import Reading, TableGuess, is_local
from rowmill.support.spool import new_spool

MAX_NAMES_SHOWN = 12
MIN_EVIDENCE = 2
"""How many cells must show a local spelling for an existing column to be read by it.

A single one may be mistyped.
"""
_PLAIN_DIGITS = r"^\s*-?[1-9][0-9.,]*\s*$|^\s*-?0[.,][0-9]+\s*$"
_POINT_IN_DOUBT = "could be read in two ways: set decimalChar or groupChar in a schema"


class _Held(Struct):
    """Where the parts of a batch are in the spool."""

    batch: int
    raw_texts: int
    cast_as: dict[str, tuple[Field, int]]
    """For each column that waits as values, the field that has read it, and where its text is."""


class TypeDetection:
    """Holds the batches for one sink, and then gives them again with their text columns cast.

    A table that exists casts text itself. Batches are held for it only if their numbers or dates may be
    written in a local way, such as 05.01.2026, which that cell alone does not settle.
    """

    def __init__(self, sink: SinkSpec, context: Context, text_columns: Sequence[str] = ()) -> None:
        """`text_columns` are those in which earlier inputs with types, such as JSON, have had strings."""
        self._text_columns = {*text_columns, *(sink.text_columns or ())}
        self._sink, self._warn, self._add_finding = sink, context.warn, context.add_finding
        self._spool = new_spool(encrypted=context.redacts)
        self._held: list[_Held] = []
        self._guess = TableGuess(unwanted=("array", "object"))  # only a schema can say that text is JSON
        self._numbers = TableGuess()
        """Sees only the numbers that go to columns which exist, since any other cell there is a reject."""
        self._is_idle = self._is_local = False
        self._sink_reads_text = sink.casts and sink.text_columns is None
        self._known = None if sink.known_columns is None else set(map(folded, sink.known_columns))
        self._not_text: set[str] = set()
        """The columns in which users' Python has put something else."""
        self._nested = NestedGuess()
        # A folder or a table that exists does not read the spellings of a later load's nested text.
        is_new_output = not sink.casts and sink.text_columns is None
        self._types_leaves = is_new_output and sink.nested == "native" and not context.nested_as_json

    @property
    def is_holding(self) -> bool:
        return bool(self._held)

    def hold(self, batch: Batch) -> bool:
        """Look at every cell of the batch's text columns, and return whether the batch is held."""
        if self._is_idle:
            return False
        if not batch.origin.layout.is_untyped:
            self._text_columns |= {
                name for name, each in batch.fields().items() if each.values.dtype == pl.String
            }
        columns = self._columns(batch)
        self._types_leaves &= batch.origin.layout.needs_widening and not batch.schema
        if self._types_leaves:
            self._nested.see_forms(columns, batch.typed_fields)
        cells = {name: Cells(each.values) for name, each in columns.items() if each.values.dtype == pl.String}
        readings = self._guess.see(cells, batch.origin.layout)
        if batch.origin.layout.separator == ";":
            existing = {
                name: cells[name].texts
                for name in match_names(list(self._sink.typed_columns), cells).values()
            }
            numbers = {
                name: Cells(texts.filter(texts.str.contains(_PLAIN_DIGITS)))
                for name, texts in existing.items()
            }
            self._numbers.see(numbers, batch.origin.layout)
        others = [name for name, each in columns.items() if each.values.dtype not in (pl.String, pl.Null)]
        self._not_text.update(self._guess.names_of(others).values())
        if self._sink_reads_text and not self._held:
            stored = {name: each for name, each in cells.items() if not self._is_new(name)}
            self._is_local = self._shows_local_spelling(stored)
            if not (self._is_local or self._numbers.with_doubtful_points() or self._known is not None):
                self._is_idle = bool(len(batch))
                return False
        self._held.append(self._store(batch.part(), cells, {} if self._sink_reads_text else readings))
        return True

    def _store(self, batch: Batch, cells: dict[str, Cells], readings: dict[str, Reading]) -> _Held:
        raw_texts = self._spool.put(batch.origin.texts)
        batch.origin = structs.replace(batch.origin, texts=())
        if not batch.is_frame:
            return _Held(self._spool.put(batch), raw_texts, {})
        cast_as = {name: (field, self._spool.put(cells[name].texts)) for name, (field, _) in readings.items()}
        _replace_columns(batch, {name: values for name, (_, values) in readings.items()})
        size = sum(map(frames.size_of, batch.frame))
        return _Held(self._spool.keep(batch, size), raw_texts, cast_as)

    def release(self) -> Iterator[Batch]:
        """Yield the same batches, with their types. An empty cell is null in every type."""
        if not self._held:
            return
        leaves = self._leaf_fields()
        fields = self._fields([field for each in leaves.values() for field in each])
        leaves = {name: each for name, each in leaves.items() if any(leaf.type != "string" for leaf in each)}
        in_doubt = set(self._guess.names_of(self._numbers.with_doubtful_points()).values())
        for held in self._held:
            batch: Batch = self._spool.get(held.batch).part()
            batch.origin = structs.replace(batch.origin, texts=self._spool.get(held.raw_texts))
            columns, typed, faults = self._columns(batch), {}, dict[int, Fault]()
            for spelling, name in self._guess.names_of(columns).items():
                if spelling in held.cast_as:
                    field, offset = held.cast_as[spelling]
                    if field == fields.get(name) and name not in in_doubt:
                        typed[spelling] = columns[spelling]
                        continue
                    columns[spelling] = Column(self._spool.get(offset))
                    if name not in fields:
                        _replace_columns(batch, {spelling: columns[spelling].values})
                if spelling in leaves:
                    # A field that some records lack would be set through dicts, which lose nested types.
                    whole = columns[spelling].spread(len(batch))
                    typed[spelling] = self._nested.typed(spelling, whole, leaves[spelling])
                elif name in fields or name in in_doubt:
                    texts, indexes = columns[spelling].values.cast(pl.String), columns[spelling].indexes
                    values, own = cast(fields.get(name, Field(name, "string")), Cells(texts))
                    if name in in_doubt:
                        own = _doubtful_points(spelling, texts)
                    typed[spelling] = Column(values, indexes)
                    faults |= {indexes[at] if indexes else at: fault for at, fault in own.items()}
            if typed:
                batch.put(typed, exact=True)
            batch.reject(faults)
            yield batch

    def close(self) -> None:
        self._spool.close()

    def _shows_local_spelling(self, cells: dict[str, Cells]) -> bool:
        """Whether some column needs a local spelling, which enough cells have when each is read alone."""
        spellings = {name: spelling for spelling, name in self._guess.names_of(cells).items()}
        for field in filter(is_local, self._guess.fields()):
            if field.name in spellings:
                alone, _ = cast(Field(field.name, field.type), cells[spellings[field.name]])
                if alone.count() >= MIN_EVIDENCE:
                    return True
        return False

    def _columns(self, batch: Batch) -> dict[str, Column]:
        """Return the columns that hold the input's text. One whose type a step has chosen is left alone."""
        if not batch.origin.layout.is_untyped:
            return {}
        columns = {name: each for name, each in batch.fields().items() if name not in batch.typed_fields}
        if self._sink_reads_text:
            typed = set(match_names(list(self._sink.typed_columns), columns).values())
            return {name: each for name, each in columns.items() if name in typed or self._is_new(name)}
        return columns

    def _is_new(self, name: str) -> bool:
        """Whether the sink has columns, and adds one for this field."""
        return self._known is not None and folded(name) not in self._known

    def _leaf_fields(self) -> dict[str, list[Field]]:
        """Look at the text inside XML's nested fields, whose forms are known only now."""
        if not (self._types_leaves and self._nested.settle_forms(self._text_columns)):
            return {}
        for held in self._held:
            texts = {name: Column(self._spool.get(offset)) for name, (_, offset) in held.cast_as.items()}
            self._nested.see_leaves(self._spool.get(held.batch).part().fields() | texts)
        return self._nested.fields(_unless_it_changes_values)

    def _fields(self, leaves: list[Field]) -> dict[str, Field]:
        """Return the field that each column is read as. The summary names those, and the `leaves`."""
        guessed = [field for field in self._guess.fields() if field.name not in self._not_text]
        existing: list[Field] = []
        if self._sink_reads_text:
            local = filter(is_local, guessed if self._is_local else ())
            existing = [field for field in local if not (field.missing_values or self._is_new(field.name))]
            guessed = [field for field in guessed if self._is_new(field.name)]
        names = [field.name for field in guessed]
        texts = set(match_names(sorted(self._text_columns), names).values())
        fields = [
            Field(field.name, "string") if field.name in texts else _unless_it_changes_values(field)
            for field in guessed
        ]
        if not self._sink.exact_decimals:
            fields = [structs.replace(field, scale=None) for field in fields]
        if not self._sink.casts:
            self._summarise([*fields, *leaves])
        return {field.name: field for field in (*existing, *fields)}

    def _summarise(self, fields: list[Field]) -> None:
        by_type: dict[str, list[str]] = {}
        for field in fields:
            if field.description:
                self._warn(Public(field.description[0].lower() + field.description[1:]), [field.name])
            elif field.type != "string":
                by_type.setdefault("decimal" if field.scale else field.type, []).append(field.name)
        if by_type:
            groups = [f"{kind} ({_listed(names)})" for kind, names in by_type.items()]
            self._add_finding(Public(f"detected types: {'; '.join(groups)}"))


def _replace_columns(batch: Batch, columns: dict[str, pl.Series]) -> None:
    """Change columns of a frame without marking their types as chosen, as `Batch.put` would."""
    batch.replace(frames.frame_of(frames.columns_of(batch.frame) | columns))


def _unless_it_changes_values(field: Field) -> Field:
    """Return a guessed field, or a text field if the guess would change values.

    A schema may say that a word means null. Unasked, that would be a change.
    """
    text = Field(field.name, "string")
    if field.type == "string":
        return structs.replace(text, description=field.description)
    if field.missing_values:
        why = f"some cells are {' or '.join(field.missing_values)}: missingValues in a schema makes them null"
        return structs.replace(text, description=f"Kept as text, because {why}")
    return field


def _doubtful_points(name: str, texts: pl.Series) -> dict[int, Fault]:
    """Return a fault for each cell with a point, which a column of numbers would take for a decimal mark."""
    found = texts.str.contains(".", literal=True).arg_true()
    return {index: Fault(_POINT_IN_DOUBT, name, quoted(texts[index])) for index in found}


def _listed(names: list[str]) -> str:
    more = len(names) - MAX_NAMES_SHOWN
    return ", ".join(names[:MAX_NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")
