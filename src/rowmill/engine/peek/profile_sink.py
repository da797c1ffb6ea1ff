"""The sink that profiles records as a Parquet file would hold them, and keeps the first few."""

from collections.abc import Callable

import polars as pl

from rowmill.connectors.frame_sink import FrameSink
from rowmill.engine.profile import ColumnProfile
from rowmill.model import frames
from rowmill.model.batch import Batch
from rowmill.model.protocols import EncodedBatch, Sink, SinkSpec, WriteResult

FIRST_RECORDS = 5
MAX_HASHES = 4_000_000
"""How many hashes all columns together may keep, to count their different values."""
MAX_HASHES_EACH = 1 << 16


class ProfileSink(Sink[pl.DataFrame]):
    name = "the profile"
    spec = SinkSpec(commit="transient", shape="typed", nested="native", refuses=True, delivers=False)

    def __init__(self) -> None:
        self.records = 0
        self.columns: dict[str, ColumnProfile] = {}
        self.first: list[dict[str, str | None]] = []
        """The first records, with their values as text."""

    def encoder(self) -> Callable[[Batch], pl.DataFrame]:
        return FrameSink(in_memory=True).encoder()

    def write(self, encoded: EncodedBatch[pl.DataFrame]) -> WriteResult:
        frame = encoded.payload
        if wanted := min(FIRST_RECORDS - len(self.first), frame.height):
            texts = {name: frames.as_text(each) for name, each in frames.columns_of(frame[:wanted]).items()}
            self.first += frames.frame_of(texts).to_dicts()
        self.records += len(encoded.rows)
        max_hashes = min(MAX_HASHES // max(frame.width, 1), MAX_HASHES_EACH)
        for name, column in frames.columns_of(frame).items():
            if name not in self.columns:
                self.columns[name] = ColumnProfile(max_hashes, finds_commonest=False)
            self.columns[name].see(column)
        return WriteResult.for_all(encoded)
