"""Whose request this is, and whether a form that it sends is one of ours."""

import hmac
from typing import Annotated

from fastapi import Depends, Form, Request
from msgspec import Struct

from rowmill.database.refusals import NotAllowed
from rowmill.datasets.catalog import Catalog
from rowmill.server.pages.failures import NotLoggedIn
from rowmill.server.site import TheSite

LOGIN_COOKIE = "rowmill_login"


class Visitor(Struct, frozen=True):
    email: str
    own: Catalog
    csrf: str
    upload_csrf: str
    """It travels in a URL, to be checked before the body is read, and so it fits no other form."""


def _visitor(request: Request, site: TheSite) -> Visitor:
    token = request.cookies.get(LOGIN_COOKIE)
    if not (account := token and site.accounts.holder_of(token)):
        raise NotLoggedIn
    signatures = (site.signature(f"{purpose} {token}") for purpose in ("form", "upload"))
    visitor = request.state.visitor = Visitor(account.email, Catalog(site.store, account.id), *signatures)
    return visitor


LoggedIn = Annotated[Visitor, Depends(_visitor)]
Field = Annotated[str, Form()]


async def _sender(visitor: LoggedIn, csrf: Field = "") -> Visitor:
    if not is_same(csrf, visitor.csrf):
        raise StaleForm
    return visitor


Sender = Annotated[Visitor, Depends(_sender)]
"""Logged in, and with the form's CSRF token."""


class StaleForm(NotAllowed):
    def __init__(self) -> None:
        super().__init__("this form is out of date, so nothing was changed: load its page again")


def is_same(given: str, right: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), right.encode())
