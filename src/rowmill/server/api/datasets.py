"""Datasets, dataset-files and nightly files."""

from datetime import UTC, date, datetime
from typing import Annotated
from uuid import UUID

from fastapi import APIRouter, Depends, Request
from pydantic import BaseModel, Field

from rowmill.database import datasets as rows
from rowmill.database.refusals import NotFound
from rowmill.datasets.catalog import MAX_NAME_LENGTH, Catalog
from rowmill.server.api.login import Own
from rowmill.server.api.paging import Page, Paging
from rowmill.server.site import TheSite

router = APIRouter(prefix="/v1", tags=["datasets"])

Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME_LENGTH)]


class NewDataset(BaseModel):
    name: Name


class Dataset(NewDataset):
    dataset_id: UUID
    created_date: datetime
    modified_date: datetime


class NewDatasetFile(BaseModel):
    dataset_id: UUID
    name: Name
    include_households: bool = False
    match_logic: rows.MatchLogic = "OPPORTUNISTIC"


class DatasetFile(NewDatasetFile):
    dataset_file_id: UUID
    status: rows.Status
    error_message: str | None
    notes: list[str]
    download_url: str | None
    created_date: datetime
    modified_date: datetime


class NightlyFile(BaseModel):
    file_date: date
    row_count: int
    download_url: str


class NightlyPage(Page[NightlyFile]):
    download_url: str | None
    """Of the newest file. Release 1.2.0 of the client cannot ask for another."""


class _Views:
    """Rows as the API shows them."""

    def __init__(self, request: Request, site: TheSite) -> None:
        self._request, self._site = request, site

    def dataset(self, row: rows.Dataset) -> Dataset:
        created = row.created.replace(tzinfo=UTC)
        return Dataset(dataset_id=row.id, name=row.name, created_date=created, modified_date=created)

    def file(self, row: rows.DatasetFile) -> DatasetFile:
        is_ready = row.status == rows.Status.MATCHING_FINISHED
        return DatasetFile(
            dataset_file_id=row.id,
            dataset_id=row.dataset_id,
            name=row.name,
            include_households=row.include_households,
            match_logic=row.match_logic,
            status=row.status,
            error_message=row.error_message,
            notes=row.notes,
            download_url=self._download(f"matched/{row.id}") if is_ready else None,
            created_date=row.created.replace(tzinfo=UTC),
            modified_date=row.modified.replace(tzinfo=UTC),
        )

    def nightly(self, row: rows.NightlyFile) -> NightlyFile:
        return NightlyFile(
            file_date=row.day, row_count=row.rows, download_url=self._download(f"nightly/{row.id}")
        )

    def _download(self, what: str) -> str:
        return self._site.signed_url(self._request, "GET", f"/download/{what}")


Views = Annotated[_Views, Depends()]


@router.get("/dataset/")
def list_datasets(own: Own, paging: Paging, views: Views, name: str | None = None) -> Page[Dataset]:
    count, found = own.datasets(paging.part, name)
    return Page(results=list(map(views.dataset, found)), **paging.links(count))


@router.post("/dataset/", status_code=201)
def create_dataset(new: NewDataset, own: Own, views: Views) -> Dataset:
    return views.dataset(own.create_dataset(new.name))


@router.get("/dataset/{dataset_id}/")
def get_dataset(dataset_id: UUID, own: Own, views: Views) -> Dataset:
    return views.dataset(own.dataset(dataset_id))


@router.delete("/dataset/{dataset_id}/", status_code=204)
def delete_dataset(dataset_id: UUID, own: Own) -> None:
    own.delete_dataset(dataset_id)


@router.get("/dataset-file/")
def list_files(
    own: Own, paging: Paging, views: Views, dataset_name: str | None = None, name: str | None = None
) -> Page[DatasetFile]:
    count, found = own.files(paging.part, dataset_name, name)
    return Page(results=list(map(views.file, found)), **paging.links(count))


@router.post("/dataset-file/", status_code=201)
def create_file(new: NewDatasetFile, own: Own, views: Views) -> DatasetFile:
    return views.file(own.create_file(new.dataset_id, new.name, new.match_logic, new.include_households))


@router.get("/dataset-file/{file_id}/")
def get_file(file_id: UUID, own: Own, views: Views) -> DatasetFile:
    return views.file(own.file(file_id))


@router.delete("/dataset-file/{file_id}/", status_code=204)
def delete_file(file_id: UUID, own: Own) -> None:
    own.delete_file(file_id)


@router.get("/dataset-delta-file/")
def list_deltas(
    dataset_name: str, dataset_file_name: str, own: Own, paging: Paging, views: Views
) -> NightlyPage:
    return _nightly_page("delta", dataset_name, dataset_file_name, own, paging, views)


@router.get("/trigger-file/")
def list_triggers(
    dataset_name: str, dataset_file_name: str, own: Own, paging: Paging, views: Views
) -> NightlyPage:
    return _nightly_page("trigger", dataset_name, dataset_file_name, own, paging, views)


def _nightly_page(
    kind: str, dataset: str, name: str, own: Catalog, paging: Paging, views: Views
) -> NightlyPage:
    if not (files := own.files(slice(1), dataset, name)[1]):
        raise NotFound("there is no such dataset-file")
    count, found = own.nightly_files(paging.part, kind, files[0].id)
    newest = own.nightly_files(slice(1), kind, files[0].id)[1]
    url = views.nightly(newest[0]).download_url if newest else None
    return NightlyPage(results=list(map(views.nightly, found)), download_url=url, **paging.links(count))
