"""What a run tells its sources and sinks."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from msgspec import Struct

from rowmill.model.protocols.content import Content
from rowmill.model.tables import Session, Table


class Context(Struct, frozen=True):
    """What a run tells its sources and sinks."""

    log: Callable[[str], None]
    """Tells the user something at once. Any thread may call it."""
    warn: Callable[[str, Iterable[str]], None]
    """Adds items under a topic of the summary."""
    overwrite: bool = False
    timeout: float = 30
    """Seconds for which a server may be unreachable, silent or blocked."""
    expected_names: Sequence[str] = ()
    """The fields that a header should name."""
    has_input: Callable[[Content], bool] | None = None
    """If set, a source asks it of each input before reading any record, and skips those that it affirms."""
    max_columns: int = 10_000
    nested_as_json: bool = False
    """Tables hold arrays and objects as JSON, even if they have types for them."""
    one_input: bool = False
    """No other input of the run can bring other columns."""
    small_batches: bool = False
    """A step or sink would rather save memory than the fixed cost of a batch."""
    text_format: str | None = None
    """The first step's: see `Step.text_format`."""
    follow: bool = False
    """A queue that is empty waits for more, and gives None at least twice a second meanwhile."""
    acks_as_it_goes: bool = False
    """Otherwise a queue gets no `ack` until it has been drained."""
    dry_run: bool = False
    """No sink delivers, so a queue gets no `ack` at all."""
    tables: Sequence[Table] = ()
    """For sinks: what the sources declare."""
    redacts: bool = False
    """Raw text holds secrets, and must not be written to a temporary file as it is."""
    add_finding: Callable[[str], None] = lambda _: None
    """Adds a finding to the summary: unlike a note, it is no problem, and names no value."""
    watch_pipe: Callable[[Any], None] | None = None
    """If set, a source gives it the `PipeCopy` of each pipe that it reads, for a failed run to keep."""
    sessions: list[Session] = []
    """One list for the run. A database adds its own in `open`; a source reads it once `chunks` starts."""
