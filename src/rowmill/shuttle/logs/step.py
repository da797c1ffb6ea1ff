"""The `logs` step: verifies logs against their schema, and makes records of them."""

import os
from typing import Annotated, Any

from msgspec import Meta

from rowmill.config.document import Setting
from rowmill.config.options import Options, parse_options
from rowmill.model.batch import Batch
from rowmill.model.protocols import Step, StepSpec
from rowmill.model.reject import Fault
from rowmill.model.schema import Field, Schema, Type
from rowmill.model.values import Record
from rowmill.shuttle import wire
from rowmill.shuttle.loading import load_log_schema
from rowmill.shuttle.logs.demands import Demands
from rowmill.shuttle.logs.forms import BadLog
from rowmill.shuttle.logs.marks import marked_paths
from rowmill.shuttle.logs.quick import Quick
from rowmill.shuttle.logs.reader import unbatched
from rowmill.shuttle.logs.verifier import Verifier
from rowmill.shuttle.logs.writing import LogDialect
from rowmill.shuttle.model import BODY, LogSchema
from rowmill.steps.secrets import Secrets
from rowmill.support.keys import TOKEN_MARK, KeyRing

_TYPES: dict[str, Type] = {"string": "string", "long": "integer", "double": "number"}
_TOKEN = TOKEN_MARK.encode()


class LogOptions(Options, frozen=True):
    schema: Annotated[str, Meta(description="A log schema: YAML, or a Sentinel workbook.")]
    key_file: Annotated[str | None, Meta(description="To read logs that are encrypted already.")] = None


class Logs(Step):
    """Verifies each log. It becomes a record of its headers, and of `body`."""

    Options = str | LogOptions
    label = "logs"
    spec = StepSpec(text_format="logs", by_row=True)

    def __init__(
        self,
        schema: Any,
        keys: KeyRing | None = None,
        *,
        as_lines: bool = False,
        marked_by: LogSchema | None = None,
    ) -> None:
        """`as_lines` leaves TSV lines in the batch, which only the `logs` format can take.

        `marked_by` is a later revision, whose marks hold in place of the schema's own.
        """
        self.schema = load_log_schema(schema)
        self.keys = keys
        self._as_lines = as_lines
        self._marked_by = marked_by or self.schema
        self.secrets = Secrets(marked=marked_paths(self._marked_by), keys=keys)

    @classmethod
    def from_file(cls, setting: Setting) -> "Logs":
        if isinstance(setting.value, str):
            return cls(setting.file())
        chosen = parse_options(LogOptions, setting.mapping(), "logs")
        keys = chosen.key_file and KeyRing.read(setting.inner("key-file").file())
        return cls(setting.inner("schema").file(), keys or None)

    def definition(self) -> tuple[object, ...]:
        from rowmill.shuttle.schemas.writing import dump_log_schema

        return "logs", dump_log_schema(self.schema)

    def version(self) -> object:
        return self.keys and self.keys.ids

    def prepare(self) -> None:
        schema, demands = self.schema, Demands(self.schema)
        self._quick = Quick(schema, demands, self._as_lines)
        self._verifier = Verifier(schema, demands, self.keys, self._marked_by)
        self._dialect = LogDialect(schema, self._as_lines)
        header = (
            Field(each.name, _TYPES[each.scalar], description=each.description or None)
            for each in schema.header
        )
        self._table = Schema((*header, Field(BODY, "object")))

    def process(self, batch: Batch) -> Batch:
        batch = unbatched(batch)
        texts = batch.raw_lines()
        results = self._quick(texts)
        if self._marked_by.encrypted:  # a token may be at any depth, and only the verifier opens it
            results = [
                None if _TOKEN in text else result for text, result in zip(texts, results, strict=True)
            ]
        faults, notes = {}, dict[tuple[str, str], None]()
        for index in [] if all(results) else [index for index, result in enumerate(results) if not result]:
            try:
                record, own = self._verifier.verify(texts[index])
                results[index] = self._dialect.line(record) if self._as_lines else record
                notes |= dict.fromkeys(own)
            except BadLog as bad:
                faults[index] = bad.fault
            except RecursionError:
                faults[index] = Fault("nested too deeply to be checked")
        if self._as_lines:
            batch.replace_lines(results)
        else:
            batch.replace(results, self._table.names)
        batch.reject(faults)
        for topic, name in notes:
            batch.warn(topic, [name])
        if self.secrets.marked and self.schema.escaping == "sentinel" and not self._as_lines:
            for record in batch.dicts():
                self._escape_marked(record)
        batch.schema, batch.dialect = self._table, self._dialect
        return batch

    def _escape_marked(self, record: Record) -> None:
        """A value must get one token, whether it came from a client or from a server's escaped line."""
        for *inside, name in self.secrets.marked:
            holder = record[BODY] if inside else record
            if isinstance(holder.get(name), str):
                holder[name] = wire.escape_as_sentinel(holder[name])


def log_step(schema: Any, *, key_file: str | os.PathLike[str] | None = None) -> Step:
    """The step that verifies logs. `key_file` lets it read those that are encrypted already."""
    return Logs(schema, None if key_file is None else KeyRing.read(key_file))
