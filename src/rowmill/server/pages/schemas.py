"""Published log schemas, and their shuttles."""

import io
import re
import zipfile
from uuid import UUID

from fastapi import Request, Response

from rowmill.collector.published import published, schema_in
from rowmill.database.logs import Revision
from rowmill.database.refusals import Conflict, NotFound
from rowmill.database.store import Store
from rowmill.model.errors import RowmillError
from rowmill.server.pages.failures import page_router
from rowmill.server.pages.rendering import render
from rowmill.server.pages.visitors import LoggedIn
from rowmill.server.site import TheSite
from rowmill.shuttle import generation

_SPELT = {"javascript": "JavaScript", "objc": "Objective-C"}

router = page_router()


@router.get("/schemas")
def all_schemas(request: Request, site: TheSite, _: LoggedIn) -> Response:
    # A publication has a token and an output, so no template is given one.
    newest = {each.id: each.revisions[-1] for each in published(site.store)}
    schemas = [(key, schema_in(revision), revision.created) for key, revision in newest.items()]
    return render(request, "schemas.html", schemas=schemas)


@router.get("/schemas/{key}")
def one_schema(
    key: UUID, request: Request, site: TheSite, _: LoggedIn, revision: int | None = None
) -> Response:
    revisions = _revisions(site.store, key)
    return render(
        request,
        "schema.html",
        key=key,
        schema=schema_in(_chosen(revisions, revision)),
        revisions=[(each.number, each.created) for each in reversed(revisions)],
        languages={each: _SPELT.get(each, each.title()) for each in generation.LANGUAGES},
    )


@router.get("/schemas/{key}/{language}")
def download_shuttle(
    key: UUID, language: str, site: TheSite, _: LoggedIn, revision: int | None = None
) -> Response:
    schema = schema_in(_chosen(_revisions(site.store, key), revision))
    if language not in generation.LANGUAGES:
        raise NotFound("there is no shuttle for that language")
    try:
        texts = generation.render(schema, language)
    except RowmillError as error:
        raise Conflict(str(error)) from None
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for path, text in texts.items():
            archive.writestr(path, text)
    stem = re.sub(r"[^A-Za-z0-9]+", "-", schema.id).strip("-")[:80] or "shuttle"
    disposition = f'attachment; filename="{stem}-{schema.revision}-{language}.zip"'
    return Response(
        content.getvalue(), media_type="application/zip", headers={"Content-Disposition": disposition}
    )


def _revisions(store: Store, key: UUID) -> list[Revision]:
    for publication in published(store):
        if publication.id == key:
            return publication.revisions
    raise NotFound("no such log schema has been published")


def _chosen(revisions: list[Revision], number: int | None) -> Revision:
    for revision in reversed(revisions):
        if number in (None, revision.number):
            return revision
    raise NotFound("this log schema has no such revision")
