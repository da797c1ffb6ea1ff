"""Reading bytes with the reader of a typed format, for its fuzzer."""

from rowmill.formats.base import ReadOptions
from rowmill.model.errors import RowmillError
from rowmill.model.protocols import Context


class _Input:
    name, plain_file = "input", None

    def __init__(self, data, size):
        self._blocks = [data[start : start + size] for start in range(0, len(data), size)]

    def blocks(self):
        return iter(self._blocks)


def records_or_refusal(reader, data, size):
    """Return the records as JSON, and the rejects' lines; or None. The input has blocks of `size` bytes."""
    splits = reader(ReadOptions(), Context(print, print)).splits(_Input(data, size))
    try:
        batches = [split.decode() for split in splits]
    except RowmillError as error:
        assert str(error).startswith(("cannot read input as A", "input has "))
        return None
    return [(each.json_lines(), [reject.line for reject in each.rejects]) for each in batches]
