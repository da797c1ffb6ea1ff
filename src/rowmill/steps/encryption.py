"""Encrypting and decrypting fields, value by value."""

import os
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from math import isfinite, isnan
from typing import Annotated, Any, Self

import polars as pl
from msgspec import Meta

from rowmill.core import frames, values
from rowmill.core.batch import Batch
from rowmill.core.document import Setting
from rowmill.core.errors import RowmillError, UsageError
from rowmill.core.keys import KeyFile, KeyRing, Undecryptable, looks_encrypted
from rowmill.core.options import Options, parse_options
from rowmill.core.protocols import FieldPath, Step
from rowmill.core.reject import Fault
from rowmill.core.schema.model import Constraints, Field, Schema
from rowmill.core.schema.numbers import survives_a_float
from rowmill.steps import paths
from rowmill.steps.paths import Paths, Unchangeable

Fields = str | Sequence[str | FieldPath] | None

LOOKED_AT = 10_000
"""Records without a header that may wait for a named field to turn up."""


class CipherOptions(Options, frozen=True):
    key_file: Annotated[str, Meta(description="The file that keygen made, or env:NAME.")]
    fields: Annotated[
        str | list[str | int] | None, Meta(description="Names, or paths such as body.phone.")
    ] = None
    allow_missing: Annotated[bool, Meta(description="An input need not have these fields.")] = False


class _CipherStep(Step):
    """A misspelt name must not let records by, so they wait until each named field has been seen."""

    Options = CipherOptions
    resumes = "anywhere"
    keys: KeyRing

    def __init__(
        self, fields: Fields = None, *, key_file: KeyFile | KeyRing, allow_missing: bool = False
    ) -> None:
        given = [fields] if isinstance(fields, str) else fields or ()
        self._named = [tuple(each.split(".")) if isinstance(each, str) else tuple(each) for each in given]
        if fields is not None and not (self._named and all(any(each) for each in self._named)):
            raise UsageError(f"{self.label} needs at least one field, and a name for each", "fields")
        self.keys = key_file if isinstance(key_file, KeyRing) else KeyRing.read(key_file)
        self.paths = self.keys.paths
        self._paths: Paths = tuple(map(paths.path_of, self._named))
        self._required = [] if allow_missing else self._named
        self.parallel = not self._required
        self.sample_size = LOOKED_AT if self._required else 0
        self._unseen: dict[str, list[FieldPath]] = {}
        """For each input that has had a record."""
        self._studied = False

    @classmethod
    def from_file(cls, setting: Setting) -> Self:
        setting.mapping()
        chosen = parse_options(CipherOptions, setting.with_environment(), cls.label)
        place, fields = chosen.key_file, chosen.fields
        return cls(
            list(map(str, fields)) if isinstance(fields, list) else fields,
            key_file=place if place.startswith("env:") else os.path.join(setting.folder, place),
            allow_missing=chosen.allow_missing,
        )

    def definition(self) -> tuple[object, ...]:
        """The oldest key stands for the key file, which stays the same file when a key is added."""
        return self.__class__.label, self._named, self.keys.ids[0]

    def version(self) -> object:
        return self.keys.ids

    def remember(self) -> Any:
        return self._unseen

    def recall(self, memory: Any) -> None:
        self._unseen = {source: list(map(tuple, unseen)) for source, unseen in memory.items()}

    def obstacle(self) -> None:
        return None

    def adopt(self, lesson: Any) -> None:
        self._studied = True

    def reset(self) -> None:
        self._unseen = {}

    def tally(self) -> Any:
        return self._unseen

    def merge(self, tally: Any) -> None:
        for source, unseen in tally.items():
            self._unseen[source] = [field for field in self._unseen.get(source, unseen) if field in unseen]

    def ends_sample(self, batch: Batch) -> bool:
        self._look_at(batch)
        return any(not unseen for unseen in self._unseen.values())

    def study(self, sample: Sequence[Batch]) -> None:
        self._studied = True
        if self._unseen and all(self._unseen.values()):
            self._require_all(f"its first {sum(map(len, sample)):,} records")

    def process(self, batch: Batch) -> Batch:
        self._look_at(batch)
        if not self._studied:
            self.study([batch])
        faults: dict[int, Fault] = {}
        if batch.frame is None:
            batch.replace(self._changed(batch.dicts(), self._paths, [], faults), batch.columns)
        else:
            every = frames.columns_of(batch.frame)
            for name, column in every.items():
                if rest := paths.below(self._paths, name):
                    every[name] = self._changed_column(column, rest, name, faults)
            batch.replace(frames.frame_of(every))
        batch.reject(faults)
        return batch

    def finish(self) -> Iterable[Batch]:
        self._require_all("any record")
        return ()

    @abstractmethod
    def _single(self, value: Any) -> Any:
        """What becomes of a value that is not null, a list or a map."""

    def _each(self, value: Any) -> Any:
        if type(value) is str:
            return self._single(value)
        if value is None:
            return None
        if isinstance(value := values.plain(value), Mapping):
            return {key: self._each(item) for key, item in value.items()}
        return list(map(self._each, value)) if isinstance(value, paths.LISTS) else self._single(value)

    def _changed(self, items: list[Any], rest: Paths, keys: list[str], faults: dict[int, Fault]) -> list[Any]:
        results = []
        for index, item in enumerate(items):
            try:
                results.append(paths.changed(item, rest, self._each))
                continue
            except Unchangeable as error:
                fault = Fault(error.reason, ".".join(keys + error.keys) or None)
            except values.UNWRITABLE as error:
                fault = Fault("holds a value that has no text", ".".join(keys) or None, str(error))
            faults.setdefault(index, fault)
            results.append(None)
        return results

    def _changed_column(
        self, column: pl.Series, rest: Paths, name: str, faults: dict[int, Fault]
    ) -> pl.Series:
        items = self._changed(frames.to_values(column), rest, [name], faults)
        return paths.column_of(items, paths.as_text_type(column.dtype, rest))

    def _look_at(self, batch: Batch) -> None:
        source = batch.origin.source
        if not (unseen := self._unseen.get(source, self._required)):
            return
        if batch.columns is not None and batch.origin.table is None:
            for field in unseen:
                if not any(paths.below((paths.path_of(field),), name) for name in batch.columns):
                    raise self._missing(source, field, "its header")
        if records := batch.dicts():
            self._unseen[source] = [
                field
                for field in unseen
                if not any(paths.has(record, paths.path_of(field)) for record in records)
            ]

    def _require_all(self, where: str) -> None:
        for source, unseen in self._unseen.items():
            if unseen:
                raise self._missing(source, unseen[0], where)

    def _missing(self, source: str, field: FieldPath, where: str) -> RowmillError:
        return RowmillError(
            f"{self.label}: {source} has no field {'.'.join(field)} in {where}. "
            "Correct its spelling, or give the step allow-missing"
        )


class Encrypt(_CipherStep):
    """Encrypts these fields, or those that an earlier step has marked. Equal values give equal tokens."""

    label = "encrypt"

    @property
    def marked(self) -> Sequence[FieldPath]:  # type: ignore[override]
        return self._named

    def left_clear(self, marked: Sequence[FieldPath]) -> Sequence[FieldPath]:
        if not marked:
            raise UsageError(f"{self.label} needs fields, as no step before it marks any")
        starts = tuple(f"{paths.path_of(field)}." for field in self._named or marked)
        taken = [field for field in marked if f"{paths.path_of(field)}.".startswith(starts)]
        # A mark may reach deeper than the name that was given for it.
        self._paths = tuple(dict.fromkeys(paths.of_marks([*self._named, *taken])))
        return [field for field in marked if field not in taken]

    def process(self, batch: Batch) -> Batch:
        assert self._paths, "only a pipeline can tell this step which fields are marked"
        batch = super().process(batch)
        if batch.schema:
            batch.schema = Schema(tuple(map(self._described, batch.schema.fields)), batch.schema.primary_key)
        return batch

    def _single(self, value: Any) -> str:
        text = value if type(value) is str else _text_of(value)
        if looks_encrypted(text):  # a token of a token would join with nothing
            with suppress(Undecryptable):
                text = self.keys.decrypt(text)
        return self.keys.encrypt(text)

    def _described(self, field: Field) -> Field:
        if not paths.below(self._paths, field.name):
            return field
        return Field(
            field.name,
            field.type if field.type in ("array", "object") else "string",
            description=field.description,
            constraints=Constraints(field.constraints.required, field.constraints.unique),
        )


class Decrypt(_CipherStep):
    """Decrypts these fields, or every token. The values come back as text."""

    label = "decrypt"
    conceals = True

    def __init__(
        self, fields: Fields = None, *, key_file: KeyFile | KeyRing, allow_missing: bool = False
    ) -> None:
        super().__init__(fields, key_file=key_file, allow_missing=allow_missing)
        self._paths = self._paths or paths.EVERY_FIELD

    def _single(self, value: Any) -> Any:
        if type(value) is str and looks_encrypted(value):
            try:
                return self.keys.decrypt(value)
            except Undecryptable as error:
                raise Unchangeable(str(error)) from None
        # A table holds a list or a map as JSON text.
        if (inside := paths.json_in(value)) is not None:
            return value if (clear := self._each(inside)) == inside else values.text_of(clear)
        if self._named and value != "":
            raise Unchangeable("is not encrypted")
        return value

    def _changed_column(
        self, column: pl.Series, rest: Paths, name: str, faults: dict[int, Fault]
    ) -> pl.Series:
        if self._named:
            return super()._changed_column(column, rest, name, faults)
        if not (column.dtype.is_nested() or column.dtype in (pl.String, pl.Categorical, pl.Enum)):
            return column
        before = frames.to_values(column)
        after = self._changed(before, rest, [name], faults)
        if column.dtype.is_nested():
            return (
                column
                if after == before or column.dtype == frames.MOMENT
                else paths.column_of(after, column.dtype)
            )
        return paths.column_of(after, pl.String())


def _text_of(value: Any) -> str:
    """Equal numbers have one text, however they were spelt."""
    if not isinstance(value, float):
        return str(values.text_of(value))
    if isinstance(value, values.SpeltFloat) and not _is_exact(value):
        return value.text
    if isfinite(value):
        return values.double_text(float(value))
    return "NaN" if isnan(value) else "Infinity" if value > 0 else "-Infinity"


def _is_exact(number: values.SpeltFloat) -> bool:
    try:
        return isfinite(number) and survives_a_float(number.text)
    except ArithmeticError:  # an exponent beyond even Decimal
        return False


def encrypt(fields: Fields = None, *, key_file: KeyFile | KeyRing, allow_missing: bool = False) -> Step:
    """The step that encrypts fields: `encrypt(["email", "body.phone"], key_file="shop.key")`."""
    return Encrypt(fields, key_file=key_file, allow_missing=allow_missing)


def decrypt(fields: Fields = None, *, key_file: KeyFile | KeyRing, allow_missing: bool = False) -> Step:
    """The step that decrypts these fields; without any, every token that it finds."""
    return Decrypt(fields, key_file=key_file, allow_missing=allow_missing)
