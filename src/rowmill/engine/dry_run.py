"""A pipeline's first records after each step. No sink is opened, and nothing is written."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import closing

from rowmill.connectors.discard import DiscardSink
from rowmill.core import values
from rowmill.core.batch import Batch
from rowmill.core.protocols import Chunk, Context, Source, Step
from rowmill.engine.pipeline import Pipeline
from rowmill.engine.secrecy import HIDDEN, Secrecy, handles_secrets
from rowmill.formats.base import Decoded

READ, SHOWN = 100, 5


class Peek(Step):
    """Runs a step, and keeps as text the first records and rejects that come out of it."""

    parallel = False

    def __init__(self, step: Step | None, secrecy: Secrecy | None = None, hidden: bool = False) -> None:
        """`hidden` says that its records may have secrets in clear."""
        self._secrecy, self._hidden, self.conceals = secrecy, hidden, secrecy is not None
        self.marked = step.marked if step else ()
        self._step = step
        self.label = step.label if step else "source"
        self.count = 0
        self._shown = Counter[str | None]()
        self.lines: list[str] = []

    def prepare(self) -> None:
        if self._step:
            self._step.prepare()

    def process(self, batch: Batch) -> Batch:
        before = len(batch.rejects) if self._step else 0
        batch = self._step.process(batch) if self._step else batch
        if not self.text_format:
            batch.settle()
        table = batch.origin.table
        first = batch.part(slice(0, max(SHOWN - self._shown[table], 0)))
        # Text of a step's own format need not be JSON.
        texts = first.raw_lines() if self.text_format else list(map(values.lenient_line, first.dicts()))
        self._shown[table] += len(texts)
        if not self._hidden:
            self.lines += [f"{table}: " * bool(table) + text.decode() for text in texts]
        elif not self.lines:
            self.lines.append(HIDDEN)
        for reject in batch.rejects[before:][:SHOWN]:
            shown = self._secrecy.reject(reject) if self._secrecy else reject
            self.lines.append(f"rejected, line {shown.line:,}: {shown.fault}")
        self.count += len(batch)
        return batch


class _Beginning(Source):
    def __init__(self, source: Source) -> None:
        self.name, self.declares_tables = source.name, source.declares_tables
        self._source = source

    def open(self, context: Context) -> None:
        self._source.open(context)
        self.tables = self._source.tables

    def close(self) -> None:
        self._source.close()

    def chunks(self) -> Iterator[Chunk]:
        waiting: set[str | None] = {table.name for table in self.tables if not table.is_view} or {None}
        with closing(iter(self._source.chunks())) as chunks:  # type: ignore[type-var]
            for chunk in filter(None, chunks):
                batch = chunk.decode()
                if batch.origin.table not in waiting:
                    continue
                first = batch.part(slice(0, READ))
                last = batch.origin.line(first.rows[-1]) if len(batch) > READ else None
                first.rejects = [each for each in batch.rejects if last is None or each.line < last][:READ]
                first.read += len(first.rejects)
                yield Decoded(first, None, chunk.continues)
                if first.read:
                    waiting.remove(batch.origin.table)
                if not waiting:
                    return


def dry_run(pipeline: Pipeline) -> tuple[Pipeline, list[Peek]]:
    """A pipeline to run in its place, and what will hold the results."""
    steps, secrecy = [None, *pipeline.steps], pipeline.secrecy
    last = max((place for place, step in enumerate(steps) if step and handles_secrets(step)), default=0)
    last = len(steps) if secrecy and secrecy.left_clear else last
    peeks = [Peek(step, secrecy, hidden=place < last) for place, step in enumerate(steps)]
    for first in pipeline.steps[:1]:
        peeks[0].expected_names, peeks[0].text_format = first.expected_names, first.text_format
    sources = [_Beginning(source) for source in pipeline.sources]
    return Pipeline(sources, DiscardSink(), steps=peeks, rejects=os.devnull, max_rejects="100%"), peeks
