"""What holds for every request: a limit on its size, and headers that keep a browser careful."""

from fastapi import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rowmill.formats.base import MIB

MAX_REQUEST_BYTES = MIB
STREAMING = ("/upload/", "/log/")
"""Routes under these read their bodies piece by piece, and have limits of their own."""

_POLICY = b"default-src 'self'; frame-ancestors 'none'; form-action 'self'; base-uri 'none'"
_HEADERS = {
    b"content-security-policy": _POLICY,
    b"x-content-type-options": b"nosniff",
    b"referrer-policy": b"same-origin",
    b"cache-control": b"no-store",
}


class Guard:
    """Starlette's own limit answers in plain text, which Aidentified's client cannot show."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        size = 0

        async def limited() -> Message:
            nonlocal size
            message = await receive()
            if (size := size + len(message.get("body", b""))) > MAX_REQUEST_BYTES:
                raise HTTPException(413, f"a request has at most {MAX_REQUEST_BYTES:,} bytes")
            return message

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                given = {name for name, _ in message["headers"]}
                added = [(name, value) for name, value in _HEADERS.items() if name not in given]
                message = {**message, "headers": [*message["headers"], *added]}
            await send(message)

        await self._app(
            scope, receive if scope.get("path", "").startswith(STREAMING) else limited, with_headers
        )
