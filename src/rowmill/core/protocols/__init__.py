"""What a source, a step and a sink must do. Counting, ordering and retry policy belong to the engine."""

from rowmill.core.protocols.context import Context, Public
from rowmill.core.protocols.sink import Parcel, Receipt, Sink
from rowmill.core.protocols.source import Chunk, Source
from rowmill.core.protocols.step import FieldPath, Step

__all__ = ["Chunk", "Context", "FieldPath", "Parcel", "Public", "Receipt", "Sink", "Source", "Step"]
