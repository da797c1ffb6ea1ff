"""One file: its state, its result and its downloads."""

from functools import partial
from typing import Literal
from uuid import UUID

from fastapi import Request, Response
from fastapi.responses import RedirectResponse

from rowmill.database.datasets import NightlyFile, Status
from rowmill.database.refusals import Conflict, NotFound
from rowmill.datasets import locations
from rowmill.server.pages import paging
from rowmill.server.pages.failures import page_router
from rowmill.server.pages.rendering import redirect, render
from rowmill.server.pages.visitors import LoggedIn, Sender
from rowmill.server.site import Site, TheSite

ROWS, NIGHTS = 50, 7

router = page_router()


@router.get("/files/{file_id}")
def one_file(
    file_id: UUID,
    request: Request,
    site: TheSite,
    visitor: LoggedIn,
    status: Literal["", "matched", "ambiguous", "possible", "none", "household"] = "",
    q: paging.Search = "",
    page: paging.Number = 1,
    deltas: paging.Number = 1,
    triggers: paging.Number = 1,
) -> Response:
    own = visitor.own
    file = own.file(file_id)
    dataset = own.dataset(file.dataset_id)
    if file.status != Status.MATCHING_FINISHED:
        return render(request, "progress.html", file=file, dataset=dataset)
    counts = (file.summary or {})["charts"].get("Match status", {})
    total = None if q.strip() else counts.get(status, 0) if status else sum(counts.values())
    from rowmill.server.pages import matches  # Polars takes 30 MB, which the API does not need

    find = partial(matches.find, locations.matched_path(site.store, file.id), status, q)
    return render(
        request,
        "result.html",
        file=file,
        dataset=dataset,
        counts=counts,
        status=status,
        q=q,
        matches=paging.scanned(find, page, ROWS, total),
        nightly={
            kind: paging.counted(partial(own.nightly_files, kind=kind, file_id=file.id), number, NIGHTS)
            for kind, number in (("delta", deltas), ("trigger", triggers))
        },
        schedule=site.options.nightly,
    )


@router.get("/files/{file_id}/result")
def download_result(file_id: UUID, request: Request, site: TheSite, visitor: LoggedIn) -> Response:
    if visitor.own.file(file_id).status != Status.MATCHING_FINISHED:
        raise Conflict("this file has not been matched, so it has no result")
    return _download(request, site, f"matched/{file_id}")


@router.get("/files/{file_id}/nightly/{nightly_id}")
def download_nightly(
    file_id: UUID, nightly_id: UUID, request: Request, site: TheSite, visitor: LoggedIn
) -> Response:
    file = visitor.own.file(file_id)
    with site.store.reading() as session:
        nightly = session.get(NightlyFile, nightly_id)
    if not (nightly and nightly.file_id == file.id):
        raise NotFound("there is no such nightly file")
    return _download(request, site, f"nightly/{nightly_id}")


@router.get("/files/{file_id}/delete")
def confirm_delete(file_id: UUID, request: Request, visitor: LoggedIn) -> Response:
    file = visitor.own.file(file_id)
    return render(request, "delete.html", name=file.name, path=f"/files/{file.id}", files=None)


@router.post("/files/{file_id}/delete")
def delete(file_id: UUID, request: Request, visitor: Sender) -> Response:
    file = visitor.own.file(file_id)
    visitor.own.delete_file(file_id)
    return redirect(request, f"/datasets/{file.dataset_id}")


def _download(request: Request, site: Site, what: str) -> Response:
    """Signed at the click, so that a page's links outlive a signature."""
    return RedirectResponse(site.signed_url(request, "GET", f"/download/{what}"), 303)
