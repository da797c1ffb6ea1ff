"""Rake's routes. Rake sends a batch again after 500, 502 or 503, and drops it after any other status."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse

from rowmill.collector.intake import Intake, Verdict
from rowmill.database.refusals import TooLarge
from rowmill.formats.base import MIB

MAX_BODY_BYTES = 16 * MIB
MAX_REQUESTS = 500
MAX_BYTES = 64 * MIB
"""Of the requests in flight, which are held in memory."""
SLOWEST_BODY = 60
"""Seconds."""


class Door:
    """Lets in as many requests as it can hold."""

    def __init__(self, intake: Intake) -> None:
        self._intake = intake
        self._requests = self._bytes = 0

    async def take(self, request: Request, token: str | None, is_form: bool) -> Verdict:
        if self._requests >= MAX_REQUESTS:
            return Verdict.LATER
        body = bytearray()
        self._requests += 1
        try:
            async with asyncio.timeout(SLOWEST_BODY):
                async for piece in request.stream():
                    body += piece
                    self._bytes += len(piece)
                    if len(body) > MAX_BODY_BYTES:
                        raise TooLarge(f"a batch of logs has at most {MAX_BODY_BYTES:,} bytes")
                    if self._bytes > MAX_BYTES:
                        return Verdict.LATER
            ip = request.client.host if request.client else ""
            return await asyncio.wrap_future(self._intake.take(bytes(body), ip, token, is_form))
        except TimeoutError:
            return Verdict.LATER
        finally:
            self._requests -= 1
            self._bytes -= len(body)


@asynccontextmanager
async def _with_door(app: FastAPI) -> AsyncIterator[None]:
    with closing(Intake(app.state.site.store)) as intake:
        app.state.door = Door(intake)
        yield


_REFUSALS: dict[int | str, dict[str, Any]] = {
    413: {"description": "The body is too large"},
    503: {"description": "Not kept: send it again"},
}
router = APIRouter(prefix="/log", tags=["logs"], lifespan=_with_door, responses=_REFUSALS)


@router.post("/putlog/client/{token}", responses={404: {"description": "No schema has this token"}})
async def put_log(request: Request, token: str) -> Response:
    """Rake V2: a JSON array of logs, of any content type. 200 says that they are on disk."""
    return await _receive(request, token)


@router.post("/track", response_class=PlainTextResponse)
async def track(request: Request) -> Response:
    """Rake V1: a form whose `data` is the array in base64. The answer is 1, or -1 for a bad token."""
    return await _receive(request, is_form=True)


@router.post("/trackJson", response_class=PlainTextResponse)
async def track_json(request: Request) -> Response:
    """As `/log/track`, with the array as the member `data` of a JSON object."""
    return await _receive(request)


@router.options("/putlog/client/{token}", include_in_schema=False)
@router.options("/track", include_in_schema=False)
@router.options("/trackJson", include_in_schema=False)
async def preflight(request: Request) -> Response:
    allowed = {"Access-Control-Allow-Methods": "POST", "Access-Control-Max-Age": "86400"}
    if asked := request.headers.get("Access-Control-Request-Headers"):
        allowed["Access-Control-Allow-Headers"] = asked
    return _for_any_site(request, Response(status_code=204, headers=allowed))


async def _receive(request: Request, token: str | None = None, is_form: bool = False) -> Response:
    door: Door = request.app.state.door
    try:
        response = _answer(await door.take(request, token, is_form), is_v2=token is not None)
    except TooLarge as error:
        response = JSONResponse({"detail": str(error)}, error.status)
    return _for_any_site(request, response)


def _answer(verdict: Verdict, is_v2: bool) -> Response:
    if verdict is Verdict.LATER:
        return JSONResponse({"detail": "the logs were not kept: send them again"}, 503, {"Retry-After": "5"})
    if not is_v2:
        return PlainTextResponse("1\n" if verdict is Verdict.KEPT else "-1\n")
    if verdict is Verdict.KEPT:
        return JSONResponse({"status": "ok"})
    return JSONResponse({"detail": "no log schema has this token"}, 404)


def _for_any_site(request: Request, response: Response) -> Response:
    """Rake's web client sends credentials, which rules out `*`. These routes read no cookie."""
    if origin := request.headers.get("Origin"):
        response.headers["Access-Control-Allow-Origin"] = origin
        response.headers["Access-Control-Allow-Credentials"] = "true"
    response.headers["Vary"] = "Origin"
    return response
