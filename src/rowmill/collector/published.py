"""What has been published."""

from functools import lru_cache

import yaml
from sqlalchemy import select

from rowmill.database.logs import Publication, Revision
from rowmill.database.store import Store
from rowmill.model.errors import RowmillError
from rowmill.shuttle.loading import load_log_schema
from rowmill.shuttle.model import LogSchema
from rowmill.support.keys import KeyRing


def published(store: Store) -> list[Publication]:
    """By `schema_id`. Each has its `revisions`, oldest first."""
    with store.reading() as session:
        return list(session.scalars(select(Publication).order_by(Publication.schema_id)))


def schema_in(revision: Revision) -> LogSchema:
    return _parsed(revision.text)


def keys_of(publication: Publication) -> KeyRing | None:
    """Read each time, so that a rotation holds at once."""
    return KeyRing.read(publication.key_file) if publication.key_file else None


def told(error: Exception) -> str:
    """For the server's log. Only rowmill's own errors and the system's are known to quote no log."""
    if isinstance(error, RowmillError | OSError):
        return str(error)
    return f"unexpected {type(error).__name__}"


@lru_cache(maxsize=1024)
def _parsed(text: str) -> LogSchema:
    return load_log_schema(yaml.safe_load(text))
