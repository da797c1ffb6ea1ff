"""Small scripted servers on loopback."""

import json
import socket
import ssl
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Request(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.server.requests.append(self)
        with suppress(ConnectionError):
            self.server.answer(self)

    do_POST = do_GET

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def reply(self, body=b"", status=200, cut_at=None, **headers):
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            if value is not None:
                self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body[:cut_at])
        self.wfile.flush()
        self.close_connection = cut_at is not None

    def reply_in_range(self, body, most=None, **headers):
        """Honours Range, and hangs up after `most` bytes."""
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        if start:
            headers["Content_Range"] = f"bytes {start}-{len(body) - 1}/{len(body)}"
        self.reply(body[start:], 206 if start else 200, cut_at=most, **headers)

    def json(self):
        return json.loads(self.rfile.read(int(self.headers["Content-Length"])))

    def log_message(self, *_):
        pass


@contextmanager
def http_server(answer, certificate=None):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Request)
    server.answer, server.requests = answer, []
    server.url = f"http{'s' if certificate else ''}://127.0.0.1:{server.server_port}"
    if certificate:
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        certificate.configure_cert(tls)
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()


@contextmanager
def relay(port, to_server=lambda data: data, to_client=lambda data: data):
    """A TCP relay to a local port. Each function gives the bytes to pass on, or None to hang up."""

    def pump(source, target, change):
        with suppress(OSError):
            while (data := source.recv(65536)) and (data := change(data)) is not None:
                target.sendall(data)
        for end in (source, target):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        source.close()

    def accept():
        with suppress(OSError):
            while True:
                client, _ = listener.accept()
                server = socket.create_connection(("127.0.0.1", port))
                for ends in ((client, server, to_server), (server, client, to_client)):
                    threading.Thread(target=pump, args=ends, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield listener.getsockname()[1]
        listener.shutdown(socket.SHUT_RDWR)
