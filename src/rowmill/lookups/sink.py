"""What every destination of a lookup shares: all rows are typed and checked before any goes anywhere."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import polars as pl
from msgspec import Struct, structs

from rowmill.connectors.sql.table_rows import TableRows
from rowmill.lookups.columns import guess_type, leading_zeros, read_column, type_of
from rowmill.lookups.model import TYPES, LoadOptions, Shape, checked_action, types_by_name
from rowmill.model import frames
from rowmill.model.batch import Batch, Origin
from rowmill.model.errors import RowmillError, UsageError, limit_would_replace, suggestion
from rowmill.model.message import Message, Public
from rowmill.model.names import match_names
from rowmill.model.protocols import Context, EncodedBatch, Sink, SinkSpec, WriteResult
from rowmill.model.reject import Fault
from rowmill.model.schema import Schema
from rowmill.model.values import quoted
from rowmill.schema.casts import dtype_of
from rowmill.support.interrupts import interruptible

MAX_CONFLICTS_SHOWN = 20


class Contents(Struct):
    """A whole upload, in which no key is twice."""

    action: str
    shape: Shape
    values: dict[str, pl.Series]
    given: dict[str, pl.Series]
    """The same cells before they were cast, for a sink that `sends_text`."""
    deletes: pl.Series
    source: str


class LookupSink(Sink[TableRows]):
    """By itself it only keeps what it has checked, as `contents`."""

    name = "the lookup"
    last_wins = False
    """A key may repeat with other values."""
    strips = False
    """Text loses the spaces around it."""
    sends_text = False
    """Cells are delivered as the text that they were given as."""

    def __init__(self, options: LoadOptions) -> None:
        self.options = options
        self.action = checked_action(options.action or ("inc" if options.action_field else "full"))
        self.last_wins = self.last_wins or self.action == "INC"
        self.spec = SinkSpec(
            commit="atomic",
            shape="typed",
            casts=True,
            refuses=True,
            replaces=True,
            may_shrink=options.allow_shrink or self.action == "INC",  # which keeps the other rows
            expected_names=list(filter(None, [options.key, options.action_field])),
        )
        self.stored: Shape | None = None
        """Set by `open`, where the destination can tell."""
        self._shape: Shape | None = None
        self._pieces: list[tuple[dict[str, pl.Series], dict[str, pl.Series], pl.Series]] = []
        self._batch_starts: list[tuple[int, Origin, Sequence[int]]] = []
        """For each piece: the index of its first row among all, its origin and its rows."""
        self._count = 0
        self._keys: set[object] = set()
        self._undecided: list[str] = []
        self._inherited: set[str] = set()
        """The columns whose types only the stored table tells."""

    def deliver(self, contents: Contents) -> None:
        """Called by `prepare_commit`."""
        self.contents = contents

    def unfit(self, given: dict[str, pl.Series]) -> dict[int, Fault]:
        """The rows that this destination cannot take."""
        return {}

    def open(self, context: Context) -> None:
        self.context = context
        is_full = self.action == "FULL" and self.spec.verb != "checked"
        if context.limit and is_full and not self.options.allow_shrink and self.may_exist():
            raise limit_would_replace(self.name)

    def may_exist(self) -> bool:
        """Whether there may be a lookup of this name already. Devo does not tell."""
        return True

    def upsert_key(self) -> Sequence[str] | None:
        return list(filter(None, [self.options.key])) if self.action == "INC" else None

    def encoder(self) -> Callable[[Batch], TableRows]:
        return TableRows.of

    def write(self, encoded: EncodedBatch[TableRows]) -> WriteResult:
        frame, absent = encoded.payload.frame, encoded.payload.absent
        if not frame.width and not encoded.rows:
            return WriteResult()
        given = frames.columns_of(frame)
        if self.strips:
            given = {name: frames.as_text(each).str.strip_chars() for name, each in given.items()}
        deletes, faults = self._deletes(given, frame.height)
        shape = self._shape = self._shape or self._settle_shape(given, encoded.payload.schema, deletes)
        found = match_names(list(shape.types), given)
        present = [name for name in found.values() if self.action == "FULL" or name not in absent]
        if len(present) < len(shape.types) and not deletes.all():
            raise RowmillError.public(
                f"{self.name} has {shape}, but rows to add have only {', '.join(present)}"
            )
        nothing = pl.Series(dtype=pl.String).clear(frame.height)
        given = {name: given[found[name]] if name in found else nothing for name in shape.types}
        values = {}
        for name, kind in shape.types.items():
            values[name], wrong = read_column(name, kind, given[name], self.context.warn)
            if name in self._inherited and kind.startswith(("int", "float")):
                wrong |= leading_zeros(name, kind, given[name])
            # Of a deletion, only the key matters.
            faults |= {
                index: fault for index, fault in wrong.items() if name == shape.key or not deletes[index]
            }
        if self.action == "INC":
            others = {name for column, name in found.items() if column != shape.key}
            faults |= _incomplete(encoded.payload.still_lacking(), others, deletes)
        keys = values[shape.key]
        is_empty = keys.str.strip_chars().fill_null("") == "" if keys.dtype == pl.String else keys.is_null()
        faults = (
            dict.fromkeys(is_empty.arg_true(), Fault("the key is empty", shape.key))
            | self.unfit(given)
            | faults
        )
        rows = encoded.rows
        if faults:
            kept = [index for index in range(frame.height) if index not in faults]
            values, given = (
                {name: each.gather(kept) for name, each in part.items()} for part in (values, given)
            )
            deletes, rows = deletes.gather(kept), [rows[index] for index in kept]
        self._pieces.append((values, given, deletes))
        self._batch_starts.append((self._count, structs.replace(encoded.origin, texts=()), rows))
        self._count += len(rows)
        rejects = [encoded.origin.reject(encoded.rows[index], fault) for index, fault in faults.items()]
        table, replaced = encoded.origin.table, self._replaced_by(values[shape.key])
        return WriteResult(Counter({table: len(rows) - replaced}), rejects, Counter({table: replaced}))

    def _replaced_by(self, keys: pl.Series) -> int:
        """How many records of an inc load these replace. Those count as dropped."""
        if self.action != "INC":
            return 0
        known = len(self._keys)
        self._keys.update(keys.to_list())
        return known + len(keys) - len(self._keys)

    def prepare_commit(self) -> None:
        with interruptible():
            contents = self._contents()
        self.deliver(contents)

    def _deletes(self, given: dict[str, pl.Series], size: int) -> tuple[pl.Series, dict[int, Fault]]:
        """Takes the action column out of `given`."""
        if (wanted := self.options.action_field) is None:
            return pl.repeat(False, size, eager=True), {}
        name = _column(wanted, "action field", given)
        texts = frames.as_text(given.pop(name)).fill_null("")
        words = texts.str.strip_chars().str.to_lowercase()
        unknown = (~words.is_in(["add", "delete"])).arg_true()
        faults = {index: Fault("not add or delete", name, quoted(texts[index])) for index in unknown}
        if self.action == "FULL":
            faults |= dict.fromkeys(
                (words == "delete").arg_true(), Fault("a deletion needs the action inc", name)
            )
        return words == "delete", faults

    def _settle_shape(self, given: dict[str, pl.Series], schema: Schema, deletes: pl.Series) -> Shape:
        stored = self.stored
        if len(schema.primary_key) > 1 and not self.options.key:
            raise UsageError(
                "a lookup has one key column, and the schema's primaryKey has several: pass --key"
            )
        if not (
            wanted := self.options.key or next(iter(schema.primary_key), None) or (stored and stored.key)
        ):
            raise UsageError.public(f"{self.name} needs --key: one of {', '.join(given)}")
        # A refresh keeps the stored spelling of each name, and its type.
        old = {
            spelling: name
            for name, spelling in match_names(list(stored.types) if stored else [], given).items()
        }
        told = {name: type_of(given[name], field) for name in given if (field := schema.field(name))}
        told |= types_by_name(self.options.types, list(given))
        kept = {name: stored.types[old[name]] for name in old} if stored else {}
        self._undecided = [name for name in given if self.options.detect_types and name not in told | kept]
        self._inherited = {old[name] for name in kept if name not in told}
        kinds = {name: type_of(column, None) for name, column in given.items()} | kept | told
        key = _column(wanted, "key", given)
        shape = Shape(old.get(key, key), {old.get(name, name): kind for name, kind in kinds.items()})
        if stored and self.action == "INC":
            completed = Shape(shape.key, stored.types | shape.types) if deletes.all() else shape
            if not completed.same_as(stored):
                raise RowmillError.public(
                    f"{self.name} has {stored}; an inc load cannot change that to {shape}"
                )
            return stored
        if stored:
            self.context.warn(
                Public("no longer in the lookup"), [name for name in stored.types if name not in shape.types]
            )
        return shape

    def _contents(self) -> Contents:
        if not (shape := self._shape or self.stored):
            raise RowmillError.public(f"the input of {self.name} is empty: it has not even a header")
        if not self._pieces:
            nothing = {name: pl.Series(dtype=dtype_of(TYPES[kind])) for name, kind in shape.types.items()}
            return Contents(self.action, shape, nothing, nothing, pl.Series(dtype=pl.Boolean), "nothing")
        values = {name: pl.concat([piece[0][name] for piece in self._pieces]) for name in shape.types}
        given = {
            name: pl.concat([frames.as_text(piece[1][name]) for piece in self._pieces])
            for name in (shape.types if self.sends_text else self._undecided)
        }
        deletes = pl.concat([piece[2] for piece in self._pieces])
        semicolons = any(origin.layout.separator == ";" for _, origin, _ in self._batch_starts)
        for name in self._undecided:
            if shape.types[name] == "str":
                texts = given[name] if name == shape.key else given[name].filter(~deletes)
                shape.types[name], why_text = guess_type(name, texts, semicolons=semicolons)
                if why_text:
                    self.context.add_finding(Public(f"{name}: {why_text}"))
                if name == shape.key and shape.types[name] == "float":  # 3.10 is not the key 3.1
                    shape.types[name] = "str"
                values[name] = read_column(name, shape.types[name], given[name])[0]
        if self._undecided:
            self.context.add_finding(
                Public(f"detected: {', '.join(f'{name} {shape.types[name]}' for name in self._undecided)}")
            )
        if values[shape.key].n_unique() < self._count:
            kept = self._without_repeats(shape.key, values, deletes)
            values, given = (
                {name: each.filter(kept) for name, each in part.items()} for part in (values, given)
            )
            deletes = deletes.filter(kept)
        sources = dict.fromkeys(origin.source for _, origin, _ in self._batch_starts)
        return Contents(self.action, shape, values, given, deletes, ", ".join(list(sources)[:3]))

    def _without_repeats(self, key: str, values: dict[str, pl.Series], deletes: pl.Series) -> pl.Series:
        keys = values[key]
        rows = frames.frame_of({f"_{name}": each for name, each in values.items()} | {"deletes": deletes})
        conflicts = (rows.to_struct().is_first_distinct() & ~keys.is_first_distinct()).arg_true()
        if len(conflicts) and not self.last_wins:
            first, second = (keys == keys[conflicts[0]]).arg_true()[0], conflicts[0]
            more = f", and {len(conflicts) - 1:,} more rows are like it" if len(conflicts) > 1 else ""
            raise RowmillError(
                Message(
                    "the key {} has different values at {} and {}{}",
                    quoted(str(keys[second])),
                    Public(self._line_of(first)),
                    Public(self._line_of(second)),
                    Public(more),
                )
            )
        kept = keys.is_last_distinct()
        self.context.warn(
            "keys that came again with other values, of which the last is taken",
            [
                Message("{} at {}", quoted(str(keys[index])), Public(self._line_of(index)))
                for index in conflicts.head(MAX_CONFLICTS_SHOWN)
            ],
        )
        self.context.warn(
            Public("rows that repeat a key, which is taken once"), [f"{len(kept) - kept.sum():,}"]
        )
        return kept

    def _line_of(self, index: int) -> str:
        at = bisect_right(self._batch_starts, index, key=lambda each: each[0]) - 1
        start, origin, rows = self._batch_starts[at]
        return f"line {origin.line(rows[index - start]):,} of {origin.source_of(rows[index - start])}"


def _incomplete(lacking: list[frozenset[str]], needed: set[str], deletes: pl.Series) -> dict[int, Fault]:
    reason = "is missing, and an inc load overwrites whole rows: give its value, or null"
    return {
        index: Fault(reason, min(lacked & needed))
        for index, lacked in enumerate(lacking)
        if lacked & needed and not deletes[index]
    }


def _column(wanted: str, role: str, given: dict[str, Any]) -> str:
    if not (name := match_names([wanted], given).get(wanted)):
        raise RowmillError(
            Message(
                "there is no column {} to be the {}: {}",
                Public(wanted),
                Public(role),
                suggestion(wanted, given),
            )
        )
    return name
