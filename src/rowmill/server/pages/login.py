"""Logging in and out."""

import re
import secrets
from typing import Any

from fastapi import Request, Response

from rowmill.server.accounts import TOKEN_LIFE
from rowmill.server.pages.failures import page_router
from rowmill.server.pages.rendering import redirect, render, root_of
from rowmill.server.pages.visitors import LOGIN_COOKIE, Field, Sender, is_same
from rowmill.server.site import Site, TheSite
from rowmill.server.throttle import WINDOW, Throttled

_BROWSER_COOKIE = "rowmill_browser"
"""What the login form's CSRF token is tied to, since there is no login yet."""
_OWN_PATH = re.compile(r"(/[\w-]+)+(\?[!-~]*)?", re.ASCII)

router = page_router()


@router.get("/log-in")
def login_form(request: Request, site: TheSite, next: str = "") -> Response:
    return _form(request, site, next, has_accounts=bool(site.accounts.emails()))


@router.post("/log-in")
async def log_in(
    request: Request,
    site: TheSite,
    csrf: Field = "",
    email: Field = "",
    password: Field = "",
    next: Field = "",
) -> Response:
    browser = request.cookies.get(_BROWSER_COOKIE)
    if not (browser and is_same(csrf, site.signature(f"login {browser}"))):
        problem = "this form was out of date, or cookies are off: try again"
        return _form(request, site, next, 403, problem=problem)
    try:
        token = await site.log_in(request, email, password)
    except Throttled as error:
        refusal = _form(request, site, next, error.status, email=email, problem=str(error))
        refusal.headers["Retry-After"] = str(WINDOW)
        return refusal
    if not token:
        return _form(request, site, next, 400, email=email, problem="wrong e-mail address or password")
    response = redirect(request, next if _OWN_PATH.fullmatch(next) else "/")
    response.set_cookie(LOGIN_COOKIE, token, int(TOKEN_LIFE.total_seconds()), **_guarded(request, site))
    return response


@router.post("/log-out")
def log_out(request: Request, site: TheSite, _: Sender) -> Response:
    site.accounts.log_out(request.cookies[LOGIN_COOKIE])
    response = redirect(request, "/log-in")
    response.delete_cookie(LOGIN_COOKIE, **_guarded(request, site))
    return response


def _form(request: Request, site: Site, next: str, status: int = 200, **values: object) -> Response:
    browser = request.cookies.get(_BROWSER_COOKIE) or secrets.token_urlsafe()
    csrf = site.signature(f"login {browser}")
    shown = {"email": "", "problem": None, "has_accounts": True} | values
    response = render(request, "login.html", status, next=next, csrf=csrf, **shown)
    if browser != request.cookies.get(_BROWSER_COOKIE):
        response.set_cookie(_BROWSER_COOKIE, browser, **_guarded(request, site))
    return response


def _guarded(request: Request, site: Site) -> dict[str, Any]:
    is_https = site.url(request, "").startswith("https:")
    return {"path": root_of(request) or "/", "httponly": True, "samesite": "lax", "secure": is_https}
