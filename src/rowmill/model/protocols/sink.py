"""The protocol of a sink, which encodes batches, writes them and commits."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import Any, Generic, Literal, Self, TypeVar

from msgspec import Struct, field

from rowmill.model.batch import Batch, Origin
from rowmill.model.protocols.context import Context
from rowmill.model.reject import Reject

Payload = TypeVar("Payload")


class EncodedBatch(Struct, Generic[Payload]):
    """What a sink's encoder made of a batch, with the origin of each record that is in it."""

    payload: Payload
    origin: Origin
    rows: Sequence[int]


class WriteResult(Struct):
    """What a sink has learnt about its records since its last result. Counts are by table."""

    confirmed: Counter[str | None] = field(default_factory=Counter)
    """Records that the destination has taken."""
    refused: list[Reject] = []
    dropped: Counter[str | None] = field(default_factory=Counter)
    """Records left out on purpose, as the destination has them already."""

    @classmethod
    def for_all(cls, encoded: EncodedBatch[Any]) -> Self:
        """Confirm every record of a batch."""
        return cls(Counter({encoded.origin.table: len(encoded.rows)}))


class SinkSpec(Struct, frozen=True, kw_only=True):
    """What a sink needs from the engine, and what it guarantees. `open` may put another in its place."""

    commit: Literal["atomic", "streaming", "transient"]
    """`atomic`: nothing shows before the commit, and `abort` undoes everything. `streaming`: a confirmed
    record stays, as in a queue. `transient`: nothing is kept, as on stdout, so no run repeats another."""
    shape: Literal["records", "table", "typed"] = "records"
    """`records` may each have their own fields. A `table` gets frames that all have the same columns, which
    takes two passes without a schema. In a `typed` table, numbers do not become text either."""
    dialect: str | None = None
    """The kind of database that the sink is. It deals itself with the unheld values of that kind's source."""
    casts: bool = False
    """The destination's columns exist, and the sink casts text to their types."""
    nested: Literal["json", "arrays", "native"] = "json"
    """Which nested values a table has types for: none, lists of flat values, or all. The rest are JSON."""
    typed_columns: Collection[str] = ()
    """The existing columns that hold numbers or times."""
    text_columns: Collection[str] | None = None
    """The existing columns that hold text, if the sink leaves the reading of its other cells to detection."""
    known_columns: Collection[str] | None = None
    """The existing columns, if the sink adds others, whose types are then detected as for a new table."""
    surveys: bool = False
    """The sink is `Surveying`, so its batches wait until it has seen them all."""
    exact_decimals: bool = True
    """False if a decimal would be stored as text, so that a detected amount is better off as a float."""
    json_columns: Collection[str] = ()
    """Columns in which the destination needs nested values as JSON all the same."""
    json_typed: Collection[str] = ()
    """Columns whose own type is JSON, so that `1` and `"1"` are different values there."""
    refuses: bool = False
    """`write` may refuse single records, so batches must keep their raw text."""
    tables: Literal["one", "stored", "all"] = "one"
    """Which of a source's declared tables the sink keeps apart. Only `all` includes temporary ones."""
    holds_params: bool = False
    """The sink keeps the `params` of declared tables."""
    replaces: bool = False
    """The sink replaces a live table, in which a rejected record would be a deleted row."""
    may_shrink: bool = False
    """The user has let the sink's earlier records go, so an incremental run may replace them."""
    rolls: bool = False
    """The sink's class takes `part=LABEL`, and then adds files beside those of other parts."""
    tracks_loads: bool = False
    """The sink is `LoadTracking`, and should be asked about each input."""
    delivers: bool = True
    """False if records are only checked. A queue is acknowledged only if some sink delivers."""
    verb: Literal["delivered", "sent", "checked"] = "delivered"
    """The summary's word. A destination that confirms nothing has only been "sent" its records."""
    path: str | None = None
    """The local file or folder that the sink makes."""
    isolates_readers: bool = False
    """`path` may be an input of the run too, since its reader sees a snapshot."""
    sink_id: str | None = None
    """What tells this destination from others in a checkpoint's key, if the sink's name does not."""
    max_resent: int = 20_000
    """For a streaming sink, the most records between two checkpoints, and so sent again after a crash."""
    cpu_bound: bool = False
    """Encoding sets the pace, not the destination, so worker processes make the run faster."""
    small_batches: bool = False
    """The sink holds what it is given, so reading should leave little else in memory."""
    expected_names: Sequence[str] = ()
    """Fields that help a reader to find the header, in a pipeline without steps."""

    @property
    def atomic(self) -> bool:
        return self.commit == "atomic"

    @property
    def tabular(self) -> bool:
        return self.shape != "records"

    @property
    def typed(self) -> bool:
        return self.shape == "typed"


class Sink(ABC, Generic[Payload]):
    """Where records go. A plain sink has a `name` and a `spec`, and writes `encoder` and `write`.

    The engine calls `open`, any number of `write` and `flush`, then `prepare_commit` and `commit`; or
    `abort` at any point. By the time that `flush` returns, each record that was written must have been in
    exactly one result, as confirmed, refused or dropped.
    """

    name: str
    """The sink's name in messages. It holds no secret."""
    spec: SinkSpec

    def open(self, context: Context) -> None:
        """Connect, and fail if the destination cannot be used."""

    @abstractmethod
    def encoder(self) -> Callable[[Batch], Payload]:
        """Return a pure, picklable function. It rejects, on the batch, what the destination cannot hold."""

    @abstractmethod
    def write(self, encoded: EncodedBatch[Payload]) -> WriteResult:
        """Hand records to the destination. This blocks while too many are unconfirmed."""

    def flush(self) -> WriteResult:
        """Wait until every record that was written is confirmed or refused."""
        return WriteResult()

    def prepare_commit(self) -> None:
        """Do everything that can fail. No sink of a run commits until all have done this."""

    def commit(self) -> None:
        """Make the result final, and release the destination."""

    def abort(self) -> WriteResult:
        """Undo what can be undone, and give the last result. This must be quick, and must not raise."""
        return WriteResult()
