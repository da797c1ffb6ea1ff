"""The routes put together, and how a failure becomes an answer."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from sqlalchemy import select
from sqlalchemy.exc import OperationalError
from sqlalchemy.exc import TimeoutError as NoConnection
from starlette.requests import ClientDisconnect

from rowmill.database.refusals import Refusal
from rowmill.server import collector
from rowmill.server.api import datasets, login, transfers, uploads
from rowmill.server.background import Background
from rowmill.server.guard import Guard
from rowmill.server.pages import routes as pages
from rowmill.server.site import Site, TheSite
from rowmill.server.throttle import WINDOW
from rowmill.support.location import scrub
from rowmill.version import __version__

log = logging.getLogger("rowmill")


def make_app(site: Site) -> FastAPI:
    # Swagger's page would load scripts from elsewhere.
    app = FastAPI(
        title="rowmill", version=__version__, docs_url=None, redoc_url=None, lifespan=_with_background
    )
    app.state.site = site
    for module in (login, datasets, uploads, transfers, collector):
        app.include_router(module.router)
    app.get("/health", tags=["health"])(health)
    pages.add_to(app)
    app.add_middleware(Guard)
    for kind in (Refusal, RequestValidationError, ClientDisconnect, OSError, OperationalError, NoConnection):
        app.add_exception_handler(kind, _answer)
    app.add_exception_handler(Exception, lambda *_: JSONResponse({"detail": "a fault in the server"}, 500))
    return app


def health(request: Request, site: TheSite) -> JSONResponse:
    """200 while the database answers and the background work runs; otherwise 503."""
    with site.store.reading() as session:
        session.execute(select(1))
    if dead := request.app.state.background.stopped_parts:
        return JSONResponse({"detail": f"not running: {', '.join(dead)}"}, 503)
    return JSONResponse({"status": "ok", "version": __version__})


@asynccontextmanager
async def _with_background(app: FastAPI) -> AsyncIterator[None]:
    site: Site = app.state.site
    app.state.background = Background(site.store, site.options.nightly)
    yield
    app.state.background.stop()


async def _answer(_request: Request, error: Exception) -> Response:
    """Always JSON, and never an echo of the request, which may hold a password."""
    if isinstance(error, Refusal):
        wait = {"Retry-After": str(WINDOW)} if error.status == 429 else None
        return JSONResponse({"detail": str(error)}, error.status, wait)
    if isinstance(error, RequestValidationError):
        problems = [{key: each[key] for key in ("loc", "msg", "type")} for each in error.errors()[:20]]
        return JSONResponse({"detail": problems}, 422)
    if isinstance(error, ClientDisconnect):
        return JSONResponse({"detail": "the request was cut short"}, 400)
    log.error("cannot reach the disk or the database: %s", scrub(str(getattr(error, "orig", error))))
    return JSONResponse(
        {"detail": "the server's storage is not available: try again"}, 503, {"Retry-After": "5"}
    )
