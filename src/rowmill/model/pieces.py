"""Steps that give several batches for one, so that memory does not grow with the rows that they make."""

from msgspec import structs

from rowmill.model.batch import Batch


class Cutter:
    """Cuts a batch into consecutive pieces, whose accounts add up to its own."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self._start = 0
        self._unread = batch.read

    def up_to(self, stop: int) -> Batch:
        """The records from the end of the last piece. The first piece has the rejects and notes so far."""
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
        """The last record of the last piece, counted as added, for more of the rows that it has made."""
        piece = self._part(self._start - 1, self._start)
        piece.read, piece.added = 0, 1
        return piece

    def _part(self, start: int, stop: int) -> Batch:
        piece = self._batch.part(slice(start, stop))
        piece.origin = structs.replace(piece.origin)  # the engine renumbers each piece's lines
        return piece
