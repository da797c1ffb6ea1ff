"""What queue sinks have in common: a message for each record, whose ids carry on after a resume."""

from typing import Any

from rowmill.connectors.queues.messages import Messages
from rowmill.model.protocols import Context, Sink
from rowmill.model.protocols.sink import Payload


class QueueSink(Sink[Payload]):
    refuses = many_tables = True
    gains_from_workers = False

    def __init__(self) -> None:
        self._messages = Messages()

    def checkpoint(self) -> Any:
        return self._messages.state()

    def resume(self, context: Context, state: Any) -> bool:
        self._messages.carry_on(state)
        return super().resume(context, state)
