"""The source that peek reads: some or all of another source, with a guess wherever a load would stop."""

from collections.abc import Generator, Iterator
from contextlib import ExitStack
from typing import Any

from msgspec import Struct, structs

from rowmill.engine.job import size_of
from rowmill.engine.limit import RecordLimit
from rowmill.engine.peek import guesses
from rowmill.engine.peek.attempt import MAX_BYTES, MAX_RECORDS, Attempt
from rowmill.engine.peek.replay import Replay
from rowmill.formats.base import Decoded, Input, ReadOptions, format_of, reader_format
from rowmill.formats.json import wrapped_key
from rowmill.model.errors import RowmillError, UsageError
from rowmill.model.protocols import Context, Source, SourceSpec, Split
from rowmill.model.protocols.capabilities import Acknowledging

MAX_FILES = 100
MAX_MESSAGES = 100
"""How many of a queue's messages are looked at. The broker may count each look as a delivery."""


class Question(Struct, frozen=True):
    """The message with which a load would stop, and the options with which peek has gone on."""

    message: str
    guess: dict[str, Any]


class _Enough(Exception):
    """Ends the source's splits from inside them, once the sample is complete."""


class Sample(Source):
    """Gives the records of a source that are worth a look. It is not `Acknowledging`, whatever that is."""

    def __init__(self, source: Source, *, whole: bool) -> None:
        self.name, self.spec = source.name, SourceSpec(cpu_bound=True)
        self.source, self._whole = source, whole
        self.facts: dict[str, object] = {}
        """What has been said of the first file, through `Context.describe`."""
        self.first: Attempt | None = None
        """How the first file was read. None for a source that has no files."""
        self.head = b""
        self.path = ""
        self.needed: dict[str, Any] = {}
        """The options that a load needs besides those that were given."""
        self.questions: list[Question] = []
        self.error: str | None = None
        """What has stopped the reading, and would stop a load."""
        self.is_partial = False
        self.files = self._bytes = self._records = 0

    def open(self, context: Context) -> None:
        self._context = context = structs.replace(
            context, describe=self._describe, inspect_input=self._inspect
        )
        if not self._whole:
            limit = MAX_MESSAGES if isinstance(self.source, Acknowledging) else MAX_RECORDS
            self._context = structs.replace(context, limit=limit, small_batches=True, as_columns=False)
        self.source.open(self._context)
        self.size, self.paths = self.source.size, self.source.paths

    def close(self) -> None:
        self.source.close()

    def splits(self) -> Iterator[Split | None]:
        splits, limit = self.source.splits(), self._context.limit
        others = RecordLimit(limit, is_queue=False) if limit else None
        try:
            for split in splits:
                self.consumed = self.source.consumed
                if self.files or others is None:
                    yield split
                    continue
                yield from others(iter([split]))  # of a queue, a lookup or Python's objects
                if others.is_reached:
                    raise _Enough
        except _Enough:
            self.is_partial = True
        except RowmillError as error:
            if not self.head or isinstance(error, UsageError):
                raise
            self.error, self.is_partial = str(error), True
        finally:
            if isinstance(splits, Generator):
                splits.close()

    def _describe(self, name: str, value: object) -> None:
        if self.first is None:
            self.facts[name] = value

    def _inspect(
        self, data: Input, path: str, options: ReadOptions, context: Context
    ) -> Iterator[Split | None]:
        """Yield the splits of one file."""
        is_full = self.files >= MAX_FILES or self._bytes >= MAX_BYTES or self._records >= MAX_RECORDS
        if not self._whole and (is_full or self.is_partial):
            raise _Enough
        self.files += 1
        with ExitStack() as cleanup:
            replay = Replay(data, cleanup)
            attempt = self._settled_attempt(data, replay, path, options, context)
            replay.forget()
            if self.first is None:
                self.first, self.path = attempt, path
                self.facts |= attempt.facts
            self._bytes += replay.size
            self._records += sum(map(size_of, attempt.batches)) if replay.is_file else 0
            yield from map(Decoded, attempt.batches)
            if self._whole and attempt.rest:
                for split in attempt.rest:
                    data.consumed = max(data.consumed, replay.consumed)
                    yield split
            else:
                self.is_partial |= attempt.is_partial
            for topic, items in attempt.notes:
                context.warn(topic, items)
            if attempt.error:
                raise attempt.error

    def _settled_attempt(
        self, data: Input, replay: Replay, path: str, options: ReadOptions, context: Context
    ) -> Attempt:
        """Return the first attempt that raises no question, or for whose question there is no guess.

        Only the first file gets guesses. A load gives its options to all files, so a guess for a later one
        would change what has been shown of those before it.
        """
        head = replay.head()
        options, named = structs.replace(options, **self.needed), format_of(path)
        by_content = guesses.format_by_content(head)
        if not (options.format or named):
            if not by_content:
                raise RowmillError.public(f"{data.name} is neither text nor in a format that rowmill reads")
            if self.first:
                raise RowmillError.public(f"the name of {data.name} does not tell its format: leave it out")
            self.needed |= by_content
            if by_content["format"] == "json" and not options.records_key and (key := wrapped_key(head)):
                message = f"{data.name} is one JSON object with objects inside, which may be the records"
                self.questions.append(Question(message, {"records_key": key}))
                self.needed["records_key"] = key
            options = structs.replace(options, **self.needed)
        self.head = self.head or head
        while True:
            attempt = Attempt(reader_format(path, options, None), options, context)
            attempt.read(data, replay, whole=self._whole)
            if self.first or (question := attempt.question) is None:
                return attempt
            is_misnamed = not options.format and guesses.contradicts(by_content, named)
            if not (guess := by_content if is_misnamed else guesses.answer_to(question, head, options)):
                return attempt
            self.questions.append(
                Question(attempt.excerpt.relocated(question) if attempt.excerpt else question, guess)
            )
            self.needed |= guess
            options = structs.replace(options, **guess)
