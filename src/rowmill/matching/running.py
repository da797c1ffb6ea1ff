"""Matching a file, and indexing a reference, each in one call."""

from __future__ import annotations

import os
from typing import Any

from rowmill.config.options import parse_options
from rowmill.engine.pipeline import Inputs, Outputs, PathOrUrl, Pipeline
from rowmill.matching.index_file import write_index
from rowmill.matching.options import MatchOptions
from rowmill.matching.reference import Reference
from rowmill.matching.step import Match, match_step, reference_of
from rowmill.model.errors import UsageError
from rowmill.model.report import Report
from rowmill.support.files import AtomicFile


def match_pipeline(
    contacts: Inputs, output: Outputs, explain: str | None = None, **settings: Any
) -> tuple[Pipeline, Match]:
    own = {name: settings.pop(name) for name in MatchOptions.__struct_fields__ if name in settings}
    step = match_step(explain=explain, **own)
    return Pipeline(contacts, output, steps=[*settings.pop("steps", ()), step], **settings), step


def match(contacts: Inputs, output: Outputs, *, reference: Inputs, **settings: Any) -> Report:
    """Deliver every contact to `output`, with who it is in `reference`. The settings are the command's
    flags."""
    return match_pipeline(contacts, output, reference=reference, **settings)[0].run()


def index_reference(reference: Inputs, path: PathOrUrl, *, overwrite: bool = False, **settings: Any) -> None:
    """Prepare a reference once, so that `path` can stand for it. Only its owner can read the file."""
    indexed(reference, path, overwrite=overwrite, **settings)


def indexed(reference: Inputs, path: PathOrUrl, *, overwrite: bool = False, **settings: Any) -> Reference:
    options = parse_options(MatchOptions, {"reference": reference, **settings}, "an index")
    if isinstance(reference, str | os.PathLike) and os.path.realpath(reference) == os.path.realpath(path):
        raise UsageError(f"{os.fspath(path)} is both the reference and the index: give one another name")
    with AtomicFile(os.fspath(path), overwrite, private=True) as atomic:
        write_index(prepared := reference_of(options), atomic)
    return prepared
