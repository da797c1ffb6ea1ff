"""The protocol of a step, which changes, checks or filters batches."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from msgspec import Struct

from rowmill.model.batch import Batch
from rowmill.model.schema import Schema

FieldPath = tuple[str, ...]
"""A field's name, after the names of the objects that it is in."""


class StepSpec(Struct, frozen=True, kw_only=True):
    """What the planner must know of a step to decide where it runs."""

    ordered: str | None = None
    """Why the step must see every record, in order and in one process; worded to follow "the step NAME".
    None for a step that treats each batch alone, of which any process or thread may run a copy."""
    replays: bool = False
    """A resumed run can rebuild what the step remembers, by giving it the earlier records again."""
    sample_size: int = 0
    """How many records a `Fittable` step is fitted to before it processes any."""
    by_row: bool = False
    """The step works on lines or dicts, not on columns."""
    cpu_heavy: bool = False
    """The step alone is worth worker processes, whatever the source and the sinks are."""
    holds_table: bool = False
    """Preparing the step loads a table, so a local run keeps one copy, in the main process."""
    small_batches: bool = False
    """The step's work on a batch takes much memory."""
    expected_names: Sequence[str] = ()
    """The fields that the step looks for. Those of the first step help a reader to find the header."""
    schema: Schema | None = None
    """What the step checks records against. A reader of fixed-width text takes the widths from it."""
    text_format: str | None = None
    """The reader and writer, such as `logs`, that take the place of those of TSV and JSON."""
    paths: Sequence[str] = ()
    """The local files that the step reads."""


KEEPS_STATE = StepSpec(ordered="may keep state: if it keeps none, mark it parallel")
"""The spec of a step that remembers something from one batch to the next."""


class Step(ABC):
    """Changes, checks or filters batches. A plain step writes `process`, and nothing else.

    A step that counts something puts its counts in `batch.stats`, and is `Summarising`. The engine adds
    them up across workers, machines and checkpoints.
    """

    label = "step"
    """The step's name in messages."""
    spec = StepSpec()

    @abstractmethod
    def process(self, batch: Batch) -> Batch:
        """Return the batch, with each record that left it either rejected or counted as dropped."""

    def prepare(self) -> None:  # noqa: B027
        """Build what cannot be pickled. The engine calls this once in each process that runs the step."""

    def definition(self) -> tuple[object, ...]:
        """Return the step's name in a pipeline file, then its options and code, as the user declared them.

        Load ledgers and checkpoints store its digest, so a built-in step must give the same in every release.
        """
        return type(self), vars(self)
