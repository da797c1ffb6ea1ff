"""Whose fault a job's failure is, and the error states."""

import errno
import re
import sqlite3
from collections.abc import Iterator
from uuid import UUID

from sqlalchemy.exc import OperationalError

from rowmill.database.datasets import DatasetFile, Status
from rowmill.database.store import Store

ERROR_STATES = {
    Status.VALIDATION_IN_PROGRESS: Status.VALIDATION_ERROR,
    Status.MATCHING_IN_PROGRESS: Status.MATCHING_ERROR,
}
MAX_MESSAGE_LENGTH = 10_000


def fail(store: Store, file_id: UUID, message: str) -> None:
    """The message is for the file's owner, who is not told where the server keeps things."""
    folders = "|".join(re.escape(str(each)) for each in (store.folder, store.folder.resolve()))
    message = re.sub(rf"(?:{folders})[\w/.-]*", "the file", message)[:MAX_MESSAGE_LENGTH]
    storable = message.replace("\0", "\\0").encode(errors="backslashreplace").decode()
    with store.writing() as session:
        file = session.get(DatasetFile, file_id, with_for_update=True)
        if file and file.status in ERROR_STATES:
            file.become(ERROR_STATES[file.status], storable)


def is_about_the_records(error: BaseException) -> bool:
    """Then another try would end the same way."""
    return not str(error).startswith("unexpected ") and not any(
        isinstance(each, MemoryError | sqlite3.Error) or getattr(each, "errno", None)
        for each in _causes(error)
    )


def will_pass(error: BaseException) -> bool:
    """A full disk, or a database that is away, says nothing about the file."""
    return any(
        isinstance(each, OperationalError)
        or getattr(each, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
        or getattr(each, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL
        for each in _causes(error)
    )


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__
