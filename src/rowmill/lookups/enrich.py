"""The `enrich` step: joins each record to a row of a lookup, or of a file."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from copy import copy
from typing import Annotated, Any, Literal, Self

import polars as pl
from msgspec import Meta, structs

from rowmill.config.document import Setting
from rowmill.config.options import Options, parse_options
from rowmill.engine.pipeline import Pipeline, run_quietly
from rowmill.lookups.columns import read_column
from rowmill.lookups.index import KeyIndex
from rowmill.lookups.local import snapshot, version_of_lookup
from rowmill.lookups.model import NAME, LoadOptions, Shape, checked_name
from rowmill.lookups.sink import LookupSink
from rowmill.model import frames
from rowmill.model.batch import Batch
from rowmill.model.errors import RowmillError, UsageError, suggestion
from rowmill.model.errors import text_of as error_text
from rowmill.model.lineage import copies_of
from rowmill.model.message import Message, Public
from rowmill.model.names import match_names
from rowmill.model.protocols import Step, StepSpec
from rowmill.model.reject import Fault
from rowmill.model.report import Report
from rowmill.model.values import quoted, text_of
from rowmill.steps.fields import FieldStep
from rowmill.steps.lacking import mark_derived
from rowmill.support.location import absolute


class EnrichOptions(Options, frozen=True):
    on: Annotated[str, Meta(description="The record's field that holds the key.")]
    lookup: Annotated[str | None, Meta(description="A local lookup.")] = None
    file: Annotated[str | None, Meta(description="A file, in place of a lookup.")] = None
    key: Annotated[str | None, Meta(description="The file's key column. Default: as on.")] = None
    types: Annotated[str | list[str] | dict[str, str] | None, Meta(description="Of the file's columns.")] = (
        None
    )
    detect_types: Annotated[bool, Meta(description="Find the types of the file's columns.")] = False
    columns: Annotated[list[str] | None, Meta(description="Default: all but the key.")] = None
    prefix: Annotated[str, Meta(description="Put before each new field's name.")] = ""
    on_miss: Annotated[
        Literal["keep", "reject", "default"] | None,
        Meta(description="Default: keep, or default if one is given."),
    ] = None
    default: Annotated[dict[str, Any] | None, Meta(description="Values for a miss, by column.")] = None
    ignore_case: Annotated[bool, Meta(description="Match keys in any letter case.")] = False


class Enrich(FieldStep):
    """Adds to each record the columns of the row whose key it holds. A run sees one version of a lookup."""

    Options = EnrichOptions

    def __init__(self, options: EnrichOptions) -> None:
        super().__init__("enrich", [options.on])
        if (options.lookup is None) == (options.file is None):
            raise UsageError("enrich needs either lookup or file")
        if options.lookup and (options.key or options.types or options.detect_types):
            raise UsageError.public(f"lookup {checked_name(options.lookup)} has its own key and types")
        self._on_miss = options.on_miss or ("default" if options.default else "keep")
        if (self._on_miss == "default") != bool(options.default):
            raise UsageError("on-miss: default and the default values go together", "on-miss")
        self._options = options
        self.spec = StepSpec(holds_table=True, paths=[options.file] if options.file else [])
        self._file_notes: list[str] = []
        self._carried: tuple[Shape, dict[str, pl.Series]] | None = None

    def definition(self) -> tuple[object, ...]:
        return "enrich", structs.replace(self._options, file=absolute(self._options.file))

    def version(self) -> object:
        return self._options.lookup and version_of_lookup(self._options.lookup)

    def portable(self) -> Self:
        """The copy takes its table along, as workers may have another version of the lookup, or none."""
        twin = copy(self)
        twin.spec, twin._carried = structs.replace(self.spec, paths=()), twin._table()
        return twin

    @classmethod
    def from_file(cls, setting: Setting) -> "Enrich":
        setting.mapping()
        given = setting.with_environment()
        if isinstance(given.get("file"), str):
            given["file"] = setting.inner("file").file()
        return cls(parse_options(EnrichOptions, given, "enrich"))

    def prepare(self) -> None:
        chosen = self._options
        shape, table = self._carried or self._table()
        wanted = shape.key_first[1:] if chosen.columns is None else chosen.columns
        found = self._spellings(wanted, list(table))
        defaults = {
            found[name]: (chosen.default or {})[given]
            for given, name in self._spellings(list(chosen.default or ()), wanted).items()
        }
        self._columns = {}
        for name, spelling in found.items():
            for_a_miss, faults = read_column(
                name, shape.types[spelling], pl.Series([text_of(defaults.get(spelling))], dtype=pl.String)
            )
            if faults:
                raise RowmillError(Message("{}: the default {}", Public(self.label), faults[0]))
            # A miss takes the row after the last.
            self._columns[chosen.prefix + name] = pl.concat([table[spelling], for_a_miss], rechunk=True)
        self._index = KeyIndex(self.label, table[shape.key], shape.types[shape.key], chosen.ignore_case)
        self._size = len(table[shape.key])
        originals = {name: chosen.on if spelling == shape.key else name for name, spelling in found.items()}
        self._lineage = copies_of({chosen.prefix + name: original for name, original in originals.items()})

    def process(self, batch: Batch) -> Batch:
        on, keys = self._keys(batch)
        if taken := [name for name in self._columns if name in (batch.columns or ())]:
            raise RowmillError(
                Public(f"{self.label}: the records already have a field {taken[0]}: set prefix, or columns")
            )
        indexes = self._index.find(keys)
        rows = indexes.fill_null(self._size)
        added = {name: column.gather(rows) for name, column in self._columns.items()}
        if "." not in on:
            for name in added:
                mark_derived(batch, name, [on])
        faults = self._add(batch, added) if added else {}
        if self._on_miss == "reject":
            misses = indexes.is_null().arg_true()
            for index, key in zip(misses, frames.as_text(keys.gather(misses)), strict=True):
                faults[index] = Fault("not in the lookup", on, None if key is None else quoted(key))
        batch.stats.update(misses=indexes.null_count(), records=len(indexes))
        batch.warn(Message("in {}, which enrich read", Public(self._options.file)), self._file_notes)
        batch.lineage += self._lineage
        batch.reject(faults)
        return batch

    def summarise(self, stats: Counter[str], report: Report) -> None:
        super().summarise(stats, report)
        if stats["misses"] and self._on_miss != "reject":
            name = self._options.lookup or self._options.file
            report.notes.append(f"not found in {name}: {stats['misses']:,} of {stats['records']:,} records")

    def _keys(self, batch: Batch) -> tuple[str, pl.Series]:
        """A name with dots that is no field leads into objects, as `body.user_id` does in a log."""
        on = self._options.on
        if (column := self.path_in(batch, on)) is not None:
            return on, column.spread(len(batch)).values
        (on,) = self.find(batch).values()
        return on, batch.series([on])[on]

    def _add(self, batch: Batch, added: dict[str, pl.Series]) -> dict[int, Fault]:
        faults = {}
        if not added.keys().isdisjoint(batch.names()):
            clashes = (index for index, record in enumerate(batch.dicts()) if added.keys() & record)
            faults = dict.fromkeys(
                clashes, Fault("already has a field that enrich adds: set prefix, or columns")
            )
        batch.put(added, exact=True)
        return faults

    def _table(self) -> tuple[Shape, dict[str, pl.Series]]:
        chosen = self._options
        if chosen.lookup:
            shape, frame = snapshot(chosen.lookup)
            return shape, frames.columns_of(frame)
        sink = LookupSink(
            LoadOptions(key=chosen.key or chosen.on, types=chosen.types, detect_types=chosen.detect_types)
        )
        try:
            self._file_notes = run_quietly(Pipeline(chosen.file, sink, rejects=os.devnull)).notes
        except RowmillError as error:
            raise RowmillError(Message("{}: {}", Public(self.label), error_text(error))) from error
        return sink.contents.shape, sink.contents.values

    def _spellings(self, wanted: Sequence[str], present: Sequence[str]) -> dict[str, str]:
        found = match_names(wanted, present)
        for name in wanted:
            if name not in found:
                raise RowmillError(
                    Message(
                        "{}: there is no column {} to add: {}",
                        Public(self.label),
                        Public(name),
                        suggestion(name, present),
                    )
                )
        return found


def enrich(
    lookup: str | os.PathLike[str],
    /,
    *,
    on: str,
    columns: Sequence[str] | None = None,
    prefix: str = "",
    on_miss: Literal["keep", "reject", "default"] | None = None,
    default: Mapping[str, Any] | None = None,
    ignore_case: bool = False,
    **of_a_file: Any,
) -> Step:
    """Joins records to a lookup, by its name; or to a file, with `key`, `types` or `detect_types`."""
    location = os.fspath(lookup)
    is_name = isinstance(lookup, str) and NAME.fullmatch(location.removeprefix("lookup:"))
    given = {"lookup": location.removeprefix("lookup:")} if is_name else {"file": location}
    chosen = {"on": on, "columns": columns, "prefix": prefix, "on_miss": on_miss, "default": default}
    return Enrich(
        parse_options(EnrichOptions, {**given, **chosen, "ignore_case": ignore_case, **of_a_file}, "enrich")
    )
