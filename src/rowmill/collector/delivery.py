"""One segment through the pipeline, in steps that a kill may cut and the next attempt repeat."""

import os
import shutil
from pathlib import Path

from sqlalchemy import update

from rowmill.collector.outputs import TIMEOUT, sink_for
from rowmill.collector.published import keys_of, schema_in
from rowmill.collector.revisions import Revisions
from rowmill.collector.segment import SegmentSource
from rowmill.collector.spool import LogSpool
from rowmill.core.files import sync_folder
from rowmill.core.protocols import Step
from rowmill.database.logs import Publication
from rowmill.database.store import Store
from rowmill.engine.pipeline import Pipeline
from rowmill.steps.encryption import Encrypt


def deliver(store: Store, publication: Publication, segment: Path) -> None:
    """When it returns, each of the segment's logs is delivered or in the reject file, and it is gone."""
    if publication.last_segment != segment.stem:
        source = _run(publication, segment)
        reject_file = LogSpool(store, publication.schema_id).reject_file(segment)
        rejected = _keep_rejects(store, source.rejects, reject_file)
        counted = update(Publication).where(Publication.id == publication.id)
        with store.writing() as session:
            session.execute(
                counted.values(
                    delivered=Publication.delivered + source.count - rejected,
                    rejected=Publication.rejected + rejected,
                    last_segment=segment.stem,
                    error=None,
                    error_time=None,
                )
            )
    for path in (segment.with_suffix(".rejects"), segment.with_suffix(".offset"), segment):
        path.unlink(missing_ok=True)
    sync_folder(str(segment))


def _run(publication: Publication, segment: Path) -> SegmentSource:
    schemas, keys = list(map(schema_in, publication.revisions)), keys_of(publication)
    source = SegmentSource(segment, schemas[-1], keys)
    steps: list[Step] = [Revisions(schemas, keys)]
    if keys and schemas[-1].encrypted:
        steps.append(Encrypt(key_file=keys))
    sink = sink_for(publication.output, publication.output_format, segment.stem)
    Pipeline(
        source, sink, steps=steps, rejects=source.rejects, max_rejects="100%", overwrite=True, timeout=TIMEOUT
    ).run()
    return source


def _keep_rejects(store: Store, new: Path, reject_file: Path) -> int:
    """Gives their number. Where they begin is noted first, so that a repeat writes over its own."""
    if not new.exists():
        return 0
    reject_file.parent.mkdir(exist_ok=True)
    sync_folder(str(reject_file.parent))
    with new.open("rb") as rejects, open(reject_file, "ab", opener=_private) as file:
        start = int(store.kept(str(new.with_suffix(".offset")), b"%d" % file.tell()))
        file.truncate(min(start, file.tell()))
        shutil.copyfileobj(rejects, file)
        file.flush()
        os.fsync(file.fileno())
        sync_folder(str(reject_file))
        rejects.seek(0)
        return sum(1 for _ in rejects)


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
