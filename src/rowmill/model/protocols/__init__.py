"""What a source, a step and a sink must do. Counting, ordering and retrying belong to the engine.

Each has a small base class and a frozen spec. What only some parts can do is an optional protocol in
`capabilities`, which a part has by having its methods.
"""

from rowmill.model.protocols.content import Content, Loaded
from rowmill.model.protocols.context import Context
from rowmill.model.protocols.sink import EncodedBatch, Sink, SinkSpec, WriteResult
from rowmill.model.protocols.source import Source, SourceSpec
from rowmill.model.protocols.split import Split
from rowmill.model.protocols.step import FieldPath, Step, StepSpec

__all__ = [
    "Content",
    "Context",
    "EncodedBatch",
    "FieldPath",
    "Loaded",
    "Sink",
    "SinkSpec",
    "Source",
    "SourceSpec",
    "Split",
    "Step",
    "StepSpec",
    "WriteResult",
]
