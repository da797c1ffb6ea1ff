"""Checking records against a schema, and giving their values its types."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Annotated, Any

from msgspec import Meta, structs

from rowmill.config.document import Setting
from rowmill.config.options import parse_options
from rowmill.model import frames
from rowmill.model.batch import Batch, Notes
from rowmill.model.errors import RowmillError, suggestion
from rowmill.model.message import Message, Public
from rowmill.model.names import AliasedNames, OnlyNames, match_names
from rowmill.model.protocols import FieldPath, Step, StepSpec
from rowmill.model.protocols.capabilities import Upsert
from rowmill.model.reject import Fault
from rowmill.model.widening import form_of, widened
from rowmill.schema import conventions, matching
from rowmill.schema.caster import Caster
from rowmill.schema.casts import Cells, read_together
from rowmill.schema.children import FieldChecker
from rowmill.schema.day_numbers import with_dates
from rowmill.schema.table_schema import SchemaLike, load_schema, parse_schema
from rowmill.steps.aliases import Aliases
from rowmill.steps.check_options import CheckOptions
from rowmill.steps.key_check import KeyCheck
from rowmill.steps.lacking import lacked_by_record
from rowmill.steps.secrets import with_new_names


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
        self._has_any = any(field.type == "any" for field in self.schema.fields)
        self._aliases = Aliases(self.schema.fields)
        self._keys = self.schema.keys
        self.spec = StepSpec(
            ordered=_why_ordered(self._keys) if self._keys else None,
            replays=bool(self._keys),
            expected_names=self._expected_names(),
            schema=self.schema,
        )
        self._upsert: Upsert | None = None
        self._key_check: KeyCheck | None = None
        self._loaded_caster = Caster()

    def _expected_names(self) -> Sequence[str]:
        usual = {field.name: field.alias or field.name for field in self.schema.fields}
        if self._aliases.names:
            names = AliasedNames(usual.values())
            names.aliases = usual | {alias: usual[name] for alias, name in self._aliases.names.items()}
            return names
        return OnlyNames(usual) if self._options.extra_columns in (None, "ignore") else list(usual)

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
        keeps = self._options.extra_columns == "keep"
        self._checkers = [FieldChecker(field, keeps_extras=keeps) for field in self.schema.fields]
        self._key_check = (
            KeyCheck(self.schema, self._upsert, encrypted=self.among_secrets) if self._keys else None
        )

    def left_clear(self, marked: Sequence[FieldPath]) -> Sequence[FieldPath]:
        return with_new_names(marked, self._aliases.names)

    def process(self, batch: Batch) -> Batch:
        self._aliases.resolve(batch)
        has_cells = batch.origin.layout.is_untyped
        present = batch.names()
        found = self._pair(batch, present)
        fields = batch.fields(self.schema.names)
        if batch.origin.layout.format == "xlsx":
            fields |= {
                field.name: with_dates(field, fields[field.name], batch.origin.layout.day_zero)
                for field in self.schema.fields
                if found.get(field.name) not in batch.typed_fields
            }
        paired = set(found.values())
        extras = self._extras(batch, [name for name in present if name not in paired])
        typed, lacked, faults, inner = {}, {}, dict[int, Fault](), dict[int, list[str]]()
        if batch.origin.layout.needs_widening:
            fields = {each.name: widened(fields[each.name], form_of(each)) for each in self.schema.fields}
        columns = (fields[field.name].spread(len(batch)) for field in self.schema.fields)
        every = [Cells.of_column(column.values, column.is_text) for column in columns]
        read_together(zip(self.schema.fields, every, strict=True))
        for checker, cells in zip(self._checkers, every, strict=True):
            name = checker.field.name
            mask = batch.lacking(name, fields[name])
            if mask is not None and checker.field.default in (None, "null"):
                lacked[name] = mask
            checked = checker.check(cells, batch.warn, mask, has_cells)
            typed[name], faults = checked.values, checked.faults | faults
            for index, paths in checked.extras.items():
                inner.setdefault(index, []).extend(paths)
        faults |= self._deal_with(batch, extras, inner)
        if self._key_check:
            faults |= self._key_check.faults(batch, typed, faults)
        keeps = self._options.extra_columns == "keep"
        if keeps and extras:
            batch.put(typed)
            batch.select(dict(zip(typed, typed, strict=True)), keep_others=True)
            batch.lacked = batch.lacked | lacked
        else:
            batch.replace(frames.frame_of(typed))
            batch.lacked = lacked
        batch.schema, batch.fixed = self.schema, not (keeps or self._has_any)
        batch.reject(faults)
        return batch

    def conventions_in(self, loaded: Batch) -> Notes:
        """The decimal marks and date orders of records that an earlier run delivered. It uses them up."""
        self._aliases.resolve(loaded)
        given = loaded.fields(self.schema.names)
        for field in self.schema.fields:
            if field.type in ("number", "date", "datetime"):
                cells = Cells.of_column(given[field.name].values, given[field.name].is_text)
                self._loaded_caster.doubted(field, cells, loaded.warn)
        return {topic: names for topic, names in loaded.notes.items() if topic in conventions.TOPICS}

    def _extras(self, batch: Batch, unpaired: list[str]) -> list[str]:
        """The fields outside the schema. Without a header, each record may spell a field in its own way."""
        if batch.columns is not None or not match_names(self.schema.names, unpaired):
            return unpaired
        return list(dict.fromkeys(chain.from_iterable(self._left_out(batch, unpaired).values())))

    def _pair(self, batch: Batch, present: Iterable[str]) -> dict[str, str]:
        found = match_names(self.schema.names, present)
        lacking = [field for field in self.schema.fields if field.name not in found]
        missing = [field.alias or field.name for field in lacking if field.default is None]
        if batch.columns is not None:
            matching.check_header(self.schema, batch.origin, batch.columns, found)
        if missing and batch.columns is not None:
            if not (self._options.allow_missing or matching.allows_missing(self.schema)):
                others = [name for name in present if name not in found.values()]
                close = suggestion(missing[0], others)
                hint = Message(" ({})", close) if close.startswith("did") else Public()
                advice = Message("Correct the header or the schema, or pass --allow-missing")
                if len(missing) > len(found):
                    advice = Message(
                        "{}. {}", advice, matching.header_as_read(batch.columns[:8], batch.origin.layout)
                    )
                problem = Public(f"{batch.origin.source} has no column {', '.join(missing[:10])}")
                raise RowmillError(Message("{}{}. {}", problem, hint, advice))
            batch.warn(Public("not in the header, so empty"), missing)
        return found

    def _deal_with(self, batch: Batch, fields: list[str], members: dict[int, list[str]]) -> dict[int, Fault]:
        """Apply the policy for what is outside the schema: fields, and each record's members of objects."""
        extras = list(dict.fromkeys(chain(fields, *members.values())))
        policy, source = self._options.extra_columns, batch.origin.source
        may_fail = policy == "fail" or self.schema.fields_match != "subset"
        if extras and may_fail and batch.origin.sources and batch.columns is None:
            first = min(members | self._left_out(batch, fields), default=0)
            source = batch.origin.source_of(batch.rows[first])
        matching.check_extras(self.schema, source, extras)
        if extras and policy is None and batch.origin.ids:  # once acknowledged, the field would be nowhere
            reason = "has a field outside the schema: add it, or pass --extra-columns ignore or keep"
            left_out = (members | self._left_out(batch, fields)).items()
            return {index: Fault(reason, detail=ascii(names[:10])[1:-1][:1000]) for index, names in left_out}
        if extras and policy == "fail":
            raise matching.outside_the_schema(source, extras, "pass --extra-columns ignore or keep")
        batch.warn(
            Public(f"{'kept unchecked' if policy == 'keep' else 'left out'}, outside the schema"),
            extras,
        )
        return {}

    def _left_out(self, batch: Batch, suspects: list[str]) -> dict[int, list[str]]:
        """The fields that the schema does not take, for each record that has any."""
        keys, found = set(suspects), {}
        for index, (record, lacked) in enumerate(zip(batch.dicts(), lacked_by_record(batch), strict=True)):
            if keys.isdisjoint(record):
                continue
            names = [name for name in record if record[name] is not None or name not in lacked]
            spelt = (name for name in names if isinstance(name, str))
            taken = set(match_names(self.schema.names, spelt).values())
            if left_out := [name for name in names if name not in taken]:
                found[index] = left_out
        return found


def _why_ordered(keys: Iterable[tuple[str, ...]]) -> str:
    names = ", ".join(dict.fromkeys(name for key in keys for name in key))
    return f"must see every record to keep {names} unique: take primaryKey and unique out of its schema"


def validate(schema: SchemaLike, *, extra_columns: str | None = None, allow_missing: bool = False) -> Step:
    """Return the step that checks records against a Table Schema, as a file or a dict; or against a class."""
    return Check(schema, extra_columns=extra_columns, allow_missing=allow_missing)
