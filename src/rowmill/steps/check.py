"""Checking records against a schema, and giving their values its types."""

from collections.abc import Iterable
from typing import Annotated, Any

import polars as pl
from msgspec import Meta, structs

from rowmill.config.document import Setting
from rowmill.config.options import parse_options
from rowmill.model import frames, zones
from rowmill.model.batch import Batch, Notes
from rowmill.model.errors import RowmillError, suggestion
from rowmill.model.names import OnlyNames, match_names
from rowmill.model.protocols import Public, Step, StepSpec
from rowmill.model.protocols.capabilities import Upsert
from rowmill.model.reject import Fault
from rowmill.schema import columns, conventions, matching, untyped
from rowmill.schema.caster import Caster
from rowmill.schema.casts import Cells
from rowmill.schema.rules import Checker
from rowmill.schema.table_schema import SchemaLike, load_schema, parse_schema
from rowmill.steps.check_options import CheckOptions
from rowmill.steps.key_check import KeyCheck


class CheckSettings(CheckOptions, frozen=True):
    schema: Annotated[str | dict[str, Any], Meta(description="A Table Schema: its file, or itself.")]


class Check(Step):
    """Casts each field of a schema, and rejects a record for its first fault."""

    Options = str | CheckSettings
    label = "check"
    among_secrets = False

    def __init__(self, schema: SchemaLike, **options: Any) -> None:
        self.schema = load_schema(schema)
        self._options = parse_options(CheckOptions, options, "the check")
        names, self._keys = self.schema.names, self.schema.keys
        self.spec = StepSpec(
            ordered=_why_ordered(self._keys) if self._keys else None,
            replays=bool(self._keys),
            expected_names=OnlyNames(names) if self._options.extra_columns in (None, "ignore") else names,
        )
        self._upsert: Upsert | None = None
        self._key_check: KeyCheck | None = None
        self._loaded_caster = Caster()

    @classmethod
    def from_file(cls, setting: Setting) -> "Check":
        if isinstance(setting.value, str):
            return cls(setting.file())
        chosen = parse_options(CheckSettings, setting.mapping(), "check")
        inner = setting.inner("schema")
        inline = not isinstance(chosen.schema, str)
        schema = parse_schema(inner.document, inner.value, inner.path) if inline else inner.file()
        return cls(schema, extra_columns=chosen.extra_columns, allow_missing=chosen.allow_missing)

    def definition(self) -> tuple[object, ...]:
        # Ledgers and checkpoints are kept for files, where `ignore` is the default.
        is_default = self._options.extra_columns == "ignore"
        return (
            "check",
            self.schema,
            structs.replace(self._options, extra_columns=None) if is_default else self._options,
        )

    def expect_upsert(self, upsert: Upsert | None) -> None:
        self._upsert = upsert
        if self._key_check:
            self._key_check.forget_updated_rows()

    def prepare(self) -> None:
        self._checkers = [Checker(field) for field in self.schema.fields]
        self._key_check = (
            KeyCheck(self.schema, self._upsert, hashed=self.among_secrets) if self._keys else None
        )

    def process(self, batch: Batch) -> Batch:
        if batch.frame is None:
            cells, extras = self._from_dicts(batch)
        else:
            present = frames.columns_of(batch.frame)
            found = self._pair(batch, present)
            cells = {name: Cells.of_column(present.pop(spelling)) for name, spelling in found.items()}
            extras = list(present)
            if batch.lacking:
                batch.rename_missing({spelling: name for name, spelling in found.items()})
        matching.check_extras(self.schema, batch.origin.source, extras)
        faults = self._deal_with(batch, extras)
        typed: dict[str, pl.Series] = {}
        absent = Cells(pl.Series(dtype=pl.String).clear(len(batch)))
        for checker in self._checkers:
            name = checker.field.name
            typed[name], found_faults = checker.read(cells.get(name, absent), batch.warn)
            faults = found_faults | faults
            if timezone := checker.field.timezone:
                typed[name], found_faults = zones.with_zone(typed[name], timezone, name)
                faults = found_faults | faults
        if self._key_check:
            faults |= self._key_check.faults(batch, typed, faults)
        self._put(batch, typed, extras if self._options.extra_columns == "keep" else [])
        untyped.restore(batch, self.schema, cells)
        batch.reject(faults)
        return batch

    def conventions_in(self, loaded: Batch) -> Notes:
        """The decimal marks and date orders of records that an earlier run delivered. It uses them up."""
        if loaded.frame is None:
            cells, _ = self._from_dicts(loaded)
        else:
            present = frames.columns_of(loaded.frame)
            found = self._pair(loaded, present)
            cells = {name: Cells.of_column(present[spelling]) for name, spelling in found.items()}
        for field in self.schema.fields:
            if field.name in cells and field.type in ("number", "date", "datetime"):
                self._loaded_caster.doubted(field, cells[field.name], loaded.warn)
        return {topic: names for topic, names in loaded.notes.items() if topic in conventions.TOPICS}

    def _put(self, batch: Batch, typed: dict[str, pl.Series], kept: list[str]) -> None:
        if kept and batch.frame is None:
            both = zip(frames.to_records(frames.frame_of(typed)), batch.dicts(), strict=True)
            wanted = set(kept) - set(typed)
            records = [new | {key: value for key, value in old.items() if key in wanted} for new, old in both]
            batch.replace(records, batch.columns and [*typed, *kept])
        else:
            present = frames.columns_of(batch.frame) if kept and batch.frame is not None else {}
            batch.replace(frames.frame_of(typed | {name: present[name] for name in kept}))
        batch.schema, batch.fixed = self.schema, self._options.extra_columns != "keep"

    def _from_dicts(self, batch: Batch) -> tuple[dict[str, Cells], list[str]]:
        """Without a header, each record may spell a name in its own way."""
        names = [name for name in batch.columns or columns.names_in(batch.dicts()) if isinstance(name, str)]
        rounds = [self._pair(batch, names)]
        paired = set(rounds[0].values())
        left = [name for name in names if name not in paired]
        while batch.columns is None and (more := match_names(self.schema.names, left)):
            rounds.append(more)
            left = [name for name in left if name not in more.values()]
        present = columns.basic_columns(batch, [spelling for found in rounds for spelling in found.values()])
        given = {name: present[spelling] for name, spelling in rounds[0].items()}
        for name, spelling in (pair for found in rounds[1:] for pair in found.items()):
            pairs = list(zip(given[name], present[spelling], strict=True))
            given[name] = [second if first is None else first for first, second in pairs]
            left += (
                [spelling] if any(first is not None and second is not None for first, second in pairs) else []
            )
        if batch.columns is None:
            field_of = {spelling: name for found in rounds for name, spelling in found.items()}
            batch.mark_lacking(frozenset(self.schema.names), field_of)
        return {name: Cells.of_values(column) for name, column in given.items()}, left

    def _pair(self, batch: Batch, present: Iterable[str]) -> dict[str, str]:
        found = match_names(self.schema.names, present)
        missing = [name for name in self.schema.names if name not in found]
        if batch.columns is not None:
            matching.check_header(self.schema, batch.origin.source, batch.columns, found)
        if missing and batch.columns is not None:
            if not (self._options.allow_missing or matching.allows_missing(self.schema)):
                others = [name for name in present if name not in found.values()]
                close = suggestion(missing[0], others)
                hint = f" ({close})" if close.startswith("did") else ""
                advice = "Correct the header or the schema, or pass --allow-missing"
                if len(missing) > len(found):
                    advice += (
                        f". The header was read as {', '.join(batch.columns[:8])}; "
                        "--header-row can name another"
                    )
                raise RowmillError(
                    f"{batch.origin.source} has no column {', '.join(missing[:10])}{hint}. {advice}"
                )
            batch.absent = missing
            batch.warn(Public("not in the header, so empty"), missing)
        return found

    def _deal_with(self, batch: Batch, extras: list[str]) -> dict[int, Fault]:
        """Applies the policy for the fields outside the schema, and gives the faults that it finds."""
        policy = self._options.extra_columns
        if extras and policy is None and batch.origin.ids:  # once acknowledged, the field would be nowhere
            return self._with_extras(batch, extras)
        if extras and policy == "fail":
            raise RowmillError(
                f"{batch.origin.source} has columns outside the schema: {', '.join(extras[:10])}. "
                "Add them to it, or pass --extra-columns ignore or keep"
            )
        batch.warn(
            Public(f"{'kept unchecked' if policy == 'keep' else 'left out'}, outside the schema"),
            extras,
        )
        return {}

    def _with_extras(self, batch: Batch, extras: list[str]) -> dict[int, Fault]:
        """A fault for each record that has a field which would be left out."""
        reason = "has a field outside the schema: add it, or pass --extra-columns ignore or keep"
        records, suspects, faults = batch.dicts(), set(extras), {}
        for index, record in enumerate(records):
            if suspects.isdisjoint(record):
                continue
            lacked = batch.lacking[index] if batch.lacking else ()
            names = [name for name in record if record[name] is not None or name not in lacked]
            taken = set(
                match_names(self.schema.names, filter(lambda name: isinstance(name, str), names)).values()
            )
            if left_out := [name for name in names if name not in taken]:
                faults[index] = Fault(reason, detail=ascii(left_out[:10])[1:-1][:1000])
        return faults


def _why_ordered(keys: Iterable[tuple[str, ...]]) -> str:
    names = ", ".join(dict.fromkeys(name for key in keys for name in key))
    return f"must see every record to keep {names} unique: take primaryKey and unique out of its schema"


def validate(schema: SchemaLike, *, extra_columns: str | None = None, allow_missing: bool = False) -> Step:
    """The step that checks records against a Table Schema: a file, or a dict."""
    return Check(schema, extra_columns=extra_columns, allow_missing=allow_missing)
