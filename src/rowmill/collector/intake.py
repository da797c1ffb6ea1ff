"""Putting requests' batches on disk, on one thread. Those that come while it syncs share the next sync."""

import logging
import socket
import time
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import UTC, datetime
from enum import Enum, auto

from msgspec import Struct, field
from sqlalchemy import select
from sqlalchemy.orm import raiseload

from rowmill.collector import rake
from rowmill.collector.marks import has_unpublished_marks, mentions_marks
from rowmill.collector.published import keys_of, published, schema_in, told
from rowmill.collector.spool import Arrival, LogSpool
from rowmill.database.logs import Publication
from rowmill.database.store import Store
from rowmill.formats.base import MIB
from rowmill.model.errors import RowmillError

UNPUBLISHED_MARKS = (
    "a batch has fields that a newer revision marks for encryption, and would be stored in clear: "
    "publish that revision, with --key-file"
)
QUIET = 60
"""Seconds between two complaints about one schema."""

log = logging.getLogger("rowmill")


class Verdict(Enum):
    KEPT = auto()
    BAD_TOKEN = auto()
    LATER = auto()


class _Request(Struct):
    body: bytes
    token: str | None
    is_form: bool
    ip: str
    time: datetime
    verdict: Verdict = Verdict.KEPT
    answer: Future[Verdict] = field(default_factory=Future)


class Intake:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._host = socket.gethostname()
        self._requests: deque[_Request] = deque()
        self._thread = ThreadPoolExecutor(1, "rowmill-intake")
        self._quiet_until: dict[str, float] = {}

    def take(self, body: bytes, ip: str, token: str | None, is_form: bool = False) -> Future[Verdict]:
        """Without `token`, each log carries its own."""
        request = _Request(body, token, is_form, ip, datetime.now(UTC))
        request.answer.set_running_or_notify_cancel()
        self._requests.append(request)
        self._thread.submit(self._answer_all)
        return request.answer

    def close(self) -> None:
        self._thread.shutdown()

    def _answer_all(self) -> None:
        if requests := [self._requests.popleft() for _ in range(len(self._requests))]:
            try:
                self._keep(requests)
            except Exception as error:
                self._put_off(requests, "any schema", error)
            for request in requests:
                request.answer.set_result(request.verdict)

    def _keep(self, requests: list[_Request]) -> None:
        known = self._publications()
        groups: dict[str, list[tuple[_Request, Arrival]]] = {}
        for request in requests:
            body = rake.from_form(request.body) if request.is_form else request.body
            batches = rake.by_token(body, known) if request.token is None else {request.token: body}
            for token, batch in batches.items():
                if token is None or token not in known:
                    if request.verdict is Verdict.KEPT:
                        request.verdict = Verdict.BAD_TOKEN
                elif self._would_leak(batch, known[token]):
                    self._put_off([request], known[token].schema_id, RowmillError(UNPUBLISHED_MARKS))
                elif batch.strip():
                    arrival = Arrival(batch, token, request.ip, self._host, request.time)
                    groups.setdefault(token, []).append((request, arrival))
        for token, group in groups.items():
            publication, (senders, arrivals) = known[token], zip(*group, strict=True)
            try:
                spool = LogSpool(self._store, publication.schema_id)
                spool.append(arrivals, keys_of(publication), publication.max_waiting_mib * MIB)
            except Exception as error:
                self._put_off(list(senders), publication.schema_id, error)

    def _would_leak(self, batch: bytes, publication: Publication) -> bool:
        """Without a key file, the spool and the rejects are in clear, so a marked value cannot be taken."""
        if publication.key_file or not mentions_marks(batch):
            return False
        (revisions,) = (each.revisions for each in published(self._store) if each.id == publication.id)
        return has_unpublished_marks(batch, schema_in(revisions[-1]))

    def _publications(self) -> dict[str, Publication]:
        """Read each time, so that a new mark holds at once.

        Those with keys come first, to get a broken body that mentions several tokens.
        """
        query = select(Publication).options(raiseload("*")).order_by(Publication.key_file.is_(None))
        with self._store.reading() as session:
            return {each.token: each for each in session.scalars(query)}

    def _put_off(self, requests: list[_Request], schema: str, error: Exception) -> None:
        for request in requests:
            request.verdict = Verdict.LATER
        if time.monotonic() >= self._quiet_until.get(schema, 0):
            self._quiet_until[schema] = time.monotonic() + QUIET
            log.error("cannot take logs of %s: %s", schema, told(error))
