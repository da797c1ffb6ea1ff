"""Encrypting and decrypting fields, value by value."""

import os
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Annotated, Self

import polars as pl
from msgspec import Meta

from rowmill.config.document import Setting
from rowmill.config.options import Options, parse_options
from rowmill.model import datatypes as dt
from rowmill.model import frames
from rowmill.model.batch import Batch
from rowmill.model.columns import Column
from rowmill.model.errors import RowmillError, UsageError
from rowmill.model.lineage import ANY_KEY, MEMORY
from rowmill.model.message import Public
from rowmill.model.protocols import FieldPath, Step, StepSpec
from rowmill.model.reject import Fault
from rowmill.model.report import Report
from rowmill.model.schema import Constraints, Field, Schema
from rowmill.model.values import Record
from rowmill.steps import marks, paths, tokens
from rowmill.steps.copies import leaves
from rowmill.steps.nested_columns import Changed, changed_cells, changed_column, searched_cells
from rowmill.steps.paths import Change, Paths, Unchangeable
from rowmill.steps.secrets import Secrets
from rowmill.support.keys import TOKEN_MARK, KeyFile, KeyRing

Fields = str | Sequence[str | FieldPath] | None

LOOKED_AT = 10_000
"""Records without a header that may wait for a named field to turn up."""
_MARKED_KEY = Fault(
    "may have a marked value as a key, and keys are not encrypted: put the step after encrypt"
)
FIRST_RECORDS = 100
_NO_OBJECT_IN_A_STRING = r'^(?:[^"]|"(?:[^"\\{]|\\[^u])*")*$'


class CipherOptions(Options, frozen=True):
    key_file: Annotated[str, Meta(description="The file that keygen made, or env:NAME.")]
    fields: Annotated[
        str | list[str | int] | None, Meta(description="Names, or paths such as body.phone.")
    ] = None
    allow_missing: Annotated[bool, Meta(description="An input need not have these fields.")] = False


class EncryptOptions(CipherOptions, frozen=True):
    keep_clear: Annotated[
        str | list[str] | None, Meta(description="Fields made from marked ones that may stay in clear.")
    ] = None


class _CipherStep(Step):
    """A misspelt name must not let records by, so they wait until each named field has been seen."""

    Options: type[CipherOptions] = CipherOptions
    keys: KeyRing

    def __init__(
        self, fields: Fields = None, *, key_file: KeyFile | KeyRing, allow_missing: bool = False
    ) -> None:
        self._named = _field_paths(fields)
        if fields is not None and not (self._named and all(any(each) for each in self._named)):
            raise UsageError(f"{self.label} needs at least one field, and a name for each", "fields")
        self.keys = key_file if isinstance(key_file, KeyRing) else KeyRing.read(key_file)
        self._marks = list(map(marks.as_mark, self._named))
        self._required = [] if allow_missing else self._named
        self.spec = StepSpec(sample_size=LOOKED_AT if self._required else 0, paths=self.keys.paths)

    @classmethod
    def from_file(cls, setting: Setting) -> Self:
        setting.mapping()
        chosen = parse_options(cls.Options, setting.with_environment(), cls.label)
        place, fields = chosen.key_file, chosen.fields
        lifted = {"keep_clear": chosen.keep_clear} if isinstance(chosen, EncryptOptions) else {}
        return cls(
            list(map(str, fields)) if isinstance(fields, list) else fields,
            key_file=place if place.startswith("env:") else os.path.join(setting.folder, place),
            allow_missing=chosen.allow_missing,
            **lifted,
        )

    def definition(self) -> tuple[object, ...]:
        """Return the definition. The oldest key stands for the key file, so adding a key changes nothing."""
        return self.__class__.label, self._named, self.keys.ids[0]

    def version(self) -> object:
        return self.keys.ids

    def prepare(self) -> None:
        self._unseen: dict[str, list[FieldPath]] = {}
        """The named fields that this process has not found yet, for each input that has had a record."""
        self._in_a_header: set[FieldPath] = set()
        self._is_fitted = False

    def ends_sample(self, batch: Batch) -> bool:
        self._look_at(batch)
        return any(not unseen for unseen in self._unseen.values())

    def fit(self, sample: Sequence[Batch]) -> None:
        self._is_fitted = True
        if self._unseen and all(self._unseen.values()):
            source, unseen = next(iter(self._unseen.items()))
            raise self._missing(source, unseen[0], f"its first {sum(map(len, sample)):,} records")

    def use_params(self, params: None) -> None:
        self._is_fitted = True

    def process(self, batch: Batch) -> Batch:
        self._look_at(batch)
        if not self._is_fitted:
            self.fit([batch])
        if (unseen := self._unseen.get(source := batch.origin.source)) is not None:
            found = [number for number, field in enumerate(self._required) if field not in unseen]
            batch.stats.update([f"input {source}", *(f"field {number} of {source}" for number in found)])
        wanted = self._paths_for(self._marks, batch)
        changed, errors = {}, dict[int, Unchangeable]()
        for name, column in batch.fields().items():
            rest = paths.below(wanted, name)
            if not rest or (batch.cells and _is_beyond_reach(column, rest)):
                continue
            old = _as_given(batch, name, column)
            new, faults = changed_column(old, rest, partial(self._changed_leaf, name))
            if new is not old:
                changed[name] = Column(new, column.indexes)
            for index, error in faults.items():
                error.keys.insert(0, name)
                errors.setdefault(index if column.indexes is None else column.indexes[index], error)
        batch.put(changed, exact=True)
        batch.reject(
            {index: Fault(each.reason, ".".join(each.keys) or None) for index, each in errors.items()}
        )
        return batch

    def summarise(self, stats: Counter[str], report: Report) -> None:
        for source in (key.removeprefix("input ") for key in stats if key.startswith("input ")):
            for number, field in enumerate(self._required):
                if f"field {number} of {source}" not in stats:
                    raise self._missing(source, field, "any record")

    @abstractmethod
    def _paths_for(self, marked: list[FieldPath], batch: Batch) -> Paths:
        """The paths to what these marks take in this batch."""

    @abstractmethod
    def _changed_leaf(self, name: str, column: pl.Series, rest: Paths) -> Changed:
        """A flat column after the step. It is the top-level field of this name, or a part of it."""

    def _look_at(self, batch: Batch) -> None:
        source = batch.origin.source
        if not (unseen := self._unseen.get(source, self._required)):
            return
        batch.names()  # reading may reject
        left = [field for field in unseen if not self._is_in(batch, field)]
        if batch.columns is not None and batch.origin.table is None:
            for field in unseen:
                self._check_header(batch, field, is_seen=field not in left)
        if len(batch):
            self._unseen[source] = left

    def _is_in(self, batch: Batch, field: FieldPath) -> bool:
        """A copy counts for its field. Without a header it needs a value, as a misspelt name gives null."""
        mark = marks.as_mark(field)
        own, with_copies = paths.of_marks([mark]), self._paths_for([mark], batch)
        for record in _records_of(batch):
            found = paths.found_in(record, with_copies)
            if found and (batch.columns is not None or any(each is not None for each in found)):
                return True
            if found and paths.found_in(record, own):
                return True
        return False

    def _check_header(self, batch: Batch, field: FieldPath, is_seen: bool) -> None:
        """Fail at once for a field that the header lacks, unless a later record's cells could hold it."""
        wanted = self._paths_for([marks.as_mark(field)], batch)
        if not all(paths.only_search(paths.below(wanted, name)) for name in batch.columns or ()):
            self._in_a_header.add(field)
        elif not is_seen:
            cells = (cell for record in batch.dicts() for cell in record.values())
            may_be_nested = not len(batch) or any(map(paths.may_hold_fields, cells))
            if len(field) > 1 or field in self._in_a_header or not may_be_nested:
                raise self._missing(batch.origin.source, field, "its header")

    def _missing(self, source: str, field: FieldPath, where: str) -> RowmillError:
        problem = f"{self.label}: {source} has no field {'.'.join(field)} in {where}"
        return RowmillError(Public(f"{problem}. Correct its spelling, or give the step allow-missing"))


class Encrypt(_CipherStep):
    """Encrypts these fields, or those that an earlier step has marked. Equal values give equal tokens."""

    Options = EncryptOptions
    label = "encrypt"

    def __init__(
        self,
        fields: Fields = None,
        *,
        key_file: KeyFile | KeyRing,
        allow_missing: bool = False,
        keep_clear: Fields = None,
    ) -> None:
        super().__init__(fields, key_file=key_file, allow_missing=allow_missing)
        self._lifted = _field_paths(keep_clear)
        self._kept: list[FieldPath] = []
        """Has `MEMORY` from the batch on in which users' Python may have kept a marked value."""

    def definition(self) -> tuple[object, ...]:
        return (*super().definition(), self._lifted) if self._lifted else super().definition()

    @property
    def secrets(self) -> Secrets:
        return Secrets(marked=self._named, keys=self.keys)

    def left_clear(self, marked: Sequence[FieldPath]) -> Sequence[FieldPath]:
        if not marked:
            raise UsageError(f"{self.label} needs fields, as no step before it marks any")
        named = list(map(marks.as_mark, self._named))
        taken = [field for field in marked if not named or marks.covers(named, field)]
        # A mark may reach deeper than the name that was given for it.
        self._marks = [*named, *taken]
        for field in self._lifted:
            if marks.covers(self._marks, field):
                text = f"{'.'.join(field)} is itself marked: keep-clear is for fields made from marked ones"
                raise UsageError(text, "keep-clear")
        return [field for field in marked if field not in taken]

    def process(self, batch: Batch) -> Batch:
        assert self._marks, "only a pipeline can tell this step which fields are marked"
        batch = super().process(batch)
        self._reject_noticed_copies(batch)
        if batch.schema:
            wanted = self._paths_for(self._marks, batch)
            fields = tuple(_described(field, wanted) for field in batch.schema.fields)
            batch.schema = Schema(fields, batch.schema.primary_key)
        return batch

    def _reject_noticed_copies(self, batch: Batch) -> None:
        """Encrypting only the records in which a copy was noticed would leave its column half in clear."""
        reason = "may be made from a marked value: name it in encrypt's fields, or in keep-clear"
        if MEMORY in marks.followed(self._marks, batch.lineage, self._lifted):
            self._kept = [MEMORY]
        named = {key.casefold() for field in (*self._marks, *self._lifted) for key in field}
        for rows, fields in marks.noticed([*self._marks, *self._kept], batch.lineage, self._lifted):
            for field in fields:
                records = batch.dicts()
                places = (index for index, row in enumerate(batch.rows) if row in rows)
                if field[:1] == ANY_KEY:
                    if named.isdisjoint(field[1:]):
                        batch.reject(dict.fromkeys(places, _MARKED_KEY))
                    continue
                holding = [index for index in places if _has_value_at(records[index], field)]
                batch.reject(dict.fromkeys(holding, Fault(reason, field[0])))

    def _paths_for(self, marked: list[FieldPath], batch: Batch) -> Paths:
        made = marks.followed(marked, batch.lineage, self._lifted)
        # A copy that is a column takes no other spelling: beside a true email_2, a second email is email_2_.
        header = set(batch.columns or ())
        made = [(paths.Exact(field[0]), *field[1:]) if field[0] in header else field for field in made]
        return paths.of_marks([*marked, *made])

    def _changed_leaf(self, name: str, column: pl.Series, rest: Paths) -> Changed:
        change = partial(tokens.encrypted, self.keys)
        if paths.only_search(rest):
            return searched_cells(column, rest, change, clue="{")
        if rest == paths.WHOLE and (made := tokens.encrypted_column(self.keys, column)) is not None:
            return made, {}
        return changed_cells(column, rest, change)


class Decrypt(_CipherStep):
    """Decrypts these fields, or every token. The values come back as text."""

    label = "decrypt"

    @property
    def secrets(self) -> Secrets:
        return Secrets(keys=self.keys, reveals=True)

    def __init__(
        self, fields: Fields = None, *, key_file: KeyFile | KeyRing, allow_missing: bool = False
    ) -> None:
        super().__init__(fields, key_file=key_file, allow_missing=allow_missing)
        self._expected = paths.of_marks(self._named)
        """Where a value must be a token. A name that is found deeper may never have been encrypted."""

    def _paths_for(self, marked: list[FieldPath], batch: Batch) -> Paths:
        return paths.of_marks(marked) or paths.WHOLE

    def _changed_leaf(self, name: str, column: pl.Series, rest: Paths) -> Changed:
        if paths.below(self._expected, name) and not paths.only_search(rest):
            return changed_cells(column, rest, self._change_for(name))
        return searched_cells(column, rest, self._change_for(name), clue=TOKEN_MARK)

    def _change_for(self, name: str) -> Change:
        return partial(tokens.decrypted, self.keys, bool(paths.below(self._expected, name)))


def _records_of(batch: Batch) -> Iterator[Record]:
    """Yield a batch's records, the first of them without making dicts of all."""
    yield from batch.part(slice(FIRST_RECORDS)).dicts()
    yield from batch.dicts()[FIRST_RECORDS:]


def _is_beyond_reach(column: Column, rest: Paths) -> bool:
    """Whether a column of JSON is proven to have no key that is searched for, even inside a string."""
    if column.values.dtype != frames.JSON or column.type is None or _may_reach(column.type, rest):
        return False
    return frames.comparable(column.values).str.contains(_NO_OBJECT_IN_A_STRING).all()


def _may_reach(kind: dt.DataType, rest: Paths) -> bool:
    if not paths.only_search(rest):
        return True
    if isinstance(kind, dt.Struct):
        return any(_may_reach(member, paths.below(rest, key)) for key, member in kind.fields.items())
    return _may_reach(kind.item, rest) if isinstance(kind, dt.List) else isinstance(kind, dt.Json | dt.Map)


def _as_given(batch: Batch, name: str, column: Column) -> pl.Series:
    """Return a field's values. Python's own are not made JSON first, as base64 would hide what bytes hold."""
    if batch.is_frame or column.values.dtype != frames.JSON:
        return column.values
    records = batch.dicts()
    having = records if column.indexes is None else map(records.__getitem__, column.indexes)
    return pl.Series([record[name] for record in having], dtype=pl.Object)


def _has_value_at(record: Record, field: FieldPath) -> bool:
    start = f"{paths.path_of(field)}."
    return any(f"{paths.path_of(path)}.".startswith(start) for path, _ in leaves(record))


def _field_paths(fields: Fields) -> list[FieldPath]:
    given = [fields] if isinstance(fields, str) else fields or ()
    return [tuple(each.split(".")) if isinstance(each, str) else tuple(each) for each in given]


def _described(field: Field, encrypted: Paths) -> Field:
    if paths.only_search(paths.below(encrypted, field.name)):
        return field
    return Field(
        field.name,
        field.type if field.type in ("array", "object") else "string",
        description=field.description,
        constraints=Constraints(field.constraints.required, field.constraints.unique),
    )


def encrypt(
    fields: Fields = None,
    *,
    key_file: KeyFile | KeyRing,
    allow_missing: bool = False,
    keep_clear: Fields = None,
) -> Step:
    """Return the step that encrypts fields: `encrypt(["email", "body.phone"], key_file="shop.key")`.

    A bare name is taken at any depth. Fields that earlier steps made from these are encrypted too, except
    those that `keep_clear` names.
    """
    return Encrypt(fields, key_file=key_file, allow_missing=allow_missing, keep_clear=keep_clear)


def decrypt(fields: Fields = None, *, key_file: KeyFile | KeyRing, allow_missing: bool = False) -> Step:
    """Return the step that decrypts these fields; without any, every token that it finds."""
    return Decrypt(fields, key_file=key_file, allow_missing=allow_missing)
