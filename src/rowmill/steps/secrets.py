"""How steps tell the planner about fields that must not leave a run in clear."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from msgspec import Struct

from rowmill.model.names import folded
from rowmill.model.protocols import FieldPath, Step

if TYPE_CHECKING:
    from rowmill.support.keys import KeyRing


class Secrets(Struct, frozen=True, kw_only=True):
    """What a step has to do with secret values. If any step has any, the run redacts all that it says."""

    marked: Sequence[FieldPath] = ()
    """Fields that this step, or a later one, must encrypt."""
    keys: KeyRing | None = None
    """The keys that encrypt the rejects' raw text."""
    reveals: bool = False
    """The step lets secret values go to the sinks on purpose, as `decrypt` does."""

    def __bool__(self) -> bool:
        return bool(self.marked or self.keys or self.reveals)


@runtime_checkable
class HandlesSecrets(Protocol):
    """A step that marks, encrypts or decrypts fields."""

    @property
    def secrets(self) -> Secrets: ...


@runtime_checkable
class MovesMarks(Protocol):
    """A step after which other fields are marked than before it."""

    def left_clear(self, marked: Sequence[FieldPath]) -> Sequence[FieldPath]:
        """Given the marked fields that reach the step in clear, return those that leave it so."""


@runtime_checkable
class WatchesSecrets(Protocol):
    """A step that takes extra care, at some cost, in a run with secrets."""

    among_secrets: bool
    """The planner sets this before `prepare`."""


def secrets_of(step: Step) -> Secrets:
    return step.secrets if isinstance(step, HandlesSecrets) else Secrets()


def with_new_names(marked: Sequence[FieldPath], names: Mapping[str, str]) -> Sequence[FieldPath]:
    """Return the marked fields after a renaming, given as old: new.

    An old name stays marked too, as a JSON record may spell it in a way that is not renamed.
    """
    new = {folded(old): name for old, name in names.items()}
    return [*marked, *((new[folded(first)], *rest) for first, *rest in marked if folded(first) in new)]
