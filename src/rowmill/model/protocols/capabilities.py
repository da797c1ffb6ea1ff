"""What only some sources, steps and sinks can do. A part has a capability by having its members."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, Protocol, Self, runtime_checkable

from msgspec import Struct

from rowmill.model.batch import Batch, Origin
from rowmill.model.protocols.content import Content, Loaded
from rowmill.model.protocols.context import Context
from rowmill.model.protocols.sink import EncodedBatch, WriteResult
from rowmill.model.report import Report
from rowmill.model.tables import Table


@runtime_checkable
class Versioned(Protocol):
    """A source or step that can tell whether the data that it reads has changed, as `--resume` must know."""

    def version(self) -> object:
        """Return anything that changes when the data does, or None if this input gives no way to tell."""


@runtime_checkable
class Addressable(Protocol):
    """A source or sink that is a queue. No run may both read and write one queue."""

    address: str | None
    """The queue's identity however its URL was spelt, known after `open`."""


# Sources


@runtime_checkable
class Acknowledging(Protocol):
    """A source that keeps what it has handed out until it is acknowledged, as a queue does."""

    needs_ack: bool
    """The broker's limit on messages in flight is reached, so the engine should commit and acknowledge."""

    def ack(self, position: object) -> None:
        """Let go of everything up to a split's `position`: it is durably delivered, or in the reject file.

        The engine calls this between splits or after the last, and may pass over positions.
        """


@runtime_checkable
class Seekable(Protocol):
    """A source that can start in the middle of its input, so that a resumed run need not read it all."""

    def cursor_of(self, origin: Origin) -> Any:
        """Return a little JSON for `seek`: the nearest place from which this stretch would be read again.

        The first stretch that has a cursor must be the first that the source gives after a `seek` to it.
        """

    def seek(self, cursor: Any) -> None:
        """Between `open` and `splits`: start at this cursor, which a run on the same `version` has saved."""


@runtime_checkable
class ReadsUrls(Protocol):
    """A source of remote objects, which an output of the same run must not replace."""

    def reads(self, url: str) -> bool:
        """Whether an output at this URL would replace part of the input. Valid after `open`."""


# Steps


@runtime_checkable
class Summarising(Protocol):
    """A step that puts counts in `batch.stats`, and has something to say about their sum."""

    def summarise(self, stats: Any, report: Report) -> None:
        """Add to the report's findings, charts or notes, or fail the run, after the last batch.

        Args:
            stats: The sum of the step's `batch.stats`; an empty Counter if there was none.
            report: The run's report. What is added must hold no record's value.
        """


@runtime_checkable
class Fittable(Protocol):
    """A step that learns from the first `spec.sample_size` records before it processes any."""

    def ends_sample(self, batch: Batch) -> bool:
        """Whether, with this batch, the sample is large enough already."""

    def fit(self, sample: Sequence[Batch]) -> Any:
        """Learn from the sample, and return the fitted parameters, which must be picklable."""

    def use_params(self, params: Any) -> None:
        """Take the parameters that a copy on another machine has fitted, in place of `fit`."""


@runtime_checkable
class Expanding(Protocol):
    """A step that may make far more records than it is given."""

    def pieces(self, batch: Batch) -> Iterator[Batch]:
        """Yield what `process` would return as one or more batches, each of whose counts balance."""


@runtime_checkable
class Portable(Protocol):
    """A step that needs more than a plain copy to run on another machine."""

    def portable(self) -> Self:
        """Return the copy. Its `spec.paths` are the files that it will read there."""


class Upsert(Struct, frozen=True):
    """A run in which a later record with the same key updates an earlier one."""

    key: tuple[str, ...]
    """The columns by which the sinks find a row. Empty if the schema's key will be theirs."""
    is_everywhere: bool
    """Every sink of the run upserts, so none needs a repeated key to be rejected."""


@runtime_checkable
class BeforeUpsert(Protocol):
    """A step that works differently if its records are upserted."""

    def expect_upsert(self, upsert: Upsert | None) -> None:
        """Take note of how the run upserts, or with None that no sink does.

        The engine calls this before `prepare`, and again after each commit of a followed run.
        """


# Sinks


@runtime_checkable
class Resumable(Protocol):
    """A sink that can carry on after a crash. Any other atomic sink starts again."""

    def checkpoint(self) -> Any:
        """Make what is confirmed durable, after `flush`, and return a little JSON for `resume`.

        Return None if the sink would have to start again after all.
        """

    def resume(self, context: Context, state: Any) -> bool:
        """Carry on from a checkpoint, in place of `open`. If this returns False, `open` follows."""

    def suspend(self) -> WriteResult:
        """Stop, in place of `abort`, but keep what `resume` needs."""


@runtime_checkable
class Staging(Protocol):
    """A sink that writes a local temporary file or folder, which a crash would leave behind."""

    temporary: str | None
    """The path of the temporary file or folder, known after `open`."""

    def clear(self, temporary: str | None) -> None:
        """Remove an earlier run's `temporary`. The engine calls this before `open`, or in its place."""


@runtime_checkable
class Recoverable(Protocol):
    """A sink that can find out, after a crash during its commit, whether the commit took effect."""

    def commit_token(self) -> Any:
        """Return a little JSON for `has_committed`, or None. The engine asks after `prepare_commit`."""

    def has_committed(self, context: Context, token: Any) -> bool:
        """Whether the commit took effect. If so `abort` follows, and otherwise `open`."""


@runtime_checkable
class SharingTransaction(Protocol):
    """A sink that commits or aborts as one with the run's other sinks in its database."""

    database_id: str
    """An id that is equal for sinks that share a transaction. It is never shown or stored."""

    def join(self, first: Self, context: Context) -> bool:
        """Take the transaction and id of `first` if it is in the same database, and say whether it is.

        Neither sink is open yet.
        """

    def load_rank(self, table: str | None) -> int:
        """Return 0, or a rank above those of the tables that this one refers to. Valid after `open`.

        Such a table gets its records just before the commit, when those of lower ranks have had theirs.
        """


@runtime_checkable
class LoadTracking(Protocol):
    """A sink that remembers which inputs it has had."""

    def loaded_part(self, content: Content, steps: str) -> Loaded | None:
        """Return what earlier runs delivered of this input, and remember the rest at the commit.

        `steps` is the digest of the steps. Raises if only the user can tell whether to load the input.
        """

    def note_limited_load(self, inputs: str) -> None:
        """Remember, in place of `loaded_part`, that the sink gets only the beginning of these inputs."""


@runtime_checkable
class Replacing(Protocol):
    """A sink whose commit may take the place of an earlier output."""

    def would_erase_records(self) -> bool:
        """Whether the earlier output has records, and shrinking it was not allowed.

        The engine asks after `open`, and only in a run that has read nothing.
        """


@runtime_checkable
class Upserting(Protocol):
    """A sink that may update rows by their key."""

    def upsert_key(self) -> Sequence[str] | None:
        """Return what `Upsert.key` describes, or None if the sink does not upsert. Valid after `open`."""


@runtime_checkable
class Succeeding(Protocol):
    """A sink of a followed run that must know what the sink of the commit before it has learnt."""

    def succeed(self, previous: Self) -> None:
        """Take over what the previous commit's sink has learnt. The engine calls this before `open`."""


@runtime_checkable
class Surveying(Protocol):
    """A sink that fits its destination to all the records of a commit, before it stores any."""

    def survey(self, encoded: EncodedBatch[Any]) -> None:
        """Look at a batch. The engine calls this for every batch of a commit, before the first `write`."""


@runtime_checkable
class RebuildsTables(Protocol):
    """A sink that drops and rebuilds declared tables."""

    replaced_tables: Collection[str]
    """The rebuilt tables that had rows, in which a rejected record would be a deleted row."""


@runtime_checkable
class FilePerTable(Protocol):
    """A sink that may write a local file for each table."""

    def files(self, tables: Sequence[Table]) -> list[str]:
        """Return the local files, or the folder, that the sink may replace."""
