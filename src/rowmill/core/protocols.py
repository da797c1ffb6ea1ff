"""What a source, a step and a sink must do. Counting, ordering and retry policy belong to the engine."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from copy import copy
from typing import TYPE_CHECKING, Any, Generic, Literal, Protocol, Self, TypeVar

from msgspec import Struct, field

from rowmill.core import leftovers
from rowmill.core.batch import Batch, Origin
from rowmill.core.files import identity_of, version_of
from rowmill.core.reject import Reject

if TYPE_CHECKING:
    from rowmill.core.keys import KeyRing
    from rowmill.core.report import Report
    from rowmill.core.tables import Session, Table

Payload = TypeVar("Payload")
FieldPath = tuple[str, ...]
"""A field's name, after those of the objects that it is in."""


class Public(str):
    """A note's topic whose items have no value outside quotes. A run with secrets shows no other's items."""


class Context(Struct, frozen=True):
    """What a run tells its sources and sinks."""

    notify: Callable[[str], None]
    """Tells the user something at once. Any thread may call it."""
    note: Callable[[str, Iterable[str]], None]
    """Adds items under a topic of the summary."""
    overwrite: bool = False
    timeout: float = 30
    """Seconds for which a server may be unreachable, silent or blocked."""
    expected_names: Sequence[str] = ()
    """The fields that a header should name."""
    has_input: Callable[[str, str], bool] | None = None
    """If set, a source asks it of each input, with its name and digest, and skips those that it affirms."""
    max_columns: int = 10_000
    one_input: bool = False
    """No other input of the run can bring other columns."""
    small_batches: bool = False
    """A step or sink would rather save memory than the fixed cost of a batch."""
    text_format: str | None = None
    """The first step's: see `Step.text_format`."""
    follow: bool = False
    """A queue that is empty waits for more, and gives None at least twice a second meanwhile."""
    acks_as_it_goes: bool = False
    """Otherwise a queue gets no `ack` until it has been drained."""
    only_looks: bool = False
    """No sink delivers, so a queue gets no `ack` at all."""
    tables: Sequence[Table] = ()
    """For sinks: what the sources declare."""
    conceals: bool = False
    """Raw text holds secrets, and must not be written to a temporary file as it is."""
    sessions: list[Session] = []
    """One list for the run. A database adds its own in `open`; a source reads it once `chunks` starts."""


class Chunk(Protocol):
    """A picklable piece of a source that begins and ends between records."""

    @property
    def position(self) -> object:
        """Where the source stands after this chunk."""

    @property
    def continues(self) -> bool:
        """The chunk does not know its line numbers: they follow on from those of the chunk before."""

    def decode(self) -> Batch:
        """A pure function; it may run in another process."""


class Source(ABC):
    name: str
    """For messages: holds no secret."""
    size: int | None = None
    """Bytes in all, where `open` can tell."""
    consumed = 0
    """Bytes of `size` that have been handed out."""
    paths: Sequence[str] = ()
    """The local files that it reads, known after `open`."""
    gains_from_workers = True
    """Decoding keeps one core busy, so that more processes are faster."""
    declares_tables = False
    """Known before `open`: each of its batches belongs to one of `tables`."""
    tables: Sequence[Table] = ()
    """Known after `open`."""
    place: str | None = None
    """What it reads, from any working folder, if running again would read that again. It is only hashed."""
    acknowledges = False
    """It is a queue, which keeps what it has handed out until `ack`."""
    needs_ack = False
    """Its queue will give no more until then, so the round should end when it next gives None."""
    address: str | None = None
    """Known after `open`: a queue's, the same however it was spelt. No sink of the run may have it too."""

    def open(self, context: Context) -> None:  # noqa: B027
        """Fail here for whatever can be known before a sink is touched."""

    def version(self) -> object:
        """After `open`: anything that changes when its records may have. None if there is no telling."""
        return None

    def reads(self, url: str) -> bool:
        """After `open`: whether an output at this URL would replace some of it. For files, see `paths`."""
        return False

    @abstractmethod
    def chunks(self) -> Iterator[Chunk | None]:
        """Chunks in order. None says that the source is waiting, so what came before should be delivered."""

    def ack(self, position: object) -> None:  # noqa: B027
        """Everything up to `position` is durably delivered, or safe in the reject file.

        It is called between chunks or after the last, perhaps long after. Positions may be passed over.
        """

    def close(self) -> None:  # noqa: B027
        """The last call, however the run ends, even if `open` failed. Quick, and never raises."""


class Step(ABC):
    label = "step"
    """For messages."""
    prepared: tuple[str, ...] = ()
    """Attributes that `prepare` makes and that cannot travel. An earlier run may have left them."""
    parallel = True
    """It can be pickled, and treats each batch alone. Otherwise it runs in the main process, in order."""
    resumes: Literal["anywhere", "replayed"] | None = None
    """After a crash, one that is not `parallel` can begin at any record, given its sample and what
    `remember` gave; or it must see the earlier records again. Otherwise the run cannot be resumed."""
    heavy = False
    """It is worth workers, whatever the source and sinks."""
    expected_names: Sequence[str] = ()
    """The fields that it will look for, which help to find a header if it is the first step."""
    text_format: str | None = None
    """If it is the first step, how an input is read that is TSV or JSON, or whose name tells nothing."""

    small_batches = False
    """Its work on a batch takes much memory."""
    sample_size = 0
    """A step that is not `parallel` may `study` this many records from the top before it is given any."""
    paths: Sequence[str] = ()
    """The local files that it reads."""

    marked: Sequence[FieldPath] = ()
    """Fields that must not leave in clear: a later step must encrypt those that a record has."""
    keys: KeyRing | None = None
    """If set, the run's rejects and reports quote no value, and these keys encrypt the rejects' raw text."""
    conceals = False
    """Rejects and reports quote no value, though the step lets secret ones go to the sinks on purpose."""

    def left_clear(self, marked: Sequence[FieldPath]) -> Sequence[FieldPath]:
        """Before the run, it is told which marked fields reach it in clear, and says which leave it so."""
        return marked

    def version(self) -> object:
        """Anything that changes when the data that it reads has."""
        return list(map(version_of, self.paths))

    def remember(self) -> Any:
        """For a checkpoint: a little JSON about the records so far, with none of their values."""
        return None

    def recall(self, memory: Any) -> None:  # noqa: B027
        """After `prepare` and any replay: take on what `remember` gave."""

    def prepare(self) -> None:  # noqa: B027
        """Called once in each process that runs the step."""

    def ends_sample(self, batch: Batch) -> bool:
        """Whether, with this batch, it has enough to study before `sample_size` is reached."""
        return False

    def study(self, sample: Sequence[Batch]) -> None:  # noqa: B027
        """The same records, however the input was cut into batches. What it does to them is not kept."""

    @abstractmethod
    def process(self, batch: Batch) -> Batch:
        """Every record that does not come out must be in the batch's rejects or counted as dropped."""

    def finish(self) -> Iterable[Batch]:
        """Records that a step which is not `parallel` makes at the end, counted as `added`."""
        return ()

    def account(self, report: Report) -> None:  # noqa: B027
        """After `finish`: it may add to the report's findings and charts, which count, and name no value."""

    # On a cluster, each worker prepares what `portable` gave. A shallow copy of that is `reset` for each
    # unit of the input. The step itself is never prepared: it is `reset`, merges the tallies, and finishes.

    def obstacle(self) -> str | None:
        """Why it cannot run on a cluster, and what to do."""
        return None if self.parallel else "may keep state: if it keeps none, mark it parallel"

    def portable(self) -> Self:
        """A copy for another machine. Its `paths` are those that `prepare` will read there."""
        twin = copy(self)
        twin.paths = ()
        for name in self.prepared:
            vars(twin).pop(name, None)
        return twin

    def lesson(self) -> Any:
        """What `study` has taught it."""
        return None

    def adopt(self, lesson: Any) -> None:  # noqa: B027
        """In place of `study`."""

    def reset(self) -> None:  # noqa: B027
        """Count from nothing, in new objects."""

    def tally(self) -> Any:
        """What `finish` and `account` need to know of the records since `reset`."""
        return None

    def merge(self, tally: Any) -> None:  # noqa: B027
        """Tallies come in the order of the input."""


class Parcel(Struct, Generic[Payload]):
    """A batch as one sink encoded it."""

    payload: Payload
    origin: Origin
    rows: Sequence[int]


class Receipt(Struct):
    """What a sink has learnt since its last receipt."""

    confirmed: Counter[str | None] = field(default_factory=Counter)
    """Records that the destination has taken, by table."""
    refused: list[Reject] = []
    dropped: Counter[str | None] = field(default_factory=Counter)
    """Records left out on purpose, as the destination has them already, by table."""

    @classmethod
    def for_all(cls, parcel: Parcel[Any]) -> Receipt:
        return cls(Counter({parcel.origin.table: len(parcel.rows)}))


class Sink(ABC, Generic[Payload]):
    """`open`, any number of `write` and `flush`, then `seal` and `commit`; or `abort`, at any point.

    Each record written appears in exactly one receipt, as confirmed, refused or dropped, by the time that
    `flush` returns. After a failure, `abort` gives the last receipt.
    """

    name: str
    """For messages: holds no secret."""
    path: str | None = None
    """The local file that it makes, if any."""
    atomic = False
    """`abort` undoes everything, even what was confirmed."""
    refuses = False
    """`write` may refuse single records, so parcels must keep their raw text."""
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

    def has_input(self, source: str, digest: str) -> bool:
        """Whether an earlier run delivered this input. If not, it is remembered at the commit."""
        return False

    def open(self, context: Context) -> None:
        """Fail here if the destination cannot be used."""

    @abstractmethod
    def encoder(self) -> Callable[[Batch], Payload]:
        """A pure, picklable function. It rejects, on the batch, what the destination cannot hold."""

    @abstractmethod
    def write(self, parcel: Parcel[Payload]) -> Receipt:
        """Hand records over. Blocks while too many are unconfirmed."""

    def flush(self) -> Receipt:
        """Wait until every record written is confirmed or refused."""
        return Receipt()

    def checkpoint(self) -> Any:
        """After `flush`: make all that is confirmed survive a crash, and give `resume` a little JSON.

        None says that it would have to start again.
        """
        return None if self.atomic else True

    def resume(self, context: Context, state: Any) -> bool:
        """In place of `open`: carry on from a checkpoint. If it cannot, `open` follows."""
        self.open(context)
        return True

    def suspend(self) -> Receipt:
        """In place of `abort`, after a checkpoint: keep what `resume` needs."""
        return self.abort()

    def seal(self) -> None:
        """Do all that can fail before the commit, which no sink makes until every sink is sealed."""

    def proof(self) -> Any:
        """After `seal`: a little JSON by which `has_committed` can tell, if there is any."""
        return identity_of(self.temporary)

    def has_committed(self, context: Context, proof: Any) -> bool:
        """Whether a commit that was broken off took effect. If so `abort` follows, and otherwise `open`."""
        return bool(identity_of(self.path) == proof)

    def clear(self, temporary: str | None) -> None:
        """Before `open`, or in its place: remove an earlier run's `temporary`."""
        leftovers.remove(temporary)

    def commit(self) -> None:
        """Make the result final and let go of the destination."""

    def abort(self) -> Receipt:
        """Undo what can be undone and let go of the destination. Quick, and never raises."""
        return Receipt()
