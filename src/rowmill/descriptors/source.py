"""A descriptor as the source of a pipeline."""

from __future__ import annotations

import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rowmill.config.options import parse_options
from rowmill.descriptors import jobs
from rowmill.descriptors.descriptor import load
from rowmill.descriptors.failures import failure
from rowmill.descriptors.importing import Import, chosen
from rowmill.descriptors.options import DescriptorOptions
from rowmill.descriptors.site import Unsupported
from rowmill.formats.base import Decoded
from rowmill.model.message import Public
from rowmill.model.protocols import Context, Source, SourceSpec, Split
from rowmill.support.location import readable


class DescriptorSource(Source):
    """Users' Python keeps state from row to row, so all of it runs in order, in this process."""

    Options = DescriptorOptions

    def __init__(self, path: str | os.PathLike[str], **options: Any) -> None:
        self._path = os.fspath(path)
        self._options = parse_options(DescriptorOptions, options, "a descriptor")
        self.name = readable(self._path)
        self.spec = SourceSpec(source_id=f"{os.path.realpath(path)} {self._options.data}", tables="built")

    def open(self, context: Context) -> None:
        options, self._warn = self._options, context.warn
        Unsupported.take()
        rd = load(self._path, options.inputs, options.authority)
        plan = chosen(
            rd, options.data.replace(",", " ").split() if isinstance(options.data, str) else options.data
        )
        rd.site.sessions = context.sessions
        self._rd, self._import = rd, Import(plan, context.warn, context.redacts, context.limit)
        if context.limit:
            context.add_finding(Public(f"each data stops at --limit {context.limit}: there may be more"))
        self._jobs = jobs.of_loading(rd)
        self.tables = list(self._import.tables.values())
        tokens = [token for found in self._import.sources for token in found]
        self.paths = [
            self._path,
            *(rd.site.real(token) for token in tokens if token.startswith(rd.site.inputs)),
        ]
        self.size = len(tokens) if len(tokens) > 1 else None

    def splits(self) -> Iterator[Split | None]:
        with self._watched():
            for job in self._jobs:
                job()
            for batch in self._import.run():
                self._refuse_what_was_caught()
                self.consumed = self._import.done
                yield None if batch is None else Decoded(batch)
            self._refuse_what_was_caught()

    def _refuse_what_was_caught(self) -> None:
        if caught := Unsupported.take():
            raise failure(
                caught, self._rd.node.place, "its code caught an error that DaCHS would not have given"
            )

    @contextmanager
    def _watched(self) -> Iterator[None]:
        """The warnings of the descriptor's code go in the summary: those it logs, and NumPy's too."""
        log, handler = logging.getLogger("rowmill.descriptors"), logging.Handler(logging.WARNING)
        handler.emit = lambda record: self._warn("warning", [record.getMessage()])  # type: ignore[method-assign]
        log.addHandler(handler)
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_, **__: log.warning("%s", message)
                yield
        except SystemExit as error:  # whatever its status, the import has not been finished
            raise failure(error, self._rd.node.place, "its code") from error
        finally:
            log.removeHandler(handler)


def descriptor(
    path: str | os.PathLike[str], *data: str, inputs: str | None = None, authority: str = "example.org"
) -> Source:
    """The tables of a DaCHS resource descriptor, as an input for `load` or `Pipeline`. It runs its Python."""
    return DescriptorSource(path, data=list(data), inputs=inputs and os.fspath(inputs), authority=authority)
