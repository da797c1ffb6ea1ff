"""The local lookups, to browse and search."""

from collections.abc import Iterator
from itertools import chain, islice

from fastapi import Request, Response

from rowmill.database.refusals import NotFound
from rowmill.lookups.model import NAME, Shape
from rowmill.lookups.store import Store, lookups
from rowmill.model.errors import RowmillError
from rowmill.server.pages import paging
from rowmill.server.pages.failures import page_router
from rowmill.server.pages.rendering import render
from rowmill.server.pages.visitors import LoggedIn

ROWS = 50

router = page_router()


@router.get("/lookups")
def all_lookups(request: Request, _: LoggedIn, page: paging.Number = 1) -> Response:
    errors: list[RowmillError] = []
    found = list(lookups(errors.append).items())
    shown = paging.counted(lambda part: (len(found), found[part]), page, ROWS)
    return render(request, "lookups.html", lookups=shown, unreadable=len(errors))


@router.get("/lookups/{name}")
def one_lookup(
    name: str, request: Request, _: LoggedIn, q: paging.Search = "", page: paging.Number = 1
) -> Response:
    if not NAME.fullmatch(name):
        raise NotFound("there is no such lookup")
    with Store(name) as store:
        if not (load := store.latest()):
            raise NotFound("there is no such lookup")
        found = _rows(store, load.shape, q.strip())
        total = None if q.strip() else load.rows
        rows = paging.scanned(lambda part: list(islice(found, part.start, part.stop)), page, ROWS, total)
    return render(request, "lookup.html", name=name, load=load, rows=rows, q=q)


def _rows(store: Store, shape: Shape, search: str) -> Iterator[list[str]]:
    """First the row that `lookup get` gives for `search`; then those with each of its words in some cell."""
    names = shape.key_first
    booleans = [position for position, name in enumerate(names) if shape.types[name] == "bool"]

    def texts(cells: list[object]) -> list[str]:
        for position in booleans:
            cells[position] = None if cells[position] is None else "true" if cells[position] else "false"
        return ["" if cell is None else str(cell) for cell in cells]

    best = None
    if search and (row := store.get(search)):
        yield (best := texts([row[name] for name in names]))
    words = search.casefold().split()
    for key, _network, *others in chain.from_iterable(store.rows(1000)):
        cells = texts([key, *others])
        if all(map("\n".join(cells).casefold().__contains__, words)) and cells != best:
            yield cells
