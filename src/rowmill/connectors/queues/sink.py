"""What queue sinks have in common: a message for each record, whose ids carry on after a resume."""

from typing import Any

from rowmill.connectors.queues.messages import Messages
from rowmill.model.protocols import Context, Sink, SinkSpec, WriteResult
from rowmill.model.protocols.sink import Payload


class QueueSink(Sink[Payload]):
    spec = SinkSpec(commit="streaming", refuses=True, tables="stored")
    address: str | None = None

    def __init__(self) -> None:
        self._messages = Messages()

    def checkpoint(self) -> Any:
        return self._messages.state()

    def resume(self, context: Context, state: Any) -> bool:
        self._messages.carry_on(state)
        self.open(context)
        return True

    def suspend(self) -> WriteResult:
        return self.abort()
