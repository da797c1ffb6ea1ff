"""`peek`: a pipeline from a sample of the input to a profile."""

import os
import re
from collections.abc import Iterator
from typing import Any

from rowmill.config.options import parse_options
from rowmill.connectors.read_options import refuse_unused_options
from rowmill.engine.peek import guesses
from rowmill.engine.peek.command import flags_of, load_command
from rowmill.engine.peek.profile_sink import ProfileSink
from rowmill.engine.peek.result import Column, Peek, Problem
from rowmill.engine.peek.sample import Sample
from rowmill.engine.pipeline import Pipeline, make_source
from rowmill.engine.profile import ColumnProfile
from rowmill.formats.base import ReadOptions, format_of
from rowmill.formats.json import wrapped_key
from rowmill.model.errors import UsageError
from rowmill.model.report import Report

FIRST_LINES = 8
MAX_LINE_LENGTH = 500


def peek(input: Any, *, all: bool = False, **settings: Any) -> Peek:
    """Look at an unknown input, and return its format, first records, columns and problems.

    It writes nothing, and a queue keeps its messages.

    Args:
        input: One input, as `load` takes it.
        all: Read every record, in place of a sample.
        settings: Reading options, such as `sheet`; and `schema` and `timeout`.

    Example:
        for column in rowmill.peek("orders.csv").columns:
            print(column.name, column.type, column.nulls)
    """
    peeking = Peeking(input, all=all, **settings)
    return peeking.result(peeking.pipeline.run())


class Peeking:
    """One look at an input. Run its `pipeline`, and give the report to `result`."""

    def __init__(
        self, input: Any, *, all: bool, schema: Any = None, timeout: float = 30, **reading: Any
    ) -> None:
        max_columns = parse_options(ReadOptions, reading, "peek").max_columns
        self._given = os.fspath(input) if isinstance(input, str | os.PathLike) else None
        self._reading, self._schema = reading, schema
        if reading.get("format") or format_of(self._given or ""):
            refuse_unused_options([input], reading)
        source = make_source(input, **reading)
        if not source.spec.takes_steps:
            raise UsageError(f"peek cannot tell the tables of {source.name} apart: name one table")
        self._sample, self._sink = Sample(source, whole=all), ProfileSink()
        self.pipeline = Pipeline(
            self._sample,
            self._sink,
            schema=schema,
            rejects=os.devnull,
            max_rejects="100%",
            detect_types=True,
            timeout=timeout,
            max_columns=max_columns,
        )
        if self.pipeline.redactor:
            raise UsageError("the schema marks fields as secret, and peek shows values: leave out --schema")

    def result(self, report: Report) -> Peek:
        sample, profile, first = self._sample, self._sink, self._sample.first
        problems = list(self._problems(report))
        is_stopped = any(problem.kind in ("question", "error") for problem in problems)
        options = self._reading | sample.needed
        options |= {"schema": os.fspath(self._schema)} if isinstance(self._schema, str | os.PathLike) else {}
        total, is_total_exact = self._total(report)
        is_throughout = first is not None and first.is_spread
        return Peek(
            source=sample.name,
            bytes=sample.size or sample.source.size,
            format=(format := self._format()),
            dialect=self._dialect(),
            sample=("throughout" if is_throughout else "beginning") if sample.is_partial else None,
            read=report.read,
            rejected=report.rejected,
            profiled=profile.records,
            total=total,
            is_total_exact=is_total_exact,
            first_lines=self._first_lines() if is_stopped else [],
            first_records=self._sink.first,
            columns=[_column(name, each, profile.records) for name, each in profile.columns.items()],
            problems=problems,
            options={name: value for name, value in options.items() if name != "http_header"},
            command=None if self._given is None else load_command(self._given, options, format),
        )

    def _first_lines(self) -> list[str]:
        first = self._sample.first
        text = guesses.text_of_head(self._sample.head, first.options.encoding if first else None)
        lines = re.split(r"\r\n|\r|\n", text.rstrip("\r\n"), maxsplit=FIRST_LINES) if text else []
        return [line[:MAX_LINE_LENGTH] for line in lines[:FIRST_LINES]]

    def _format(self) -> str | None:
        """Return the format. Only the reader tells JSON's layouts apart, and only the name a workbook's."""
        if (first := self._sample.first) is None:
            return None
        named = first.options.format or format_of(self._sample.path)
        found = first.batches[0].origin.layout.format if first.batches else named
        return found if found in ("json", "jsonl") else named

    def _dialect(self) -> dict[str, Any]:
        sample, first = self._sample, self._sample.first
        found: dict[str, Any] = {"files": len(sample.paths)} if len(sample.paths) > 1 else {}
        if first is None:
            return sample.facts
        options = first.options
        found |= {"encoding": options.encoding, "records key": options.records_key}
        if separator := first.batches and first.batches[0].origin.layout.separator:
            found |= {"separator": separator, "quote": options.quote, "escape": options.escape}
        return {name: value for name, value in (found | sample.facts).items() if value not in (None, [])}

    def _total(self, report: Report) -> tuple[int | None, bool]:
        """Return how many records the input has, and whether that is known or estimated."""
        first = self._sample.first
        if not self._sample.is_partial:
            return report.read, True
        if first and first.excerpt and not first.error:
            return int(float(f"{report.read * first.excerpt.file_size / first.excerpt.size:.2g}")), False
        return (first.total, True) if first and first.total else (None, False)

    def _problems(self, report: Report) -> Iterator[Problem]:
        sample = self._sample
        excerpt = sample.first and sample.first.excerpt
        relocated = excerpt.relocated if excerpt else str
        for question in sample.questions:
            yield Problem("question", question.message, guess=question.guess)
        if sample.error:
            yield Problem("error", relocated(sample.error))
        for reason in report.reasons:
            byte = excerpt.offset_of(reason.line) if excerpt else None
            place = f"line {reason.line:,}" if byte is None else f"byte {byte:,}"
            place += f" of {reason.source}" if reason.source != sample.name else ""
            detail = f": {relocated(reason.detail)}" if reason.detail else ""
            message = f"{reason.kind} (first at {place}{detail})"
            line = reason.line if byte is None else None
            yield Problem("reject", message, count=reason.count, line=line, byte=byte)
        for note in (*report.notes, *report.notices, *self._doubts(report)):
            yield Problem("note", relocated(note))

    def _doubts(self, report: Report) -> Iterator[str]:
        """Yield the signs that an input which a load would accept is not read as it is meant."""
        sample = self._sample
        if sample.needed.get("format") == "csv" and len(self._sink.columns) == 1:
            yield (
                "read as CSV, it has only one column. If it should have more, pass --separator, "
                "--format fixed with a --schema, or --format lines with a --pattern"
            )
        is_one_object = report.read == 1 and sample.first and not sample.first.options.records_key
        if is_one_object and (key := wrapped_key(sample.head, deep=True)):
            (flag,) = flags_of("records_key", key)
            yield f"its one record has objects inside, which {flag} reads as records"


def _column(name: str, profile: ColumnProfile, records: int) -> Column:
    """Empty text is a value here, as it is in a table, and unlike on the report's page."""
    bounds = profile.shown_bounds
    least, greatest = (bounds[0], bounds[1]) if bounds else (None, None)
    if profile.empty_texts:
        least, greatest = "", greatest or ""
    nulls = records - profile.filled - profile.empty_texts
    distinct = profile.distinct + bool(profile.empty_texts)
    kind = ", ".join(profile.types) or profile.declared_type
    return Column(name, kind, nulls, distinct, profile.is_distinct_exact, least, greatest)
