"""The step that verifies each log against the revision that it was written for."""

import re
from array import array
from collections.abc import Sequence
from contextlib import suppress

from rowmill.model.batch import Batch
from rowmill.model.protocols import Step
from rowmill.model.protocols.step import KEEPS_STATE
from rowmill.shuttle.logs import forms
from rowmill.shuttle.logs.marks import marked_paths
from rowmill.shuttle.logs.step import Logs
from rowmill.shuttle.model import LogSchema
from rowmill.steps.secrets import Secrets
from rowmill.support.keys import KeyRing

_REVISION = re.compile(r"[^:]*:[^:]*:([0-9]{1,18})")


class Revisions(Step):
    """The newest revision's marks hold for all: they include every earlier one's."""

    label = "logs"
    spec = KEEPS_STATE

    def __init__(self, schemas: Sequence[LogSchema], keys: KeyRing | None) -> None:
        """`schemas` are oldest first."""
        self._schemas, self._newest = schemas, schemas[-1]
        self._version_field = self._newest.version_field
        self.secrets = Secrets(marked=marked_paths(self._newest), keys=keys)
        self._steps: dict[int, Logs] = {}

    def definition(self) -> tuple[object, ...]:
        return "logs", [schema.revision for schema in self._schemas]

    def process(self, batch: Batch) -> Batch:
        groups: dict[int, list[int]] = {len(self._schemas) - 1: []}
        for index, text in enumerate(batch.raw_lines()):
            groups.setdefault(self._schema_number(text), []).append(index)
        parts = [self._step(number).process(batch.part(indexes)) for number, indexes in groups.items()]
        records = {row: record for part in parts for row, record in zip(part.rows, part.dicts(), strict=True)}
        batch.take_account_of(parts)
        batch.rows = array("I", sorted(records))
        batch.replace([records[row] for row in batch.rows], parts[0].columns)
        batch.schema, batch.dialect = parts[0].schema, parts[0].dialect
        return batch

    def _schema_number(self, text: bytes) -> int:
        """A revision that was not published gets the next that was, which accepts all that it would."""
        newest = len(self._schemas) - 1
        with suppress(forms.BadLog, RecursionError):
            said = newest and forms.parse(text, self._newest).header.get(self._version_field)
            if isinstance(said, str) and (found := _REVISION.fullmatch(said)):
                later = (
                    number for number, each in enumerate(self._schemas) if each.revision >= int(found[1])
                )
                return next(later, newest)
        return newest

    def _step(self, number: int) -> Logs:
        if number not in self._steps:
            step = self._steps[number] = Logs(
                self._schemas[number], self.secrets.keys, marked_by=self._newest
            )
            step.prepare()
        return self._steps[number]
