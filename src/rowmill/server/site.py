"""What every route can reach: the store, the options, logins and signed URLs."""

import asyncio
import hmac
import secrets
import time
from typing import Annotated

from fastapi import Depends, Request
from starlette.concurrency import run_in_threadpool

from rowmill.database.refusals import NotAllowed
from rowmill.database.store import Store
from rowmill.datasets.uploads import Limits
from rowmill.formats.base import MIB
from rowmill.server.accounts import Accounts, plain_email
from rowmill.server.options import ServerOptions
from rowmill.server.throttle import Throttle

URL_LIFE = 3600
"""Seconds."""


class Site:
    def __init__(self, store: Store, options: ServerOptions) -> None:
        self.store, self.options = store, options
        self.accounts = Accounts(store)
        self.limits = Limits(options.max_part_mib * MIB, options.max_account_mib * MIB)
        self._secret = store.kept("secret", secrets.token_bytes(32))
        self._throttle = Throttle()
        self._one_login = asyncio.Lock()  # checking a password takes 64 MiB

    async def log_in(self, request: Request, email: str, password: str) -> str | None:
        who = (plain_email(email)[:400], request.client.host if request.client else "")
        async with self._one_login:
            self._throttle.check(*who)
            if (token := await run_in_threadpool(self.accounts.log_in, email, password)) is None:
                self._throttle.fail(*who)
        return token

    def url(self, request: Request, path: str) -> str:
        return (self.options.public_url or str(request.base_url)).rstrip("/") + path

    def signature(self, text: str) -> str:
        return hmac.new(self._secret, text.encode(errors="replace"), "sha256").hexdigest()

    def signed_url(self, request: Request, method: str, path: str) -> str:
        """It allows that method on that path, and no more."""
        expires = int(time.time()) + URL_LIFE
        return self.url(
            request, f"{path}?expires={expires}&signature={self.signature(f'{method} {path} {expires}')}"
        )

    def require_signature(self, method: str, path: str, expires: int, signature: str) -> None:
        right = self.signature(f"{method} {path} {expires}")
        if not hmac.compare_digest(right.encode(), signature.encode(errors="replace")):
            raise NotAllowed("this URL is not signed for this request")
        if expires < time.time():
            raise NotAllowed("this URL has expired: ask for a new one")


async def _site(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


TheSite = Annotated[Site, Depends(_site)]
