"""The pages put together, and the few files that they load."""

from fastapi import FastAPI, Response

from rowmill.database.refusals import NotFound
from rowmill.server.pages import datasets, files, login, lookups, schemas, upload
from rowmill.server.pages.failures import no_such_route, page_router
from rowmill.server.pages.rendering import ASSETS

_assets = page_router()


@_assets.get("/static/{name}")
async def asset(name: str) -> Response:
    if name not in ASSETS:
        raise NotFound("there is no such page")
    content, media_type = ASSETS[name]
    # Pages ask for it with a digest of its content.
    return Response(content, media_type=media_type, headers={"Cache-Control": "max-age=31536000, immutable"})


def add_to(app: FastAPI) -> None:
    for router in (_assets, *(each.router for each in (login, datasets, upload, files, lookups, schemas))):
        app.include_router(router, include_in_schema=False)
    for status in (404, 405):
        app.add_exception_handler(status, no_such_route)
