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
    """Raise `UsageError` unless a report's path ends in .json or .html."""
    if not path.lower().endswith((".json", ".html")):
        raise UsageError(f"the report's name must end in .json or .html, unlike {readable(path)}", "report")


def profile_for(path: str | None, shows_values: bool) -> Profile | None:
    """Return the step that an HTML report needs at the end of the pipeline, or None for another report."""
    if not _is_page(path):
        return None
    from rowmill.engine.profile import Profile

    return Profile(shows_values)


def replace_stale(report: Report, path: str) -> None:
    """Write the report of a run that failed before it began, but only over an earlier report.

    Such a run has not yet checked that `path` is not one of its inputs.
    """
    with suppress(OSError), open(path, "rb") as file:
        head = file.read(200)
        if b'"exit_code"' in head or b'content="rowmill"' in head:
            write(report, path)


def write(
    report: Report, path: str, samples: Sequence[Reject] = (), profile: ProfileStats | None = None
) -> None:
    """Write a report atomically, as JSON or as a page. Only a page shows `samples` and `profile`."""
    is_page = _is_page(path)
    content = (
        _page(report, samples, profile)
        if is_page
        else msgspec.json.format(msgspec.json.encode(report)) + b"\n"
    )
    # A page quotes records, so it is private, as the reject file is.
    with AtomicFile(path, overwrite=True, private=is_page) as atomic:
        with os_errors(f"write the report {readable(path)}"):
            atomic.file.write(content)
        atomic.commit()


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
