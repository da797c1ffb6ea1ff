"""A split of CSV: whole records of one file, or all those of several small files that have one header."""

from array import array
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import accumulate

from msgspec import Struct, structs

from rowmill.formats.csv_lines import count_lines
from rowmill.formats.csv_rows import RowReader
from rowmill.formats.header import LAST_ROWS, describe, note_blank_rows, totals_fault
from rowmill.formats.joinable import Joinable
from rowmill.formats.other_encoding import judge_encoding
from rowmill.formats.row import Row
from rowmill.model.batch import Batch, Origin, first_rows
from rowmill.model.message import Public
from rowmill.model.reject import Reject


class Stretch(Struct, frozen=True):
    """Whole lines of one file."""

    source: str
    data: bytes
    first_line: int
    footer: bytes | None = None
    """What --skip-footer leaves below them. None unless they are the file's last."""


class Block(Joinable, frozen=True):
    rows: RowReader
    stretches: list[Stretch]
    fixed: bool = False
    continues: bool = False

    @property
    def position(self) -> int:
        return self.stretches[-1].first_line

    @property
    def size(self) -> int:
        return sum(len(each.data) for each in self.stretches)

    def is_continued_by(self, other: Joinable) -> bool:
        if not (isinstance(other, Block) and other.rows is self.rows):
            return False
        data = self.stretches[-1].data
        return not self.rows.dialect.may_go_on(data, len(data))

    def joined(self, others: Sequence["Block"]) -> "Block":
        return structs.replace(
            self, stretches=[each for block in (self, *others) for each in block.stretches]
        )

    def decode(self) -> Batch:
        return self.read(final=True)[0]

    def read(self, final: bool) -> tuple[Batch, int]:
        """Return the records, and the bytes that they take. Unless it is `final`, a cell may go on."""
        first = self.stretches[0]
        origin = Origin(first.source, self.rows.layout, (), 0, first.first_line)
        pieces = [_with_line_end(each.data) for each in self.stretches[:-1]]
        starts = [0, *accumulate(map(count_lines, pieces))]
        pieces.append(self.stretches[-1].data)
        if len(pieces) > 1:
            sources, lines = list[str](), array("I")
            for stretch, piece in zip(self.stretches, pieces, strict=True):
                span = count_lines(_with_line_end(piece))
                sources += [stretch.source] * span
                lines += first_rows(span)  # one header has one number of lines
            origin.sources, origin.lines = sources, lines
        batch, used, blank = self.rows.read(b"".join(pieces), origin, final)
        batch.fixed = self.fixed
        blank_rows = Counter(bisect_right(starts, row) - 1 for row in blank)
        ends = [*starts[1:], origin.span]
        if first.footer is not None and self.rows.options.skip_footer is None:
            _reject_totals(batch, starts, ends)
        rejects = defaultdict[str, list[Reject]](list)
        for reject in batch.rejects:
            rejects[reject.source].append(reject)
        for number, stretch in enumerate(self.stretches):
            judge_encoding(stretch.data, rejects[stretch.source], self.rows.options)
            in_footer = self._drop_footer(batch, stretch, ends[number] - starts[number])
            note_blank_rows(batch, stretch.source, blank_rows[number] + in_footer)
        return batch, used

    def _drop_footer(self, batch: Batch, stretch: Stretch, span: int) -> int:
        """Count a footer's rows as dropped, and return how many of its lines are blank."""
        lines = (stretch.footer or b"").splitlines()
        rows = [
            Row(line, [text.decode(errors="replace")])
            for line, text in enumerate(lines, stretch.first_line + span)
            if not self.rows.dialect.is_blank_row(text)
        ]
        batch.read += len(rows)
        batch.dropped += len(rows)
        batch.warn(Public("dropped as the footer"), describe(rows, stretch.source))
        return len(lines) - len(rows)


def _with_line_end(data: bytes) -> bytes:
    return data + b"\n" if data and not data.endswith(b"\n") else data


def _reject_totals(batch: Batch, starts: list[int], ends: list[int]) -> None:
    """Reject the totals among the last records of the files whose rows start and end so."""
    last: list[int] = []
    for start, end in zip(starts, ends, strict=True):
        last += range(bisect_left(batch.rows, start), bisect_left(batch.rows, end))[-LAST_ROWS:]
    if last:
        faults = zip(last, map(totals_fault, batch.frame[last].rows()), strict=True)
        batch.reject({index: fault for index, fault in faults if fault})
