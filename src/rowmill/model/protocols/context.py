"""What a run tells its sources and sinks."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from msgspec import Struct

from rowmill.model.protocols.content import Content
from rowmill.model.protocols.split import Split
from rowmill.model.report import ColumnChange
from rowmill.model.schema import Schema
from rowmill.model.tables import MAIN_TABLE, Session, Table


class Context(Struct, frozen=True):
    """What a run tells its sources and sinks."""

    log: Callable[[str], None]
    """A function that shows the user a message at once. Any thread may call it."""
    warn: Callable[[str, Iterable[str]], None]
    """A function that adds items under a topic of the summary."""
    overwrite: bool = False
    timeout: float = 30
    """Seconds for which a server may be unreachable, silent or blocked."""
    limit: int | None = None
    """The run reads only so many records. A queue hands out no more, and a descriptor counts its own."""
    expected_names: Sequence[str] = ()
    """The fields that a header should name."""
    has_input: Callable[[Content], bool] | None = None
    """A function that says whether the sinks have an input already. If it is set, a source asks it about each
    input before reading any record, and skips those that the sinks have."""
    max_columns: int = 10_000
    nested_as_json: bool = False
    """Tables hold arrays and objects as JSON, even if they have types for them."""
    one_input: bool = False
    """No other input of the run can bring other columns."""
    small_batches: bool = False
    """A step or sink would rather save memory than the fixed cost of a batch."""
    as_columns: bool = False
    """Records will be worked on as columns, which takes a fixed time for each batch."""
    text_format: str | None = None
    """The `StepSpec.text_format` of the first step."""
    follow: bool = False
    """A queue that is empty waits for more, and gives None at least twice a second meanwhile."""
    acks_as_it_goes: bool = False
    """A queue is acknowledged during the run. Otherwise it gets no `ack` until it has been drained."""
    dry_run: bool = False
    """No sink delivers, so a queue gets no `ack` at all."""
    tables: Sequence[Table] = (MAIN_TABLE,)
    """The tables of the sources. Only sinks are told."""
    redacts: bool = False
    """Raw text holds secrets, and must not be written to a temporary file as it is."""
    add_finding: Callable[[str], None] = lambda _: None
    """A function that adds a finding to the summary.

    Unlike a note, a finding is no problem, and names no value.
    """
    add_change: Callable[[ColumnChange], None] = lambda _: None
    """A function that reports a column that a sink has added or widened. Call it after the commit."""
    describe: Callable[[str, object], None] = lambda _name, _value: None
    """A function that takes what a reader has found out about its input, by name, for `rowmill peek`.

    For example `describe("header", "line 3")`, or `describe("other sheets", ["Notes"])`.
    """
    inspect_input: Callable[[Any, str, Any, Context], Iterator[Split | None]] | None = None
    """A function that, if set, gives each file's splits in place of its reader, whatever the file's name is.

    It takes the `Input`, the path whose ending may tell the format, the `ReadOptions` and the context.
    """
    watch_pipe: Callable[[Any], None] | None = None
    """A function that, if set, takes the `PipeCopy` of each pipe that is read, for a failed run to keep."""
    sessions: list[Session] = []
    """The run's database sessions, in one shared list.

    A database sink adds its own in `open`, and a source reads the list once `splits` starts.
    """
    schemas: Sequence[Schema] = ()
    """The schemas that the steps check records against, in the order of the steps."""
