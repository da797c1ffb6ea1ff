"""The pages of an answer, which `Link: rel=next` chains."""

from collections.abc import Iterator
from urllib.parse import urlsplit

from rowmill.model.errors import RowmillError
from rowmill.storage.http.download import Download
from rowmill.support.digest import digest_of
from rowmill.support.interrupts import interruptible

MAX_EQUAL_PAGES = 100
"""A server that sends the same body so many times in a row, such as an empty list, would never end."""


def pages_from(first: Download) -> Iterator[Download]:
    """Yield each page once its headers have come. The caller reads it before asking for the next."""
    page, equal_pages, last_body = first, 0, None
    numbers: dict[str, int] = {}
    while True:
        with interruptible():
            page.begin()
        if (number := numbers.setdefault(_identity(page.final_url), page.number)) != page.number:
            raise RowmillError.public(f"{page.name} is page {number:,} again, so the pages would never end")
        yield page
        equal_pages, last_body = equal_pages + 1 if page.checksum == last_body else 1, page.checksum
        if page.next_url is None:
            return
        if equal_pages == MAX_EQUAL_PAGES:
            raise RowmillError.public(
                f"{page.name} ends {MAX_EQUAL_PAGES} equal pages in a row, and links to another, "
                "so the pages would never end"
            )
        page = page.following()


def _identity(url: str) -> str:
    parts = urlsplit(url)
    return digest_of(parts.scheme, parts.netloc.rpartition("@")[2].lower(), parts.path or "/", parts.query)
