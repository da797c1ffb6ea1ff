"""Following marks through a batch's lineage, to the fields that were copied or renamed from marked ones."""

from collections.abc import Iterable, Iterator, Sequence

from rowmill.model.lineage import Copy, Lineage, Renaming
from rowmill.model.names import folded
from rowmill.model.protocols import FieldPath
from rowmill.steps import paths


def as_mark(field: FieldPath) -> FieldPath:
    """Return the mark for a field that a user named: a bare name takes its key at any depth."""
    return (paths.Deep.of(field[0]),) if len(field) == 1 else field


def covers(marks: Iterable[FieldPath], field: FieldPath) -> bool:
    """Whether the marks take the whole of this field."""
    return _left_at(marks, field) == paths.WHOLE


def followed(marks: Sequence[FieldPath], lineage: Lineage, lifted: Sequence[FieldPath]) -> list[FieldPath]:
    """Return a mark for each other field that was made from a marked one, except the `lifted` fields."""
    *_, last = _marks_by_stage(marks, lineage, lifted)
    return [field for field in last if not covers(marks, field)]


def noticed(
    marks: Sequence[FieldPath], lineage: Lineage, lifted: Sequence[FieldPath]
) -> Iterator[tuple[set[int], list[FieldPath]]]:
    """Yield each unmarked field that only some rows made from a marked value: those rows, and its places."""
    *stages, last = _marks_by_stage(marks, lineage, lifted)
    for index, (event, before) in enumerate(zip(lineage, stages, strict=True)):
        if not isinstance(event, Copy) or event.rows is None or covers(lifted, event.target):
            continue
        sources = zip(event.sources, event.rows, strict=True)
        if rows := {row for source, some in sources if covers(before, source) for row in some}:
            reached = [event.target]
            for later in lineage[index + 1 :]:
                reached = _after(later, reached, lifted, follows_noticed=True)
            yield rows, [field for field in reached if not covers([*marks, *last], field)]


def _marks_by_stage(
    marks: Sequence[FieldPath], lineage: Lineage, lifted: Sequence[FieldPath]
) -> Iterator[list[FieldPath]]:
    """The marks before each event, and after the last. `marks` has the names that fields have at the end."""
    named = [list(marks)]
    for event in reversed(lineage):
        named.insert(0, _before(event, named[0]) if isinstance(event, Renaming) else named[0])
    current = named[0]
    for event, named_after in zip(lineage, named[1:], strict=True):
        yield current
        current = _distinct([*named_after, *_after(event, current, lifted)])
    yield current


def _before(renaming: Renaming, marks: list[FieldPath]) -> list[FieldPath]:
    """A name that the renaming gave marks the field that got it, and not one that had it until then."""
    earlier = []
    for mark in marks:
        moved = [field for old, new in renaming.names.items() for field in _moved(mark, new, old)]
        was_taken = any(_moved(mark, old, new) for old, new in renaming.names.items())
        earlier += moved if moved and was_taken else [mark, *moved]
    return earlier


def _after(
    event: Copy | Renaming, marks: list[FieldPath], lifted: Sequence[FieldPath], follows_noticed: bool = False
) -> list[FieldPath]:
    if isinstance(event, Renaming):
        made = [
            field for mark in marks for old, new in event.names.items() for field in _moved(mark, old, new)
        ]
        # An old name stays marked, as JSON may spell it in a way that was not renamed; unless it is reused.
        reused = set(map(folded, event.names)) & set(map(folded, event.names.values()))
        marks = [mark for mark in marks if folded(mark[0]) not in reused]
    elif (event.rows is None or follows_noticed) and any(_reads(source, marks) for source in event.sources):
        made = [event.target]
    else:
        made = []
    return [*marks, *(field for field in made if not covers(lifted, field))]


def _moved(mark: FieldPath, old: str, new: str) -> list[FieldPath]:
    """What a mark becomes when the top-level field `old` is called `new`. Empty if it is not about `old`."""
    if covers([mark], (old,)):
        return [(new,)]
    return [(new, *mark[1:])] if folded(mark[0]) == folded(old) and len(mark) > 1 else []


def _reads(source: FieldPath, marks: list[FieldPath]) -> bool:
    """Whether the source is marked, or is an object into which a marked path leads."""
    return not paths.only_search(_left_at(marks, source))


def _distinct(marks: list[FieldPath]) -> list[FieldPath]:
    """Marks that are equal as tuples may differ in how deep they reach."""
    return list({(mark, paths.of_marks([mark])): mark for mark in marks}.values())


def _left_at(marks: Iterable[FieldPath], field: FieldPath) -> paths.Paths:
    left = paths.of_marks(marks)
    for key in field:
        left = paths.below(left, key)
    return left
