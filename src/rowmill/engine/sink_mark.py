"""What a checkpoint keeps of one sink."""

from typing import Any

import msgspec
from msgspec import Struct

from rowmill.model.protocols import Sink
from rowmill.model.protocols.capabilities import Staging


class SinkMark(Struct):
    """One sink's entry in a checkpoint."""

    state: Any = None
    """What `Resumable.checkpoint` gave. Without it, the sink starts again."""
    temporary: str | None = None
    committed: bool = False
    in_doubt: bool = False
    """The sink's commit has begun, and may have taken effect."""
    token: Any = msgspec.field(default=None, name="proof")
    """What `Recoverable.commit_token` gave."""


def temporary_of(sink: Sink[Any]) -> str | None:
    """Return the path of a sink's temporary file or folder, if it has one."""
    return sink.temporary if isinstance(sink, Staging) else None


def clear_temporary(sink: Sink[Any], mark: SinkMark) -> None:
    """Remove the temporary file or folder that the mark's run has left."""
    if isinstance(sink, Staging):
        sink.clear(mark.temporary)
