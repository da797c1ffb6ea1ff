"""The calls that steer an upload. Its bytes go to `transfers.py`."""

from base64 import b64decode
from typing import Annotated, Any
from uuid import UUID

from fastapi import APIRouter, Depends, Request
from pydantic import BaseModel, Field

from rowmill.datasets.reading import READING_OPTIONS, checked_reading
from rowmill.datasets.uploads import MAX_PARTS, Uploads
from rowmill.server.api.datasets import DatasetFile, Views
from rowmill.server.api.login import Own
from rowmill.server.site import TheSite

router = APIRouter(prefix="/v1", tags=["uploads"])


class NewUpload(BaseModel):
    reading: Annotated[
        dict[str, Any], Field(description=f"Options of rowmill load: {', '.join(READING_OPTIONS)}.")
    ] = {}
    notes: Annotated[
        list[Annotated[str, Field(max_length=2000)]],
        Field(max_length=100, description="What a client that converted the list has passed over."),
    ] = []


class NewPart(BaseModel):
    dataset_file_id: UUID
    part_number: Annotated[int, Field(ge=1, le=MAX_PARTS)]
    md5: Annotated[
        str, Field(pattern=r"^[A-Za-z0-9+/]{22}==$", description="Of the part's bytes, in base64.")
    ]


class Part(NewPart):
    dataset_file_upload_part_id: UUID
    upload_url: str


class WriteResult(BaseModel):
    etag: str


async def _uploads(own: Own, site: TheSite) -> Uploads:
    return Uploads(own, site.limits)


OwnUploads = Annotated[Uploads, Depends(_uploads)]


@router.post("/dataset-file/{file_id}/initiate-upload/")
def initiate_upload(
    file_id: UUID, uploads: OwnUploads, views: Views, new: NewUpload | None = None
) -> DatasetFile:
    new = new or NewUpload()
    return views.file(uploads.start(file_id, reading=checked_reading(new.reading), notes=new.notes))


@router.post("/dataset-file-upload-part/", status_code=201)
def announce_part(new: NewPart, uploads: OwnUploads, request: Request, site: TheSite) -> Part:
    part = uploads.announce(new.dataset_file_id, new.part_number, b64decode(new.md5).hex())
    url = site.signed_url(request, "PUT", f"/upload/{part.id}")
    return Part(dataset_file_upload_part_id=part.id, upload_url=url, **new.model_dump())


@router.patch("/dataset-file-upload-part/{part_id}/")
def confirm_part(part_id: UUID, write_result: WriteResult, uploads: OwnUploads) -> WriteResult:
    return WriteResult(etag=f'"{uploads.confirm(part_id, write_result.etag).md5}"')


@router.post("/dataset-file/{file_id}/complete-upload/")
def complete_upload(file_id: UUID, uploads: OwnUploads, views: Views) -> DatasetFile:
    return views.file(uploads.complete(file_id))


@router.post("/dataset-file/{file_id}/abort-upload/")
def abort_upload(file_id: UUID, uploads: OwnUploads, views: Views) -> DatasetFile:
    return views.file(uploads.abort(file_id))
