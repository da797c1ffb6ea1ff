"""A TCP or TLS connection to a Devo collector or relay, which notices when it has broken."""

import socket
import ssl
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from rowmill.model.errors import RowmillError, os_errors
from rowmill.support.interrupts import interruptible, sleep
from rowmill.support.retry import Transient

_PIECE = 1 << 18


def client_tls(chain: str | None, cert: str | None, key: str | None) -> ssl.SSLContext:
    """The server is verified against `chain` or, without one, the system's authorities."""
    with os_errors(f"load the chain {chain}"):
        tls = ssl.create_default_context(cafile=chain)
    if key and not cert:
        raise RowmillError("a client key needs its cert")
    if cert:
        with os_errors(f"load the cert {cert} with its key"):
            tls.load_cert_chain(cert, key)
    return tls


class Connection:
    """Connects when first used, and again after a break. Every failure that may pass is a `Transient`."""

    def __init__(self, host: str, port: int, tls: ssl.SSLContext | None, timeout: float) -> None:
        self.name = f"{host}:{port}"
        self.socket: socket.socket | None = None
        self.timeout = timeout
        self.breaks = 0
        """How often bytes may have been lost."""
        self._address = (host, port)
        self.tls = tls

    def open(self) -> socket.socket:
        if self.socket is None:
            with self._errors("cannot connect"), interruptible():
                plain = socket.create_connection(self._address, self.timeout)
                self.socket = (
                    self.tls.wrap_socket(plain, server_hostname=self._address[0]) if self.tls else plain
                )
        return self.socket

    def send(self, data: bytes) -> None:
        open_socket = self.open()
        self.check()
        with self._errors("the connection broke"), interruptible():
            for start in range(0, len(data), _PIECE):  # so that the timeout is for a piece, not for all
                open_socket.sendall(memoryview(data)[start : start + _PIECE])

    def check(self) -> None:
        """Raises if the peer has closed. What it sends means nothing."""
        if self.socket is None:
            raise Transient("the connection broke")
        with self._errors("the connection broke"):
            self.socket.settimeout(0)  # select would fail in a program that has 1,024 files open
            try:
                while self.socket.recv(65536):
                    pass
                raise ConnectionError(0, "the peer closed it")
            except (ssl.SSLWantReadError, BlockingIOError):
                self.socket.settimeout(self.timeout)

    def drain(self) -> None:
        """Wait until the peer's system has acknowledged every byte, where this one can tell."""
        left, deadline = None, 0.0
        self.check()
        while unsent := self._unacknowledged():
            if unsent != left:
                left, deadline = unsent, time.monotonic() + self.timeout
            elif time.monotonic() > deadline:
                self.drop()
                raise Transient(f"the peer has read nothing for {self.timeout:g} s")
            sleep(0.005)
            self.check()

    def finish(self) -> None:
        """Close our side and wait for the peer to close its own: the one sign that it has read everything."""
        if self.socket is None:
            return
        self.check()
        with self._errors("the peer did not read to the end"), interruptible():
            self.socket.shutdown(socket.SHUT_WR)
            deadline = time.monotonic() + self.timeout
            while self.socket.recv(65536):
                if time.monotonic() > deadline:
                    raise TimeoutError
        self.drop()  # the next connection may reach a peer that knows nothing of this one

    def drop(self) -> None:
        if self.socket is not None:
            with suppress(OSError):
                self.socket.close()
            self.socket, self.breaks = None, self.breaks + 1

    def _unacknowledged(self) -> int:
        if sys.platform != "linux" or self.socket is None:
            return 0
        import fcntl
        import termios

        return int.from_bytes(fcntl.ioctl(self.socket, termios.TIOCOUTQ, bytes(4)), sys.byteorder)

    @contextmanager
    def _errors(self, what: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.drop()
            if isinstance(error, ssl.SSLCertVerificationError):
                raise RowmillError.public(
                    f"cannot trust {self.name}: {error.verify_message}. Give its authority as chain"
                ) from error
            if type(error) is ssl.SSLError:
                raise RowmillError.public(
                    f"{self.name}: TLS failed ({error.reason}). Check the port, cert and key"
                ) from error
            raise Transient(f"{what} ({error.strerror or 'timed out'})") from error
