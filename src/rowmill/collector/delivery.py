"""One segment through the pipeline, in steps that a kill may cut and the next attempt repeat."""

from pathlib import Path

from sqlalchemy import update

from rowmill.collector.folding import FoldRejects
from rowmill.collector.outputs import TIMEOUT, sink_for
from rowmill.collector.published import keys_of, schema_in
from rowmill.collector.reject_folder import RejectFolder
from rowmill.collector.revisions import Revisions
from rowmill.collector.segment import SegmentSource
from rowmill.database.logs import Publication
from rowmill.database.store import Store
from rowmill.engine.pipeline import Pipeline
from rowmill.model.protocols import Step
from rowmill.steps.encryption import Encrypt
from rowmill.support.files import sync_folder


def deliver(store: Store, publication: Publication, segment: Path) -> None:
    """When it returns, each of the segment's logs is counted as delivered or rejected, and it is gone."""
    if publication.last_segment != segment.stem:
        source = _run(publication, segment)
        rejected, discarded = _keep_rejects(store, publication, segment, source.rejects)
        counted = update(Publication).where(Publication.id == publication.id)
        with store.writing() as session:
            session.execute(
                counted.values(
                    delivered=Publication.delivered + source.count - rejected,
                    rejected=Publication.rejected + rejected,
                    rejects_discarded=Publication.rejects_discarded + discarded,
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
    steps: list[Step] = [Revisions(schemas, keys), FoldRejects(source.foldable)]
    if keys and schemas[-1].encrypted:
        steps.append(Encrypt(key_file=keys))
    sink = sink_for(publication.output, publication.output_format, segment.stem)
    Pipeline(
        source, sink, steps=steps, rejects=source.rejects, max_rejects="100%", overwrite=True, timeout=TIMEOUT
    ).run()
    return source


def _keep_rejects(store: Store, publication: Publication, segment: Path, rejects: Path) -> tuple[int, int]:
    """Returns how many logs were rejected, and how many of those the quota had no room for."""
    return RejectFolder(store, publication).add(segment, rejects) if rejects.exists() else (0, 0)
