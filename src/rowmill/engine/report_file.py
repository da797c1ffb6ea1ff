"""The report, written to the file that `--report` names."""

from contextlib import suppress

import msgspec

from rowmill.core.errors import UsageError, os_errors
from rowmill.core.files import WholeFile
from rowmill.core.location import readable
from rowmill.core.report import Report


def check_name(path: str) -> None:
    if not path.lower().endswith(".json"):
        raise UsageError(f"the report's name must end in .json, unlike {readable(path)}")


def replace_stale(report: Report, path: str) -> None:
    """For a run that failed before it began, and so before it could tell that `path` is not an input."""
    with suppress(OSError), open(path, "rb") as file:
        if b'"exit_code"' in file.read(100):
            write(report, path)


def write(report: Report, path: str) -> None:
    whole = WholeFile(path, overwrite=True)
    try:
        with os_errors(f"write the report {readable(path)}"):
            whole.file.write(msgspec.json.format(msgspec.json.encode(report)) + b"\n")
        whole.commit()
    finally:
        whole.discard()
