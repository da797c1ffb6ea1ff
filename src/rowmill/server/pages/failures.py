"""A failure, as a page."""

import logging
from collections.abc import Callable, Coroutine
from typing import Any
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response
from fastapi.exception_handlers import http_exception_handler
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from sqlalchemy.exc import OperationalError
from sqlalchemy.exc import TimeoutError as NoConnection
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from rowmill.database.refusals import Refusal
from rowmill.model.errors import RowmillError
from rowmill.server.pages.rendering import redirect, render
from rowmill.support.location import scrub

log = logging.getLogger("rowmill")


class NotLoggedIn(Exception):
    pass


class _PageRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def answer(request: Request) -> Response:
            try:
                return await handle(request)
            except NotLoggedIn:
                return redirect(request, _login_path(request))
            except Exception as error:
                return _problem(request, *_explained(error))

        return answer


def page_router(**settings: Any) -> APIRouter:
    """Its routes fail with a page, where the API's fail with JSON."""
    return APIRouter(route_class=_PageRoute, **settings)


async def no_such_route(request: Request, error: Any) -> Response:
    if "text/html" in request.headers.get("accept", ""):
        return _problem(request, error.status_code, "there is no such page")
    return await http_exception_handler(request, error)


def _login_path(request: Request) -> str:
    asked = f"{request.url.path}?{request.url.query}".removesuffix("?")
    return f"/log-in?{urlencode({'next': asked})}" if request.method == "GET" and asked != "/" else "/log-in"


def _explained(error: Exception) -> tuple[int, str]:
    match error:
        case Refusal():
            return error.status, str(error)
        case HTTPException():
            return error.status_code, error.detail
        case RequestValidationError():
            location, name, *_ = error.errors()[0]["loc"]
            return (404, "there is no such page") if location == "path" else (400, f"the {name} is not valid")
        case ClientDisconnect():
            return 400, "the request was cut short"
        case OSError() | OperationalError() | NoConnection() | RowmillError():
            log.error("a page failed: %s", scrub(str(getattr(error, "orig", error))))
            return 503, "the server's storage is not available: try again. The server's log has the cause"
    log.error("a page failed", exc_info=error)
    return 500, "a fault in the server. Its log has the cause"


def _problem(request: Request, status: int, text: str) -> Response:
    return render(request, "problem.html", status, status=status, problem=text)
