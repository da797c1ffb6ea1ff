"""Bytes in and out. A signed URL is all the authority that these requests carry."""

import re
from collections.abc import AsyncIterator
from contextlib import closing
from pathlib import Path
from typing import Any
from uuid import UUID

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import FileResponse
from starlette.concurrency import run_in_threadpool

from rowmill.database.datasets import DatasetFile, NightlyFile
from rowmill.database.refusals import NotFound
from rowmill.datasets import locations
from rowmill.datasets.uploads import Uploads
from rowmill.formats.base import BLOCK
from rowmill.server.site import TheSite

router = APIRouter(tags=["transfers"])

_CSV: dict[str, Any] = {"content": {"text/csv": {}}}


@router.put("/upload/{part_id}", response_class=Response)
async def upload_part(
    part_id: UUID, expires: int, signature: str, request: Request, site: TheSite
) -> Response:
    site.require_signature("PUT", f"/upload/{part_id}", expires, signature)
    if not (length := request.headers.get("content-length", "")).isdecimal():
        raise HTTPException(411, "a part needs a Content-Length")
    uploads = await run_in_threadpool(Uploads.of_part, site.store, part_id, site.limits)
    with closing(await run_in_threadpool(uploads.receive, part_id, int(length))) as arrival:
        async for block in blocks_of(request):
            await run_in_threadpool(arrival.write, block)
        part = await run_in_threadpool(uploads.keep, arrival)
    return Response(headers={"ETag": f'"{part.md5}"'})


@router.get("/download/matched/{file_id}", response_class=FileResponse, responses={200: _CSV})
def download_matched(file_id: UUID, expires: int, signature: str, site: TheSite) -> FileResponse:
    site.require_signature("GET", f"/download/matched/{file_id}", expires, signature)
    with site.store.reading() as session:
        file = session.get(DatasetFile, file_id)
    return _download(file, locations.matched_path(site.store, file_id), "matched")


@router.get("/download/nightly/{nightly_id}", response_class=FileResponse, responses={200: _CSV})
def download_nightly(nightly_id: UUID, expires: int, signature: str, site: TheSite) -> FileResponse:
    site.require_signature("GET", f"/download/nightly/{nightly_id}", expires, signature)
    with site.store.reading() as session:
        if not (nightly := session.get(NightlyFile, nightly_id)):
            raise NotFound("this file has been deleted")
        file = session.get(DatasetFile, nightly.file_id)
    return _download(file, locations.nightly_path(site.store, nightly), f"{nightly.kind}-{nightly.day}")


async def blocks_of(request: Request) -> AsyncIterator[bytes]:
    """In pieces that are worth handing to a thread."""
    pile = bytearray()
    async for piece in request.stream():
        pile += piece
        if len(pile) >= BLOCK or not piece:
            yield bytes(pile)
            pile.clear()


def _download(file: DatasetFile | None, path: Path, what: str) -> FileResponse:
    if not (file and path.exists()):
        raise NotFound("this file has been deleted")
    stem = re.sub(r"[^\w-]+", "-", re.sub(r"\.\w{1,7}$", "", file.name)).strip("-")[:80]
    response = FileResponse(path, media_type="text/csv", filename=f"{stem or 'contacts'}-{what}.csv")
    response.chunk_size = BLOCK
    return response
