"""What happens to a source's splits before an executor gets them."""

from collections.abc import Iterator

from rowmill.engine.checkpoint.skipping import ResumeSkipper
from rowmill.engine.limit import RecordLimit
from rowmill.engine.loaded import LoadedInputs
from rowmill.engine.plan import Plan
from rowmill.model.protocols import Split

MAX_CELLS = 4_000_000
"""The most cells in a split of a wide schema.

A check gives every record every field, so a megabyte of short JSON could become gigabytes of cells.
"""
MAX_UNCUT_WIDTH = 500
"""Up to this many fields, splits stay whole, so that workers can decode them."""


class WantedSplits:
    """Leaves out what is past the limit or was delivered before, and cuts splits for a very wide schema."""

    def __init__(self, plan: Plan, loaded: LoadedInputs | None) -> None:
        self._steps, self._loaded = plan.shared_steps, loaded
        self._remembers = any(step.spec.ordered and step.spec.replays for step in plan.all_steps)
        self._width = max((len(step.spec.expected_names) for step in self._steps), default=0)
        self.skipper: ResumeSkipper | None = None
        """The filter for the records behind a checkpoint, if the run keeps one."""
        self.limit: RecordLimit | None = None
        if plan.settings.limit and not all(source.spec.tables == "built" for source in plan.sources):
            self.limit = RecordLimit(plan.settings.limit, is_queue=plan.reads_queue)

    def __call__(self, splits: Iterator[Split | None]) -> Iterator[Split | None]:
        if self.limit:
            splits = self.limit(splits)
        if self._loaded:
            splits = self._loaded.cut(splits, self._steps, remembers=self._remembers)
        if self.skipper:
            splits = self.skipper(splits)
        if self._width > MAX_UNCUT_WIDTH:
            splits = ResumeSkipper(0, max(MAX_CELLS // self._width, 1), replays=lambda: False)(splits)
        return splits

    @property
    def is_behind(self) -> bool:
        return bool(self.skipper and self.skipper.behind)
