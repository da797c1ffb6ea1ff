"""CSV for people who will open it in a spreadsheet."""

from collections.abc import Collection, Iterable
from pathlib import Path

from rowmill.connectors.files.file_sink import FileSink
from rowmill.formats.csv_writer import CsvWriter
from rowmill.support.location import Location


class DownloadSink(FileSink):
    """A cell or header that would be taken for a formula gets an apostrophe before it."""

    def __init__(self, path: Path) -> None:
        super().__init__(Location(path), format="csv")
        assert isinstance(self._writer, CsvWriter)
        self._writer.guards_formulas = True  # no byte-order mark, since programs read downloads too


def out_of_the_way(names: Iterable[str], added: Collection[str]) -> dict[str, str]:
    """New names for the contact's own columns that a download also adds."""
    taken, renamed = {*(names := list(names)), *added}, {}
    for name in filter(added.__contains__, names):
        new = name
        while new in taken:
            new = f"input_{new}"
        taken.add(new)
        renamed[name] = new
    return renamed
