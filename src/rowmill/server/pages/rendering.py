"""Templates to responses, and the links between pages."""

from datetime import datetime
from hashlib import sha256
from importlib.resources import files
from typing import Any
from urllib.parse import urlencode, urlsplit

import jinja2
from fastapi import Request
from fastapi.responses import HTMLResponse, RedirectResponse

from rowmill.server.site import Site

_TYPES = {"pages.css": "text/css", "pages.js": "text/javascript", "icon.svg": "image/svg+xml"}
ASSETS = {name: ((files(__package__) / "static" / name).read_bytes(), kind) for name, kind in _TYPES.items()}
_EDITION = sha256(b"".join(content for content, _ in ASSETS.values())).hexdigest()[:12]


def root_of(request: Request) -> str:
    """What a proxy takes off the start of each path, and so what each link must have."""
    site: Site = request.app.state.site
    return urlsplit(site.url(request, "")).path


def render(request: Request, template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    root = root_of(request)

    def here(**changes: object) -> str:
        query = {name: value for name, value in {**request.query_params, **changes}.items() if value}
        return f"{root}{request.url.path}?{urlencode(query)}"

    visitor = getattr(request.state, "visitor", None)
    page = _templates.get_template(template).render(
        root=root, here=here, visitor=visitor, edition=_EDITION, **values
    )
    return HTMLResponse(page.encode(errors="backslashreplace"), status)


def redirect(request: Request, path: str) -> RedirectResponse:
    return RedirectResponse(root_of(request) + path, 303)


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _size(size: int) -> str:
    for unit, name in ((1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB")):
        if size >= unit:
            return f"{round(size / unit, 1):,g} {name}"
    return _counted(size, "byte")


def _moment(time: datetime | str) -> str:
    return f"{datetime.fromisoformat(str(time)):%Y-%m-%d %H:%M} UTC"


def _percent(part: int, whole: int) -> str:
    """Neither 0% nor 100% unless it is exactly that."""
    share = 100 * part / (whole or 1)
    return f"{round(min(max(share, 0.1), 99.9) if 0 < part < whole else share, 1):g}%"


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters.update(
    number="{:,}".format, counted=_counted, size=_size, moment=_moment, percent=_percent
)
