"""A dry run, which shows a pipeline's first records after each step, and opens no sink."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import closing

from msgspec import structs

from rowmill.connectors.discard import DiscardSink
from rowmill.engine.pipeline import Pipeline
from rowmill.engine.redaction import Redactor
from rowmill.engine.step_messages import marked_results
from rowmill.formats.base import Decoded
from rowmill.model import values
from rowmill.model.batch import Batch
from rowmill.model.message import HIDDEN
from rowmill.model.protocols import Context, Source, SourceSpec, Split, Step
from rowmill.model.protocols.step import KEEPS_STATE
from rowmill.steps.secrets import Secrets, secrets_of

READ, SHOWN = 100, 5


class Peek(Step):
    """Runs a step, and keeps as text the first records and rejects that come out of it."""

    spec = KEEPS_STATE

    def __init__(self, step: Step | None, redactor: Redactor | None = None, hidden: bool = False) -> None:
        """Wrap a step, or with None the source. `hidden` says that its records may have secrets in clear."""
        self._redactor, self._hidden = redactor, hidden
        self.secrets = Secrets(marked=secrets_of(step).marked if step else (), reveals=redactor is not None)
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
        if self._step:
            (batch,) = marked_results(self._step, batch, map(self._step.process, [batch]))
        if not self.spec.text_format:
            batch.validate_json()
        table = batch.origin.table
        first = batch.part(slice(0, max(SHOWN - self._shown[table], 0)))
        # Text of a step's own format need not be JSON.
        texts = first.raw_lines() if self.spec.text_format else list(map(values.lenient_line, first.dicts()))
        self._shown[table] += len(texts)
        if not self._hidden:
            prefix = f"{table}: " if table else ""
            self.lines += [prefix + text.decode() for text in texts]
        elif not self.lines:
            self.lines.append(HIDDEN)
        for reject in batch.rejects[before:][:SHOWN]:
            shown = self._redactor.reject(reject) if self._redactor else reject
            self.lines.append(f"rejected, line {shown.line:,}: {shown.fault}")
        self.count += len(batch)
        return batch


class _Beginning(Source):
    """A source cut down to the first records of each of its tables."""

    def __init__(self, source: Source) -> None:
        self.name, self.spec = source.name, SourceSpec(tables=source.spec.tables)
        self._source = source

    def open(self, context: Context) -> None:
        self._source.open(context)
        self.tables = self._source.tables

    def close(self) -> None:
        self._source.close()

    def splits(self) -> Iterator[Split]:
        waiting = {table.name or None for table in self.tables if not table.is_view}
        with closing(iter(self._source.splits())) as splits:  # type: ignore[type-var]
            for split in filter(None, splits):
                batch = split.decode()
                if batch.origin.table not in waiting:
                    continue
                first = batch.part(slice(0, READ))
                last = batch.origin.line(first.rows[-1]) if len(batch) > READ else None
                first.rejects = [each for each in batch.rejects if last is None or each.line < last][:READ]
                first.read += len(first.rejects)
                yield Decoded(first, None, split.continues)
                if first.read:
                    waiting.remove(batch.origin.table)
                if not waiting:
                    return


def dry_run(pipeline: Pipeline) -> tuple[Pipeline, list[Peek]]:
    """Return a pipeline to run in place of this one, and the `Peek` steps that will hold its results."""
    steps, redactor = [None, *pipeline.steps], pipeline.redactor
    last = max((index for index, step in enumerate(steps) if step and secrets_of(step)), default=0)
    last = len(steps) if redactor and redactor.left_clear else last
    peeks = [Peek(step, redactor, hidden=index < last) for index, step in enumerate(steps)]
    for first in pipeline.steps[:1]:
        peeks[0].spec = structs.replace(
            KEEPS_STATE, expected_names=first.spec.expected_names, text_format=first.spec.text_format
        )
    for step, peek in zip(pipeline.steps, peeks[1:], strict=True):
        peek.spec = structs.replace(peek.spec, schema=step.spec.schema)
    sources = [_Beginning(source) for source in pipeline.sources]
    trial = Pipeline(
        sources,
        DiscardSink(),
        steps=peeks,
        rejects=os.devnull,
        max_rejects="100%",
        limit=pipeline.settings.limit,
    )
    trial.redactor = redactor  # it knows the parts that the wrappers hide
    return trial, peeks
