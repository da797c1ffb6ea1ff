"""A file from a browser. It becomes a dataset-file only once all of it is on disk."""

import os
import shutil
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import BinaryIO, cast, get_args
from uuid import UUID, uuid4

from fastapi import FastAPI, HTTPException, Request, Response
from starlette.concurrency import run_in_threadpool

from rowmill.config import registry
from rowmill.database.datasets import Dataset, DatasetFile, MatchLogic
from rowmill.database.refusals import Conflict, Refusal
from rowmill.database.store import Store
from rowmill.datasets.catalog import MAX_NAME_LENGTH, Catalog
from rowmill.datasets.reading import READING_OPTIONS, checked_reading
from rowmill.datasets.uploads import Uploads
from rowmill.formats.base import format_of
from rowmill.server.api.transfers import blocks_of
from rowmill.server.pages.failures import page_router
from rowmill.server.pages.multipart import BESIDE_THE_FILE, FileForm
from rowmill.server.pages.rendering import redirect
from rowmill.server.pages.visitors import LoggedIn, StaleForm, is_same
from rowmill.server.site import TheSite

DEFAULT_DATASET = "Contacts"

_arriving = Counter[UUID]()
"""Each account's bytes that are on their way, which count toward its limit."""


@asynccontextmanager
async def _without_leftovers(app: FastAPI) -> AsyncIterator[None]:
    """Of uploads that a crash cut short."""
    shutil.rmtree(_folder(app.state.site.store), ignore_errors=True)
    yield


router = page_router(lifespan=_without_leftovers)


@router.post("/upload/form")
async def upload(
    request: Request, site: TheSite, visitor: LoggedIn, csrf: str = "", dataset_id: UUID | None = None
) -> Response:
    if not is_same(csrf, visitor.upload_csrf):
        raise StaleForm
    if not (length := request.headers.get("content-length", "")).isdecimal():
        raise HTTPException(411, "an upload needs a Content-Length")
    own, uploads = visitor.own, Uploads(visitor.own, site.limits)
    dataset = await run_in_threadpool(own.dataset, dataset_id) if dataset_id else None
    least = max(int(length) - BESIDE_THE_FILE, 0)
    with _arrival(own, least) as (out, others):
        await run_in_threadpool(uploads.require_room, least, others)
        form = FileForm(request.headers.get("content-type", ""), out)
        async for block in blocks_of(request):
            await run_in_threadpool(form.write, block)
        file = await run_in_threadpool(_keep, own, uploads, dataset, form, out)
    return redirect(request, f"/files/{file.id}")


def _folder(store: Store) -> Path:
    return store.folder / "arriving"


@contextmanager
def _arrival(own: Catalog, size: int) -> Iterator[tuple[BinaryIO, int]]:
    """A place for the bytes, and how many others are on their way to this account."""
    _folder(own.store).mkdir(exist_ok=True)
    path, others = _folder(own.store) / str(uuid4()), _arriving[own.account_id]
    _arriving[own.account_id] += size
    try:
        with path.open("wb") as out:
            yield out, others
    finally:
        _arriving[own.account_id] -= size
        path.unlink(missing_ok=True)


def _keep(
    own: Catalog, uploads: Uploads, dataset: Dataset | None, form: FileForm, out: BinaryIO
) -> DatasetFile:
    fields = form.fields()
    if (logic := fields.get("match_logic", "OPPORTUNISTIC")) not in get_args(MatchLogic):
        raise Refusal(f"the match logic is one of {', '.join(get_args(MatchLogic))}")
    reading = checked_reading({name: fields[name] for name in READING_OPTIONS if fields.get(name)})
    if not out.tell():
        raise Refusal("this file is empty")
    uploads.require_room(out.tell())
    out.flush()
    os.fsync(out.fileno())
    dataset = dataset or _dataset_called(own, fields.get("dataset") or DEFAULT_DATASET)
    name = _free_name(own, dataset, fields.get("name") or form.filename)
    file = own.create_file(dataset.id, name, cast(MatchLogic, logic), "include_households" in fields)
    format = format_of(form.filename) or "csv"
    try:
        return uploads.take_whole(
            file.id, Path(out.name), format if format in registry.built_in("reader") else "csv", reading
        )
    except Exception:
        own.delete_file(file.id)
        raise


def _dataset_called(own: Catalog, name: str) -> Dataset:
    with suppress(Conflict):
        return own.create_dataset(name)
    return own.datasets(slice(1), name)[1][0]


def _free_name(own: Catalog, dataset: Dataset, name: str) -> str:
    """A name that is taken gets a number, which is kinder than refusing a long upload at its end."""
    stem, ending = os.path.splitext(name)
    numbers = count(2)
    while own.files(slice(0, 0), dataset.name, name)[0]:
        tail = f" ({next(numbers)}){ending[:20]}"
        name = stem[: MAX_NAME_LENGTH - len(tail)] + tail
    return name
