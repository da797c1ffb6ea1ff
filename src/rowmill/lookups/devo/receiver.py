"""A server that Devo's SDK can send to. Lookups go to the local store, and other events to a callback."""

import hashlib
import re
import socket
import socketserver
import ssl
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from msgspec import Struct

from rowmill.lookups.devo.events import CONTROL, DATA
from rowmill.lookups.devo.framing import MAX_EVENT_LENGTH, Framer
from rowmill.lookups.devo.staging import Staged
from rowmill.lookups.local import version_of_lookup
from rowmill.lookups.model import address_of, checked_action, checked_name
from rowmill.model.errors import RowmillError, UsageError, os_errors

IDLE = 900
"""Seconds after which a silent connection is closed, and an unfinished upload given up."""
MAX_CONNECTIONS = MAX_UPLOADS = 200
_HANDSHAKE = 10

_EVENT = re.compile(rb"<[0-9]{1,3}>(?:[^\n]{0,600}? )??([^ \n]{1,600}): (.*)", re.DOTALL)


class Settings(Struct, frozen=True):
    host: str = "127.0.0.1"
    port: int = 0
    cert: str | None = None
    key: str | None = None
    chain: str | None = None
    allow_shrink: bool = False
    max_upload_bytes: int = 1 << 30


class Receiver(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 64

    def __init__(
        self, settings: Settings, log: Callable[[str], None], on_event: Callable[[str, str], None]
    ) -> None:
        self.settings, self.log, self.on_event = settings, log, on_event
        self.tls = _server_tls(settings)
        self.lock = threading.Lock()
        self.uploads: dict[tuple[str, bytes], Staged] = {}
        """By sender and id, not by connection: the SDK reconnects in the middle of one."""
        self.applying = threading.Lock()
        self._applied: dict[str, tuple[bytes, object]] = {}
        """By lookup: the digest of the last upload that was applied, and the version that it made."""
        self.slots = threading.BoundedSemaphore(MAX_CONNECTIONS)
        self.address_family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
        with os_errors(f"listen on {settings.host}:{settings.port}"):
            super().__init__((settings.host, settings.port), _Connection)

    def apply(self, upload: Staged, action: str, headers: str) -> str:
        """Applies an upload that has ended, and returns what it did.

        A sender that waited too long for the close sends the upload again. Applying that would change no row,
        but its version would push the table before it out of the reach of a rollback.
        """
        with self.applying:
            if self._is_repeat(upload):
                upload.fail("it is a repeat")
                return "the same as the last upload, so the table is as it was"
            report = upload.apply(action, headers, self.settings.allow_shrink)
            self._applied[upload.lookup] = (upload.digest.digest(), version_of_lookup(upload.lookup))
        return "; ".join(report.notes + report.findings)

    def _is_repeat(self, upload: Staged) -> bool:
        digest, version = self._applied.get(upload.lookup, (None, None))
        if upload.problem or digest != upload.digest.digest():
            return False
        try:
            return version == version_of_lookup(upload.lookup)
        except RowmillError:  # it has been dropped since
            return False

    def service_actions(self) -> None:
        with self.lock:
            for key, upload in list(self.uploads.items()):
                if time.monotonic() - upload.touched > IDLE:
                    self.uploads.pop(key).fail("")
                    self.log(
                        f"lookup {upload.lookup}: no END came for the {upload.name}; the table is as it was"
                    )


def _server_tls(settings: Settings) -> ssl.SSLContext | None:
    address = address_of(settings.host)
    if settings.cert and settings.key and settings.chain:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.verify_mode = ssl.CERT_REQUIRED
        with os_errors("load --tls-cert, --tls-key and --tls-chain"):
            tls.load_cert_chain(settings.cert, settings.key)
            tls.load_verify_locations(settings.chain)  # OpenSSL also presents it, which the SDK's check needs
        return tls
    if settings.cert or settings.key or settings.chain:
        raise UsageError("mutual TLS needs all of --tls-cert, --tls-key and --tls-chain")
    if not (settings.host == "localhost" or (address and address.is_loopback)):
        raise UsageError(
            f"beyond loopback, as on {settings.host}, it needs mutual TLS: "
            "pass --tls-cert, --tls-key and --tls-chain"
        )
    return None


class _Connection(socketserver.BaseRequestHandler):
    server: Receiver

    def setup(self) -> None:
        self._sender = self._identity = str(self.client_address[0])
        self._framer = Framer()
        self._ended = threading.Event()
        self._fed: set[Staged] = set()
        self._orphans: set[bytes] = set()
        self._open_row: tuple[Staged, bytearray, bool] | None = None

    def handle(self) -> None:
        if not self.server.slots.acquire(blocking=False):
            self.server.log(f"{self._sender}: refused, as {MAX_CONNECTIONS} connections are open")
            return
        try:
            if self._shake_hands():
                self._read()
        finally:
            self._ended.set()
            self.server.slots.release()
            with suppress(OSError):
                self.request.close()

    def _shake_hands(self) -> bool:
        """The SDK's check of its configuration makes a handshake that fails, so that is no news."""
        if self.server.tls:
            try:
                self.request.settimeout(_HANDSHAKE)
                self.request = self.server.tls.wrap_socket(self.request, server_side=True)
            except OSError:
                return False
            self._identity = hashlib.sha256(self.request.getpeercert(binary_form=True)).hexdigest()
        self.request.settimeout(IDLE)
        return True

    def _read(self) -> None:
        problem = None
        try:
            while data := self.request.recv(1 << 18):
                for event in self._framer.feed(data):
                    self._take(event)
            self._close_row()
            problem = "its last line is cut short" if self._framer.cut_short else None
        except (ConnectionResetError, TimeoutError):
            problem = "it broke" if self._framer.cut_short or self._open_row else None
        except (OSError, RowmillError) as error:
            problem = str(error)
        if problem:
            self.server.log(f"{self._sender}: connection ended: {problem}")
            with self.server.lock:
                for upload in self._fed:
                    upload.fail(f"a connection that carried it ended badly: {problem}")

    def _take(self, event: bytes) -> None:
        found = _EVENT.match(event)
        if found is None and self._open_row:
            self._continue_row(event)
            return
        self._close_row()
        if found is None:
            if event.strip():
                self.server.on_event("", event.decode(errors="replace"))
            return
        tag, message = found[1].decode(errors="replace"), found[2]
        upload_id, _, rest = message.partition(b"|")
        if tag.startswith(f"{DATA}."):
            self._take_row(tag, upload_id, rest)
        elif tag.startswith(f"{CONTROL}."):
            name, _, action = tag.removeprefix(f"{CONTROL}.").partition(".")
            try:
                self._control(checked_name(name), checked_action(action), upload_id, rest)
            except RowmillError as error:
                self.server.log(f"lookup {name}: refused, and the table is as it was: {error}")
        else:
            self.server.on_event(tag, message.removesuffix(b"\0").decode(errors="replace"))

    def _take_row(self, tag: str, upload_id: bytes, row: bytes) -> None:
        name, _, suffix = tag.removeprefix(f"{DATA}.").partition(".")
        with self.server.lock:
            upload = self.server.uploads.get((self._identity, upload_id))
            if upload is None or upload.lookup != name:
                if upload_id not in self._orphans and len(self._orphans) < MAX_UPLOADS:
                    self._orphans.add(upload_id)
                    self.server.log(f"lookup {name}: refused rows from {self._sender} that had no START")
                return
            if self._abandoned(upload):
                return
            self._feed(upload)
            if suffix not in ("", "DELETE"):
                upload.fail(f"row {upload.count + 1:,} has the unknown tag {tag}")
            elif row.count(b'"') % 2:
                self._open_row, self._framer.in_value = (upload, bytearray(row), suffix == "DELETE"), True
            else:
                upload.add(row, suffix == "DELETE")

    def _continue_row(self, line: bytes) -> None:
        """Without escape_newline, the SDK sends a value's line ends as they are."""
        assert self._open_row is not None
        self._open_row[1].extend(b"\n" + line)
        if len(self._open_row[1]) > MAX_EVENT_LENGTH:
            raise RowmillError(f"a row is larger than {MAX_EVENT_LENGTH:,} bytes")
        if line.count(b'"') % 2:
            self._close_row()

    def _close_row(self) -> None:
        if self._open_row:
            upload, row, delete = self._open_row
            self._open_row, self._framer.in_value = None, False
            with self.server.lock:
                upload.add(bytes(row), delete)

    def _abandoned(self, upload: Staged) -> bool:
        """The sender has begun again elsewhere, so what is left here belongs to its earlier attempt."""
        return self._ended in upload.abandoned

    def _feed(self, upload: Staged) -> None:
        self._fed.add(upload)
        upload.feeders.add(self._ended)

    def _control(self, name: str, action: str, upload_id: bytes, message: bytes) -> None:
        event, _, headers = message.decode(errors="replace").partition("|")
        key, server = (self._identity, upload_id), self.server
        if event == "START":
            with server.lock:
                if earlier := server.uploads.pop(key, None):
                    earlier.fail("it was started again")
                if len(server.uploads) >= MAX_UPLOADS:
                    raise RowmillError(f"{MAX_UPLOADS} uploads are unfinished")
                upload = server.uploads[key] = Staged(
                    name, action, headers, self._sender, server.settings.max_upload_bytes
                )
                if earlier:
                    upload.abandoned = (earlier.feeders | earlier.abandoned) - {self._ended}
                self._feed(upload)
            return
        if event != "END" or (ending := server.uploads.get(key)) is None or ending.lookup != name:
            raise RowmillError(f"{event[:20]} from {self._sender} had no START")
        if self._abandoned(ending):
            raise RowmillError("it was started again before its END")
        # Rows that were sent earlier may still be on their way in, on another connection.
        for ended in ending.feeders - {self._ended}:
            while not ended.wait(1) and time.monotonic() - ending.touched < 1:
                pass
        with server.lock:
            if server.uploads.get(key) is not ending:
                raise RowmillError("it was started again before its END")
            del server.uploads[key]
            self._fed.discard(ending)
        server.log(f"lookup {name}: {action} from {self._sender}: {server.apply(ending, action, headers)}")
