"""What a sink must do."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar, runtime_checkable

from msgspec import Struct, field

from rowmill.model.batch import Batch, Origin
from rowmill.model.protocols.content import Content, Loaded
from rowmill.model.protocols.context import Context
from rowmill.model.reject import Reject
from rowmill.support import temp_files
from rowmill.support.files import identity_of

if TYPE_CHECKING:
    from rowmill.model.tables import Table

Payload = TypeVar("Payload")


class EncodedBatch(Struct, Generic[Payload]):
    """A batch as one sink encoded it."""

    payload: Payload
    origin: Origin
    rows: Sequence[int]


class WriteResult(Struct):
    """What a sink has learnt since its last result."""

    confirmed: Counter[str | None] = field(default_factory=Counter)
    """Records that the destination has taken, by table."""
    refused: list[Reject] = []
    dropped: Counter[str | None] = field(default_factory=Counter)
    """Records left out on purpose, as the destination has them already, by table."""

    @classmethod
    def for_all(cls, encoded: EncodedBatch[Any]) -> WriteResult:
        return cls(Counter({encoded.origin.table: len(encoded.rows)}))


class Sink(ABC, Generic[Payload]):
    """`open`, any number of `write` and `flush`, then `prepare_commit` and `commit`; or `abort`.

    Each record written appears in exactly one result, as confirmed, refused or dropped, by the time that
    `flush` returns. After a failure, `abort` gives the last result.
    """

    name: str
    """For messages: holds no secret."""
    path: str | None = None
    """The local file that it makes, if any."""
    atomic = False
    """`abort` undoes everything, even what was confirmed."""
    refuses = False
    """`write` may refuse single records, so encoded batches must keep their raw text."""
    gains_from_workers = True
    """False where the destination, not this machine, sets the pace."""
    tabular = False
    """It needs frames that all have the same columns. Without a schema, that takes the engine two passes."""
    typed = False
    """Its columns have types, so numbers should not become text."""
    casts = False
    """Known after `open`: its columns exist, and it casts text to their types."""
    replaces = False
    """It replaces a live table, where a rejected record would be a deleted one."""
    replaced_tables: Collection[str] = ()
    """The declared tables of which that has turned out to be true."""
    many_tables = False
    """It keeps the records of declared tables apart. Any other sink can take only one table."""
    temporary_tables = False
    """It takes the records of temporary tables, which any other sink counts as dropped."""
    holds_params = False
    """It keeps the `params` of declared tables. Otherwise the summary says that they were left out."""
    small_batches = False
    """It holds what it is given, so reading should leave little behind."""
    remembers_inputs = False
    verb = "delivered"
    """For the summary: a destination that confirms nothing has only been "sent" its records."""
    expected_names: Sequence[str] = ()
    """Fields that help to find a header, in a pipeline without steps."""

    address: str | None = None
    """See `Source.address`."""
    delivers = True
    """False where records are only checked. If no sink delivers, no queue is acknowledged."""
    transient = False
    """It keeps nothing, as stdout does, so running again repeats nothing."""
    window = 20_000
    """Unless it is `atomic`: the most records between two checkpoints, and so repeated after a crash."""
    temporary: str | None = None
    """Known after `open`: the local file or folder that a crash would leave behind."""
    rolls = False
    """Its class takes `part=LABEL`, and then adds files of that name beside those of other parts."""
    remake: Callable[..., Sink[Any]] | None = None
    """Makes another like it. The engine sets it."""

    @property
    def place(self) -> str:
        """Tells it from other destinations. It is only hashed."""
        return self.name.removeprefix(self.path or "")

    def files(self, tables: Sequence[Table]) -> list[str]:
        """The local files and folders that it may replace."""
        return [self.path] if self.path else []

    def loaded_part(self, content: Content, steps: str) -> Loaded | None:
        """What earlier runs delivered of this input. The rest is remembered at the commit.

        `steps` is the digest of the run's steps. Raises if only the user can tell whether to load it.
        """
        return None

    def open(self, context: Context) -> None:
        """Fail here if the destination cannot be used."""

    @abstractmethod
    def encoder(self) -> Callable[[Batch], Payload]:
        """A pure, picklable function. It rejects, on the batch, what the destination cannot hold."""

    @abstractmethod
    def write(self, encoded: EncodedBatch[Payload]) -> WriteResult:
        """Hand records over. Blocks while too many are unconfirmed."""

    def flush(self) -> WriteResult:
        """Wait until every record written is confirmed or refused."""
        return WriteResult()

    def checkpoint(self) -> Any:
        """After `flush`: make all that is confirmed survive a crash, and give `resume` a little JSON.

        None says that it would have to start again.
        """
        return None if self.atomic else True

    def resume(self, context: Context, state: Any) -> bool:
        """In place of `open`: carry on from a checkpoint. If it cannot, `open` follows."""
        self.open(context)
        return True

    def suspend(self) -> WriteResult:
        """In place of `abort`, after a checkpoint: keep what `resume` needs."""
        return self.abort()

    def prepare_commit(self) -> None:
        """Do all that can fail before the commit, which no sink makes until every sink is sealed."""

    def proof(self) -> Any:
        """After `prepare_commit`: a little JSON by which `has_committed` can tell, if there is any."""
        return identity_of(self.temporary)

    def has_committed(self, context: Context, proof: Any) -> bool:
        """Whether a commit that was broken off took effect. If so `abort` follows, and otherwise `open`."""
        return bool(identity_of(self.path) == proof)

    def clear(self, temporary: str | None) -> None:
        """Before `open`, or in its place: remove an earlier run's `temporary`."""
        temp_files.remove(temporary)

    def commit(self) -> None:
        """Make the result final and let go of the destination."""

    def abort(self) -> WriteResult:
        """Undo what can be undone and let go of the destination. Quick, and never raises."""
        return WriteResult()


@runtime_checkable
class Replacing(Protocol):
    """A sink whose commit may take the place of an earlier output."""

    def would_erase_records(self) -> bool:
        """Whether the earlier output has records, and shrinking it was not allowed.

        The engine asks after `open`, and only in a run that has read nothing.
        """
