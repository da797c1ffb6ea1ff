"""Logging in, and whose request this is."""

from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import BaseModel

from rowmill.datasets.catalog import Catalog
from rowmill.server.accounts import TOKEN_LIFE
from rowmill.server.site import TheSite

router = APIRouter(tags=["login"])
_bearer = HTTPBearer(auto_error=False)


class Credentials(BaseModel):
    email: str | None = None
    password: str | None = None


class Token(BaseModel):
    bearer_token: str
    expires_in: int


@router.post("/login")
async def log_in(given: Credentials, request: Request, site: TheSite) -> Token:
    if not (given.email and given.password):
        raise _unauthorised("give an e-mail address and a password")
    if not (token := await site.log_in(request, given.email, given.password)):
        raise _unauthorised("wrong e-mail address or password")
    return Token(bearer_token=token, expires_in=int(TOKEN_LIFE.total_seconds()))


def _catalog(
    site: TheSite, given: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]
) -> Catalog:
    if not (account := given and site.accounts.holder_of(given.credentials)):
        raise _unauthorised("the token is missing or has expired: log in again")
    return Catalog(site.store, account.id)


def _unauthorised(text: str) -> HTTPException:
    return HTTPException(401, text, {"WWW-Authenticate": "Bearer"})


Own = Annotated[Catalog, Depends(_catalog)]
"""The datasets of the account whose token the request carries."""
