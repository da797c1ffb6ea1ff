"""The report, written to the file that `--report` names: JSON, or a page."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import msgspec

from rowmill.model.errors import UsageError, os_errors
from rowmill.model.reject import Reject
from rowmill.model.report import Report
from rowmill.support.files import AtomicFile
from rowmill.support.location import readable

if TYPE_CHECKING:
    from rowmill.engine.profile import Profile, ProfileStats


def check_name(path: str) -> None:
    if not path.lower().endswith((".json", ".html")):
        raise UsageError(f"the report's name must end in .json or .html, unlike {readable(path)}", "report")


def profile_for(path: str | None, shows_values: bool) -> Profile | None:
    """The step that a page needs at the end of the pipeline."""
    if not _is_page(path):
        return None
    from rowmill.engine.profile import Profile

    return Profile(shows_values)


def replace_stale(report: Report, path: str) -> None:
    """For a run that failed before it began, and so before it could tell that `path` is not an input."""
    with suppress(OSError), open(path, "rb") as file:
        head = file.read(200)
        if b'"exit_code"' in head or b'content="rowmill"' in head:
            write(report, path)


def write(
    report: Report, path: str, samples: Sequence[Reject] = (), profile: ProfileStats | None = None
) -> None:
    is_page = _is_page(path)
    content = (
        _page(report, samples, profile)
        if is_page
        else msgspec.json.format(msgspec.json.encode(report)) + b"\n"
    )
    whole = AtomicFile(
        path, overwrite=True, private=is_page
    )  # a page quotes records, as the reject file does
    try:
        with os_errors(f"write the report {readable(path)}"):
            whole.file.write(content)
        whole.commit()
    finally:
        whole.discard()


def _is_page(path: str | None) -> bool:
    return path is not None and path.lower().endswith(".html")


def _page(report: Report, samples: Sequence[Reject], profile: ProfileStats | None) -> bytes:
    import jinja2

    loader = jinja2.PackageLoader("rowmill.engine", "templates")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    environment.filters["count"] = "{:,}".format
    page = environment.get_template("report.html").render(report=report, samples=samples, profile=profile)
    return page.encode(errors="backslashreplace")
