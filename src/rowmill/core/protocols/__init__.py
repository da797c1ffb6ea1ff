"""What a source, a step and a sink must do. Counting, ordering and retry policy belong to the engine."""

from rowmill.core.protocols.content import Content, Loaded
from rowmill.core.protocols.context import Context, Public
from rowmill.core.protocols.sink import Parcel, Receipt, Replacing, Sink
from rowmill.core.protocols.source import Chunk, Source
from rowmill.core.protocols.step import FieldPath, Step

__all__ = [
    "Chunk",
    "Content",
    "Context",
    "FieldPath",
    "Loaded",
    "Parcel",
    "Public",
    "Receipt",
    "Replacing",
    "Sink",
    "Source",
    "Step",
]
