"""Splitting a batch, for steps that give several batches for one so that their memory stays bounded."""

from msgspec import structs

from rowmill.model.batch import Batch


class BatchSplitter:
    """Splits a batch into consecutive pieces, whose counts add up to those of the batch."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._start = 0
        self._unread = batch.read

    def up_to(self, stop: int) -> Batch:
        """Return the records from the end of the last piece up to the index `stop`.

        The first piece also has the batch's rejects and notes so far.
        """
        batch = self._batch
        piece = self._part(self._start, stop)
        if self._start == 0:
            piece.rejects, piece.dropped, piece.notes = batch.rejects, batch.dropped, batch.notes
            piece.stats = batch.stats
        count = len(piece) + len(piece.rejects) + piece.dropped
        piece.read = min(count, self._unread)
        piece.added = count - piece.read
        self._start, self._unread = stop, self._unread - piece.read
        return piece

    def last_again(self) -> Batch:
        """Return the last piece's last record again, counted as added, to carry more of its rows."""
        piece = self._part(self._start - 1, self._start)
        piece.read, piece.added = 0, 1
        return piece

    def _part(self, start: int, stop: int) -> Batch:
        piece = self._batch.part(slice(start, stop))
        piece.origin = structs.replace(piece.origin)  # the engine renumbers each piece's lines
        return piece
