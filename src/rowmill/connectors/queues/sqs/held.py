"""The messages that a run has received from SQS: kept hidden until they are deleted, or given back."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial
from itertools import takewhile
from typing import Any

from msgspec import Struct

from rowmill.connectors.queues.sqs.queue import CALLS, MAX_ENTRIES, SqsQueue
from rowmill.model.errors import RowmillError
from rowmill.model.message import Public
from rowmill.model.protocols import Context
from rowmill.support.retry import RetryPolicy, Transient
from rowmill.support.threads import ThreadPool

MAX_EXTENSION_LENGTH = 900
LAST_CALLS = 5.0
"""Seconds for which a run that ends goes on giving messages back. The rest come back by themselves."""


class _Hold(Struct, gc=False):
    id: str
    number: int
    handle: str
    since: float
    renew_at: float
    receives: int


class Held:
    """The received messages, without their bodies. They are numbered from 1, as they first come."""

    def __init__(self, queue: SqsQueue, visibility: int, context: Context) -> None:
        self._queue, self._visibility, self._context = queue, visibility, context
        self._holds: dict[str, _Hold] = {}
        self._count = 0
        self._lock = threading.Lock()
        self._closing = threading.Event()
        # Apart, so that a long deletion cannot keep an extension waiting.
        self._extenders, self._deleters = (ThreadPool(CALLS, "rowmill-sqs") for _ in range(2))
        self._coordinator = threading.Thread(target=self._keep_hidden, name="rowmill-sqs", daemon=True)
        self._coordinator.start()

    def __len__(self) -> int:
        return len(self._holds)

    def add(self, message: dict[str, Any]) -> bool:
        """Hold a message, or return False if it is held already.

        Only its latest handle is sure to delete it.
        """
        name, handle, now = message["MessageId"], message["ReceiptHandle"], time.monotonic()
        receives = int(message.get("Attributes", {}).get("ApproximateReceiveCount", 1))
        with self._lock:
            if hold := self._holds.get(name):
                hold.handle, hold.renew_at, hold.receives = handle, now + self._visibility / 3, receives
                return False
            self._count += 1
            self._holds[name] = _Hold(name, self._count, handle, now, now + self._visibility / 3, receives)
            return True

    def received(self, times: int) -> int:
        """Return how many of the held messages SQS has handed out at least so many times."""
        with self._lock:
            return sum(hold.receives >= times for hold in self._holds.values())

    def delete(self, last: int) -> None:
        with self._lock:
            holds = list(takewhile(lambda hold: hold.number <= last, self._holds.values()))
        for call in _in_tens(self._deleters, self._delete, holds):
            call.result()

    def pause(self, seconds: float) -> None:
        """Between the tries of a call on another thread."""
        if self._closing.wait(seconds):
            raise RowmillError.public(f"{self._queue.name}: stopped")

    def give_back(self) -> None:
        self._closing.set()
        for pool in (self._deleters, self._extenders):
            pool.shutdown(wait=False, cancel_futures=True)
        self._coordinator.join(1)
        with self._lock:
            holds = list(self._holds.values())
        pool = ThreadPool(CALLS, "rowmill-sqs")
        wait(_in_tens(pool, partial(self._change, seconds=0), holds), LAST_CALLS)
        pool.shutdown(wait=False, cancel_futures=True)

    def _delete(self, holds: list[_Hold]) -> None:
        pending = dict(enumerate(holds))

        def attempt() -> None:
            entries = [{"Id": str(key), "ReceiptHandle": hold.handle} for key, hold in pending.items()]
            reply = self._queue.call("delete_message_batch", QueueUrl=self._queue.url, Entries=entries)
            refused = [entry for entry in reply.get("Failed", ()) if _is_final(entry)]
            for code in {entry.get("Code", "") for entry in refused}:
                if "ReceiptHandle" not in code and not code.endswith("InvalidParameterValue"):
                    raise RowmillError.public(
                        f"{self._queue.name} refused to delete delivered messages: {code}"
                    )
                self._context.log(
                    Public(f"{self._queue.name}: some messages were held too long, and may repeat")
                )
            with self._lock:
                for entry in [*reply.get("Successful", ()), *refused]:
                    del self._holds[pending.pop(int(entry["Id"])).id]
            if pending:
                raise Transient("SQS did not delete some messages")

        RetryPolicy(self._queue.name, self._context, self.pause).call(attempt)

    def _keep_hidden(self) -> None:
        while not self._closing.wait(self._visibility / 10):
            now = time.monotonic()
            with self._lock:
                due = [hold for hold in self._holds.values() if hold.renew_at <= now]
            try:
                calls = _in_tens(self._extenders, self._extend, due)
            except RuntimeError:  # the pool has been shut down
                return
            for call in calls:
                if not self._closing.is_set() and (error := call.exception()):
                    self._context.log(Public(f"cannot keep messages hidden, so they may repeat: {error}"))

    def _extend(self, holds: list[_Hold]) -> None:
        """Hide messages for as long again as they were held, so that a long run needs ever fewer calls."""
        now = time.monotonic()
        seconds = max(self._visibility, min(int(now - holds[0].since), MAX_EXTENSION_LENGTH))
        again = {int(entry["Id"]) for entry in self._change(holds, seconds) if not _is_final(entry)}
        for key, hold in enumerate(holds):
            if key not in again:
                hold.renew_at = now + seconds / 3

    def _change(self, holds: list[_Hold], seconds: int) -> Any:
        """Set the visibility timeout of messages, and return the entries that failed."""
        entries = [
            {"Id": str(key), "ReceiptHandle": hold.handle, "VisibilityTimeout": seconds}
            for key, hold in enumerate(holds)
        ]
        reply = self._queue.call("change_message_visibility_batch", QueueUrl=self._queue.url, Entries=entries)
        return reply.get("Failed", ())


def _is_final(failure: dict[str, Any]) -> bool:
    return bool(failure.get("SenderFault")) and "Throttl" not in failure.get("Code", "")


def _in_tens(pool: ThreadPool, work: Callable[[list[_Hold]], Any], holds: list[_Hold]) -> list[Future[Any]]:
    return [pool.submit(work, holds[at : at + MAX_ENTRIES]) for at in range(0, len(holds), MAX_ENTRIES)]
