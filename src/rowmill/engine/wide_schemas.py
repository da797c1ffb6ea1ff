"""Cuts the input into smaller batches where a schema has very many fields.

A check gives every record every field, so a megabyte of short JSON records could become gigabytes of cells.
"""

from collections.abc import Iterator, Sequence

from rowmill.engine.checkpoint.skipping import ResumeSkipper
from rowmill.model.protocols import Split, Step

MAX_CELLS = 4_000_000
MAX_UNCUT_WIDTH = 500
"""Up to this many fields, splits stay whole, so that workers can decode them."""


def cut_by_cells(splits: Iterator[Split | None], steps: Sequence[Step]) -> Iterator[Split | None]:
    """The same records, in splits that have at most `MAX_CELLS` cells once `steps` have made them rows."""
    width = max((len(step.expected_names) for step in steps), default=0)
    if width <= MAX_UNCUT_WIDTH:
        return splits
    return ResumeSkipper(0, max(MAX_CELLS // width, 1), replays=lambda: False)(splits)
