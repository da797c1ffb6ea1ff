"""A stand-in for a Devo collector, which keeps the bytes of each connection."""

import socket
import threading
from contextlib import suppress


class Collector:
    def __init__(self, tls=None, hang_up_at=None):
        """It closes its first connection once that has brought the bytes `hang_up_at`."""
        self.streams, self.hung_up = [], threading.Event()
        self._tls, self._hang_up_at, self._stopping = tls, hang_up_at, False
        self._server = socket.create_server(("127.0.0.1", 0))
        self._server.settimeout(0.02)
        self.arrived = threading.Event()
        self.port = self._server.getsockname()[1]
        self.config = {"address": "127.0.0.1", "port": self.port, "type": "SSL" if tls else "TCP"}
        self._thread = threading.Thread(target=self._accept, daemon=True)
        self._thread.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stopping = True
        self._thread.join()
        self._server.close()

    @property
    def data(self):
        return b"".join(self.streams)

    @property
    def messages(self):
        """Each event's text, without the upload's id."""
        return [line.split("|", 1)[1] for line in self.data.decode().splitlines()]

    @property
    def tags(self):
        return [line.split(": ")[0].split()[-1] for line in self.data.decode().splitlines()]

    def _accept(self):
        while not self._stopping:
            with suppress(TimeoutError):
                peer = self._server.accept()[0]
                self.streams.append(stream := bytearray())
                threading.Thread(target=self._read, args=(peer, stream), daemon=True).start()

    def _read(self, peer, stream):
        with suppress(OSError), self._tls.wrap_socket(peer, server_side=True) if self._tls else peer as peer:
            while piece := peer.recv(65536):
                stream += piece
                self.arrived.set()
                if self._hang_up_at and stream is self.streams[0] and self._hang_up_at in stream:
                    break
        self.hung_up.set()
