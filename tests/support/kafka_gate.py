"""A stand-in for the TLS and SASL that the mock cluster lacks: it checks a client, then passes it through."""

import hashlib
import hmac
import select
import socket
import socketserver
import ssl
import struct
import threading
from base64 import b64decode, b64encode
from contextlib import contextmanager, suppress

PRODUCE, LIST_OFFSETS, HANDSHAKE, API_VERSIONS, AUTHENTICATE = 0, 2, 17, 18, 36
TOO_LARGE, LOGIN_FAILED = 10, 58


@contextmanager
def gate(cluster, *, tls=None, login=None, largest=None, stable=None):
    """For a cluster of one broker; gives its HOST:PORT. `largest` is the most bytes of a produce request.

    `stable` is the last stable offset of a topic of one partition, as while a transaction is open there.
    """

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError, EOFError):
                client = tls.wrap_socket(self.request, server_side=True) if tls else self.request
                with client, socket.create_connection((host, int(port))) as broker:
                    if not login or _log_in(client, broker, *login):
                        relay(client, broker)

    def relay(client, broker):
        committed_only = set()
        while True:
            waiting = isinstance(client, ssl.SSLSocket) and client.pending()
            for side in [client] if waiting else select.select([client, broker], [], [])[0]:
                frame = _read(side)
                is_produce = side is client and frame[:2] == struct.pack(">h", PRODUCE)
                if is_produce and largest:
                    cluster.fail(PRODUCE, TOO_LARGE if len(frame) > largest else 0)
                if side is client and stable is not None and _lists_committed_offsets(frame):
                    committed_only.add(frame[4:8])
                elif side is broker and frame[:4] in committed_only:
                    frame = _with_offset_at_most(frame, stable)
                _write(broker if side is client else client, frame)

    host, port = cluster.servers.split(":")
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        cluster.control("broker_set_host_port", 1, host, server.server_address[1])
        try:
            yield f"{host}:{server.server_address[1]}"
        finally:
            cluster.control("broker_set_host_port", 1, host, int(port))
            server.shutdown()


def _lists_committed_offsets(request):
    """The isolation level follows the header's tags, which versions from 6 have, and the replica's id."""
    kind, version, _, name_size = struct.unpack_from(">hhih", request)
    assert kind != LIST_OFFSETS or version >= 6
    return kind == LIST_OFFSETS and request[10 + name_size + 1 + 4] == 1


def _with_offset_at_most(answer, limit):
    """An answer for one partition ends with the offset, the leader's epoch and three empty lists of tags."""
    offset = min(int.from_bytes(answer[-15:-7], signed=True), limit)
    return answer[:-15] + offset.to_bytes(8, signed=True) + answer[-7:]


def _log_in(client, broker, user, password):
    exchange = None
    while True:
        frame = _read(client)
        kind, version, number, name_size = struct.unpack_from(">hhih", frame)
        body = frame[10 + name_size :]
        if kind == API_VERSIONS:
            _write(broker, frame)
            _write(client, _offering_sasl(_read(broker), version))
        elif kind == HANDSHAKE:
            mechanism = body[2:].decode()
            exchange = _plain(user, password) if mechanism == "PLAIN" else _scram(user, password, mechanism)
            next(exchange)
            _write(client, struct.pack(">ihi", number, 0, 1) + body)
        elif kind == AUTHENTICATE:
            is_last, answer = exchange.send(body[4:].decode())
            code, why = (LOGIN_FAILED, b"Authentication failed") if answer is None else (0, b"")
            data = (answer or "").encode()
            _write(client, struct.pack(f">ihh{len(why)}si", number, code, len(why), why, len(data)) + data)
            if is_last:
                return answer is not None
        else:
            return False


def _offering_sasl(answer, version):
    """From version 3, a count is one byte, and each entry ends with its tags."""
    if any(answer[4:6]):
        return answer
    size, tags = (1, b"\0") if version >= 3 else (4, b"")
    count = int.from_bytes(answer[6 : 6 + size]) + 2
    added = struct.pack(">hhh", HANDSHAKE, 0, 1) + tags + struct.pack(">hhh", AUTHENTICATE, 0, 0) + tags
    return answer[:6] + count.to_bytes(size) + added + answer[6 + size :]


def _plain(user, password):
    given = yield
    yield True, "" if given.split("\0")[1:] == [user, password] else None


def _scram(user, password, mechanism):
    """RFC 5802."""
    digest = f"sha{mechanism[-3:]}"
    first = (yield).removeprefix("n,,")
    name, nonce = (part[2:] for part in first.split(","))
    challenge = f"r={nonce}more,s={b64encode(b'salt').decode()},i=4096"
    last, _, proof = (yield False, challenge).rpartition(",p=")
    salted = hashlib.pbkdf2_hmac(digest, password.encode(), b"salt", 4096)
    said, key = f"{first},{challenge},{last}".encode(), hmac.digest(salted, b"Client Key", digest)
    signature = hmac.digest(hashlib.new(digest, key).digest(), said, digest)
    is_right = name == user and b64decode(proof) == bytes(a ^ b for a, b in zip(key, signature, strict=True))
    own = hmac.digest(hmac.digest(salted, b"Server Key", digest), said, digest)
    yield True, f"v={b64encode(own).decode()}" if is_right else None


def _read(connection, size=None):
    size = int.from_bytes(_read(connection, 4)) if size is None else size
    data = b""
    while len(data) < size:
        if not (more := connection.recv(size - len(data))):
            raise EOFError
        data += more
    return data


def _write(connection, frame):
    connection.sendall(len(frame).to_bytes(4) + frame)
