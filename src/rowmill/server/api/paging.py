"""Lists, a page at a time."""

from typing import Annotated, Any, Generic, TypeVar
from urllib.parse import urlencode

from fastapi import Depends, Query, Request
from pydantic import BaseModel

from rowmill.server.site import TheSite

Item = TypeVar("Item")


class Page(BaseModel, Generic[Item]):
    count: int
    next: str | None
    previous: str | None
    results: list[Item]


class _Paging:
    def __init__(
        self,
        request: Request,
        site: TheSite,
        page: Annotated[int, Query(ge=1, le=1_000_000)] = 1,
        page_size: Annotated[int, Query(ge=1, le=1000)] = 100,
    ) -> None:
        self._request, self._site, self._page = request, site, page
        self.part = slice((page - 1) * page_size, page * page_size)

    def links(self, count: int) -> dict[str, Any]:
        return {
            "count": count,
            "next": self._url(self._page + 1) if self.part.stop < count else None,
            "previous": self._url(self._page - 1) if self._page > 1 else None,
        }

    def _url(self, page: int) -> str:
        # The client adds its filters to this query again, so repeats must not pile up.
        query = dict(self._request.query_params) | {"page": page}
        return self._site.url(self._request, f"{self._request.url.path}?{urlencode(query)}")


Paging = Annotated[_Paging, Depends()]
