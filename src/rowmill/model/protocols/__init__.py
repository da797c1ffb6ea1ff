"""What a source, a step and a sink must do. Counting, ordering and retry policy belong to the engine."""

from rowmill.model.protocols.content import Content, Loaded
from rowmill.model.protocols.context import Context, Public
from rowmill.model.protocols.sink import EncodedBatch, Replacing, Sink, WriteResult
from rowmill.model.protocols.source import Source, Split
from rowmill.model.protocols.step import FieldPath, Step

__all__ = [
    "Content",
    "Context",
    "EncodedBatch",
    "FieldPath",
    "Loaded",
    "Public",
    "Replacing",
    "Sink",
    "Source",
    "Split",
    "Step",
    "WriteResult",
]
