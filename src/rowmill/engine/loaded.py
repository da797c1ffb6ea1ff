"""Leaves out the records that a sink has from an earlier load of the same input, which may have grown."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Protocol, runtime_checkable

from msgspec import Struct, structs

from rowmill.engine.job import LineCounter
from rowmill.formats.base import Decoded
from rowmill.model.batch import Batch, Notes
from rowmill.model.errors import RowmillError
from rowmill.model.protocols import Content, Loaded, Split, Step
from rowmill.model.reject import Fault

_WHOLE_INPUT = sys.maxsize
_CUT = Fault("an earlier load ended inside this record, so the table may have its beginning")


class _Boundary(Struct, frozen=True):
    """The last line on which an earlier load found records, and their text as it was then."""

    line: int
    texts: list[bytes]
    rejects_cut_record: bool


@runtime_checkable
class Casting(Protocol):
    """A step whose reading of a cell depends on the earlier cells of its column."""

    def conventions_in(self, loaded: Batch) -> Notes:
        """Return the notes of `conventions` for records that the step will not be given."""


class LoadedInputs:
    """What each sink has of each input from earlier loads.

    Sources call `has_input` before each input's first split, and all splits then pass through `cut`.
    """

    def __init__(self, ask_sinks: Callable[[Content], list[Loaded | None]]) -> None:
        """Ask about each input through `ask_sinks`, which gives None for a sink that has nothing of it."""
        self._ask_sinks = ask_sinks
        self._last_lines: dict[str, list[int]] = {}
        """For an input that any sink has had, the last line that each sink has."""
        self._boundaries: list[_Boundary] = []
        """The boundaries in the present input that have not been reached."""
        self._common_line = 0
        """The last line of the present input that every sink has."""

    def has_input(self, content: Content) -> bool:
        """Ask the sinks about an input, and return True if none wants any of it."""
        self._require_boundaries_reached()
        self._name, lines = content.name, []
        for loaded in self._ask_sinks(content):
            if loaded is None or loaded.size == content.size:
                lines.append(0 if loaded is None else _WHOLE_INPUT)
                continue
            line, texts = _last_records(content.splits(loaded.size))
            if texts:
                self._boundaries.append(_Boundary(line, texts, loaded.rejects_cut_record))
            lines.append(line)
        self._common_line = min(lines)
        self._last_lines[content.name] = lines
        return self._common_line == _WHOLE_INPUT

    def new_part(self, sink: int, batch: Batch) -> Batch:
        """Return the records that this sink lacks. Another sink of the run may want the others too."""
        origin, lines = batch.origin, self._last_lines.get(batch.origin.source)
        if not lines or lines[sink] < origin.first_line:
            return batch
        return batch.part([index for index, row in enumerate(batch.rows) if origin.line(row) > lines[sink]])

    def cut(
        self, splits: Iterable[Split | None], steps: Sequence[Step], *, remembers: bool
    ) -> Iterator[Split | None]:
        """Leave out the records that every sink has. They do not count as read, but their conventions hold.

        If a step `remembers` keys, those records still go through the steps, marked `is_loaded`.
        """
        lines = LineCounter()
        for split in splits:
            if split is None or not self._boundaries:
                yield split
                continue
            batch = lines.decoded(split)
            new = self._without_loaded(batch)
            loaded = batch.part(slice(len(batch) - len(new)))
            if len(loaded) and steps and isinstance(steps[0], Casting):
                new.notes = new.notes | steps[0].conventions_in(loaded.part())
            if len(loaded) and remembers:
                loaded.origin = structs.replace(loaded.origin, is_loaded=True)
                yield Decoded(loaded, split.position)
            yield Decoded(new, split.position)
        self._require_boundaries_reached()

    def _without_loaded(self, batch: Batch) -> Batch:
        origin, cut_lines = batch.origin, set()
        for boundary in [each for each in self._boundaries if each.line <= _last_line(batch)]:
            self._boundaries.remove(boundary)
            if (texts := _texts_at(batch, boundary.line)) != boundary.texts:
                if not (boundary.rejects_cut_record and texts):
                    raise self._ended_inside(boundary)
                cut_lines.add(boundary.line)

        def is_wanted(line: int) -> bool:
            return line > self._common_line or line in cut_lines

        new = batch.part([index for index, row in enumerate(batch.rows) if is_wanted(origin.line(row))])
        new.rejects = [reject for reject in batch.rejects if is_wanted(reject.line)]
        new.dropped, new.notes = batch.dropped, batch.notes
        new.read += len(new.rejects) + new.dropped
        new.reject({index: _CUT for index, row in enumerate(new.rows) if origin.line(row) in cut_lines})
        return new

    def _require_boundaries_reached(self) -> None:
        if self._boundaries:
            raise self._ended_inside(self._boundaries[0])

    def _ended_inside(self, boundary: _Boundary) -> RowmillError:
        return RowmillError.public(
            f"{self._name} has grown since it was appended, but that load ended inside a line or a quoted "
            f"cell, at line {boundary.line:,}, so the table may hold a cut value. --skip-loaded sets that "
            "record aside and appends those after it; --reload appends the whole input again"
        )


def _last_line(batch: Batch) -> int:
    """Return the last line on which a record or reject begins, or 0 if there is none."""
    lines = [*map(batch.origin.line, batch.rows[-1:]), *(reject.line for reject in batch.rejects)]
    return max(lines, default=0)


def _texts_at(batch: Batch, line: int) -> list[bytes]:
    """Return the raw text of the records and rejects that begin on this line."""
    texts = [batch.origin.texts[row] for row in batch.rows if batch.origin.line(row) == line]
    texts += [reject.raw for reject in batch.rejects if reject.line == line]
    return [bytes(text).strip() for text in texts]


def _last_records(splits: Iterable[Split | None]) -> tuple[int, list[bytes]]:
    """Return the last line on which records begin, and their text. The line is 0 if there are none."""
    last = None
    for batch in map(LineCounter().decoded, filter(None, splits)):
        last = batch if len(batch) or batch.rejects else last
    return (0, []) if last is None else (_last_line(last), _texts_at(last, _last_line(last)))
