"""From an upload's parts to its contacts, or to what is wrong with them."""

import io
import os
import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path

from rowmill.config.options import parse_options
from rowmill.connectors.files.stream import Stream
from rowmill.database.datasets import DatasetFile
from rowmill.datasets.frame_file import FrameSink
from rowmill.engine.pipeline import Pipeline
from rowmill.formats.base import BLOCK, ReadOptions
from rowmill.matching.contact_rules import ContactRules, Faults
from rowmill.model.errors import RowmillError
from rowmill.model.protocols import Context, Source, Split
from rowmill.model.report import Report
from rowmill.support.block_file import BlockFile

ROWS_A_FRAME = 5000
MAX_FAULTS = 1000
"""Reading stops past this many."""
MAX_NOTE_LENGTH = 2000
_ABOUT_FLAGS = (
    "Those flags are options of an upload: see “How to read the file” in the upload form, or `reading` in "
    "the API. For any other, rowmill load FILE plain.csv writes a file that can be uploaded"
)

# The original client takes a BOM for part of a quoted first header, and quotes the two again.
_QUOTED_BOM = re.compile(rb'\A"\xef\xbb\xbf""([^"]*)"""')


def validate(file: DatasetFile, parts: Sequence[Path], contacts: Path) -> list[str]:
    """Writes the upload's contacts, and returns the reader's notes. Raises unless every row can be used."""
    faults, rules = Faults(), ContactRules(file.match_logic)
    source, sink = _Upload(parts, file), FrameSink(contacts, ROWS_A_FRAME)
    pipeline = Pipeline(source, sink, steps=[rules], rejects=os.devnull, max_rejects=MAX_FAULTS)
    try:
        notes = _notes_of(pipeline.run(faults))
    except RowmillError as error:
        is_past_the_limit = error.report and error.report.rejected > MAX_FAULTS
        ending = "The rest of the file was not read" if is_past_the_limit else str(error)
        raise _refusal(faults.message(), ending, *_notes_of(error.report or Report())) from error
    if message := faults.message():
        raise _refusal(message, *notes)
    rules.require_columns()
    return notes


def _notes_of(report: Report) -> list[str]:
    """What the summary of `rowmill load` would say about the file, in a form that can be stored."""
    notes = [note.encode(errors="backslashreplace").decode() for note in (*report.notices, *report.notes)]
    return [note if len(note) <= MAX_NOTE_LENGTH else f"{note[:MAX_NOTE_LENGTH]}..." for note in notes]


def _refusal(*texts: str | None) -> RowmillError:
    message = "\n".join(filter(None, texts))
    return RowmillError(f"{message}\n{_ABOUT_FLAGS}" if re.search(" --[a-z]", message) else message)


class _Upload(Source):
    name = "the file"

    def __init__(self, parts: Sequence[Path], file: DatasetFile) -> None:
        self._stream = Stream(self.name, partial(_joined, parts), waits=False, archives=False)
        keep_padding = file.format in ("csv", "tsv")  # a download gives a contact's own cells back untouched
        options = file.reading | {"format": file.format, "keep_padding": keep_padding}
        self._options = parse_options(ReadOptions, options, "the upload")

    def open(self, context: Context) -> None:
        self._context = context

    def splits(self) -> Iterator[Split | None]:
        return self._stream.splits("", self._options, self._context)


def _joined(parts: Sequence[Path]) -> io.RawIOBase:
    blocks, head = _blocks(parts), b""
    while len(head) < BLOCK and (block := next(blocks, b"")):
        head += block
    return BlockFile(chain([_QUOTED_BOM.sub(rb'"\1"', head)], blocks))


def _blocks(parts: Sequence[Path]) -> Iterator[bytes]:
    for path in parts:
        with path.open("rb") as file:
            yield from iter(partial(file.read, BLOCK), b"")
