"""Publishing a revision of a log schema."""

import os
import re
import secrets
from contextlib import suppress

from rowmill.collector import outputs
from rowmill.collector.published import keys_of, published, schema_in
from rowmill.collector.spool import LogSpool
from rowmill.database.logs import Publication, Revision
from rowmill.database.store import Store
from rowmill.model.errors import RowmillError, UsageError
from rowmill.shuttle.diff import diff_log_schemas
from rowmill.shuttle.loading import LogSchemaLike, load_log_schema
from rowmill.shuttle.model import LogSchema
from rowmill.shuttle.schemas.writing import dump_log_schema
from rowmill.shuttle.versions import is_older
from rowmill.support.keys import KeyRing

MAX_REVISION = 10**18 - 1


def publish(
    store: Store,
    schema: LogSchemaLike,
    to: str | None = None,
    *,
    output_format: str | None = None,
    key_file: str | None = None,
    token: str | None = None,
    every: float | None = None,
    max_waiting_mib: int | None = None,
    max_rejects_mib: int | None = None,
    keep_rejects_days: int | None = None,
) -> Publication:
    """What is not given stays as it was. The token `new` stands for a fresh one."""
    loaded = load_log_schema(schema)
    with store.locked("publish"):
        others = {each.schema_id: each for each in published(store)}
        publication = others.pop(loaded.id, None) or Publication(schema_id=loaded.id, revisions=[])
        if twin := next((name for name in others if name.casefold() == loaded.id.casefold()), None):
            raise UsageError(f"{twin} is published, and {loaded.id} differs only in case: spell the id alike")
        _add_revision(publication, loaded)
        _set_token(publication, token, {each.token for each in others.values()})
        _set_keys(publication, key_file, loaded)
        _set_output(publication, to, output_format)
        if every is not None:
            publication.every = every
        if max_waiting_mib is not None:
            publication.max_waiting_mib = max_waiting_mib
        if max_rejects_mib is not None:
            publication.max_rejects_mib = max_rejects_mib
        if keep_rejects_days is not None:
            publication.keep_rejects_days = keep_rejects_days
        LogSpool(store, loaded.id).make()
        with store.writing() as session:
            session.add(publication)
    return publication


def _add_revision(publication: Publication, schema: LogSchema) -> None:
    """It is held against every other revision, since apps that were built with any may still send."""
    title = f"revision {schema.revision} of {schema.id}"
    if schema.revision > MAX_REVISION:
        raise UsageError("a revision has at most 18 digits")
    revision = Revision(schema_id=schema.id, number=schema.revision, text=dump_log_schema(schema))
    if same := next((each for each in publication.revisions if each.number == revision.number), None):
        if schema_in(same) != schema_in(revision):
            newest = publication.revisions[-1].number
            raise RowmillError(f"{title} is published, and this differs: raise the revision to {newest + 1}")
        return
    for other in map(schema_in, reversed(publication.revisions)):
        old, new = sorted((other, schema), key=lambda each: each.revision)
        reasons = [
            f"{change.field}: {change.what}" if change.field else change.what
            for change in diff_log_schemas(old, new)
            if change.breaking
        ]
        if is_older(new.log_version, old.log_version):
            reasons.append(f"the version fell, from {old.version} to {new.version}")
        if reasons:
            raise RowmillError(
                f"{title} is a breaking change against revision {other.revision}: {'; '.join(reasons)}. "
                "Undo that, or publish it under another id"
            )
    publication.revisions.append(revision)


def _set_token(publication: Publication, token: str | None, taken: set[str]) -> None:
    if token == "new" or not (token or publication.token):
        publication.token = secrets.token_hex(20)
    elif token is not None:
        if not re.fullmatch(r"[A-Za-z0-9_-]{8,200}", token):
            raise UsageError("--token takes new, or from 8 to 200 letters, digits, _ and -")
        if token in taken:
            raise UsageError("another schema has that token")
        publication.token = token


def _set_keys(publication: Publication, key_file: str | None, schema: LogSchema) -> None:
    if key_file is None:
        if schema.encrypted and not keys_of(publication):
            raise UsageError(
                f"the schema marks {', '.join(schema.encrypted)} for encryption: pass --key-file. "
                "rowmill shuttle keygen makes one"
            )
        return
    keys, before = KeyRing.read(key_file), None
    with suppress(RowmillError):  # it has moved
        before = keys_of(publication)
    if before and not set(before.ids) <= set(keys.ids):
        raise UsageError(
            f"{key_file} lacks a key of {publication.key_file}, which waiting logs and rejects need: "
            "add a key to that file with rowmill shuttle keygen --rotate"
        )
    publication.key_file = key_file if key_file.startswith("env:") else os.path.abspath(key_file)


def _set_output(publication: Publication, to: str | None, output_format: str | None) -> None:
    if to is not None:
        outputs.refuse_secrets(to)
        publication.output = outputs.anchored(to)
    elif not publication.output:
        raise UsageError(f"{publication.schema_id} is new: say where its logs go, with --to OUTPUT")
    if to is not None or output_format is not None:
        publication.output_format = output_format
        outputs.try_out(publication.output, output_format)
