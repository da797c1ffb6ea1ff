"""The sink of a run that only checks."""

from collections.abc import Callable

from rowmill.model.batch import Batch
from rowmill.model.protocols import EncodedBatch, Sink, SinkSpec, WriteResult


class DiscardSink(Sink[int]):
    """Confirms every record, and keeps none."""

    name = "nowhere"
    spec = SinkSpec(commit="transient", tables="all", holds_params=True, delivers=False, cpu_bound=True)

    def encoder(self) -> Callable[[Batch], int]:
        return len

    def write(self, encoded: EncodedBatch[int]) -> WriteResult:
        return WriteResult.for_all(encoded)
