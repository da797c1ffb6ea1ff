"""The sink of a run that only checks."""

from collections.abc import Callable

from rowmill.core.batch import Batch
from rowmill.core.protocols import Parcel, Receipt, Sink


class DiscardSink(Sink[int]):
    """Confirms every record, and keeps none."""

    name = "nowhere"
    many_tables = temporary_tables = holds_params = transient = True
    delivers = False

    def encoder(self) -> Callable[[Batch], int]:
        return len

    def write(self, parcel: Parcel[int]) -> Receipt:
        return Receipt.for_all(parcel)
