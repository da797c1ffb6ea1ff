"""One upload over syslog. END has no count or checksum, so it is sent only after every row, unbroken."""

from rowmill.lookups.devo.connection import Connection
from rowmill.lookups.devo.events import control_event
from rowmill.model.protocols import Context
from rowmill.support.interrupts import sleep
from rowmill.support.retry import RetryPolicy, Transient


class Upload:
    """It keeps what it has sent, to begin again from START after a break."""

    def __init__(
        self,
        connection: Connection,
        name: str,
        upload: str,
        action: str,
        headers: str,
        pause: float,
        context: Context,
    ) -> None:
        self._connection = connection
        self._start, self._end = (
            control_event(name, upload, action, event, headers) for event in ("START", "END")
        )
        self._pause = pause
        self._retry_policy = RetryPolicy(connection.name, context)
        self._events: list[bytes] = []
        self._whole_at: int | None = None
        """The connection's count of breaks, for as long as it has had all of this upload."""

    def start(self) -> None:
        self._retry_policy.call(self._begin)
        self._retry_policy.progress()

    def add(self, events: bytes) -> None:
        self._events.append(events)
        if self._whole_at == self._connection.breaks:
            try:
                self._connection.send(events)
            except Transient:
                self._whole_at = None  # `end` begins again

    def end(self, *, close: bool) -> None:
        def attempt() -> None:
            if self._whole_at != self._connection.breaks:
                self._begin()
                for events in self._events:
                    self._connection.send(events)
            sleep(self._pause)
            self._connection.open()
            self._connection.drain()
            self._connection.send(self._end)
            if close:
                self._connection.finish()

        self._retry_policy.call(attempt)

    def _begin(self) -> None:
        self._connection.send(self._start)
        self._whole_at = self._connection.breaks
        sleep(self._pause)
