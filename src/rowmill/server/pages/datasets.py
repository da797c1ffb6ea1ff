"""The lists of files and of datasets."""

from typing import Any
from uuid import UUID

from fastapi import Request, Response

from rowmill.database.datasets import Dataset
from rowmill.database.refusals import Refusal
from rowmill.datasets.catalog import Catalog
from rowmill.server.pages import paging
from rowmill.server.pages.failures import page_router
from rowmill.server.pages.rendering import redirect, render
from rowmill.server.pages.upload import DEFAULT_DATASET
from rowmill.server.pages.visitors import Field, LoggedIn, Sender
from rowmill.server.site import TheSite

ROWS = 25

router = page_router()


@router.get("/")
def all_files(request: Request, site: TheSite, visitor: LoggedIn, page: paging.Number = 1) -> Response:
    own = visitor.own
    files = paging.last_first(own.files, page, ROWS)
    names = {each: own.dataset(each).name for each in {file.dataset_id for file in files.rows}}
    return render(
        request,
        "files.html",
        dataset=None,
        files=files,
        dataset_names=names,
        suggested=paging.last_first(own.datasets, 1, 100).rows,
        default_dataset=DEFAULT_DATASET,
        limits=site.limits,
    )


@router.get("/datasets")
def all_datasets(request: Request, visitor: LoggedIn, page: paging.Number = 1) -> Response:
    return render(request, "datasets.html", name="", problem=None, **_listed(visitor.own, page))


@router.post("/datasets")
def create(request: Request, visitor: Sender, name: Field = "") -> Response:
    try:
        dataset = visitor.own.create_dataset(name.strip())
    except Refusal as error:
        listed = _listed(visitor.own, 1)
        return render(request, "datasets.html", error.status, name=name, problem=str(error), **listed)
    return redirect(request, f"/datasets/{dataset.id}")


@router.get("/datasets/{dataset_id}")
def one_dataset(
    dataset_id: UUID, request: Request, site: TheSite, visitor: LoggedIn, page: paging.Number = 1
) -> Response:
    dataset = visitor.own.dataset(dataset_id)
    files = paging.last_first(lambda part: visitor.own.files(part, dataset.name), page, ROWS)
    return render(request, "files.html", dataset=dataset, files=files, limits=site.limits)


@router.get("/datasets/{dataset_id}/delete")
def confirm_delete(dataset_id: UUID, request: Request, visitor: LoggedIn) -> Response:
    dataset = visitor.own.dataset(dataset_id)
    files = _file_count(visitor.own, dataset)
    return render(request, "delete.html", name=dataset.name, path=f"/datasets/{dataset.id}", files=files)


@router.post("/datasets/{dataset_id}/delete")
def delete(dataset_id: UUID, request: Request, visitor: Sender) -> Response:
    visitor.own.delete_dataset(dataset_id)
    return redirect(request, "/datasets")


def _listed(own: Catalog, page: int) -> dict[str, Any]:
    datasets = paging.last_first(own.datasets, page, ROWS)
    return {"datasets": datasets, "file_counts": {each.id: _file_count(own, each) for each in datasets.rows}}


def _file_count(own: Catalog, dataset: Dataset) -> int:
    return own.files(slice(0, 0), dataset.name)[0]
