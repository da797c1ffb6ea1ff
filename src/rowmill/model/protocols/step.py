"""What a step must do."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from copy import copy
from typing import TYPE_CHECKING, Any, Literal, Self

from rowmill.model.batch import Batch
from rowmill.support.files import version_of

if TYPE_CHECKING:
    from rowmill.model.report import Report
    from rowmill.support.keys import KeyRing

FieldPath = tuple[str, ...]
"""A field's name, after those of the objects that it is in."""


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
    """If it is the first step, how an input is read that is TSV or JSON, or whose name tells nothing.
    Wherever it stands, a TSV output is written so."""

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
    redacts = False
    """Rejects and reports quote no value, though the step lets secret ones go to the sinks on purpose."""
    among_secrets = False
    """Set before `prepare`: the run redacts values, so none may go to a temporary file as it is."""

    def left_clear(self, marked: Sequence[FieldPath]) -> Sequence[FieldPath]:
        """Before the run, it is told which marked fields reach it in clear, and says which leave it so."""
        return marked

    def definition(self) -> tuple[object, ...]:
        """The step's name in a pipeline file, then its options and code, as the user declared them.

        Load ledgers and checkpoints store its digest, so a built-in step must give the same in every release.
        """
        return type(self), {name: each for name, each in vars(self).items() if name not in self.prepared}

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

    def unsupported_reason(self) -> str | None:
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
