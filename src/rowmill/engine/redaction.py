"""What a run may say once a step marks or encrypts fields.

No part can know where a secret has got to: a broken record has no fields, and a header may be a record. So
all that a run tells passes through here, and whatever could hold a value is hidden, marked or not.

A `Message` loses its values, and other text is hidden whole unless it is `Public` or a literal in the code.
Two kinds of text are shown as they are: what is said before any input is read, and the reasons that
rowmill's own code gives for rejects, which a test of the source keeps free of values.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import takewhile
from typing import Any

from msgspec import structs

from rowmill.config.registry import has_installed
from rowmill.connectors.discard import DiscardSink
from rowmill.engine.literals import class_literals, is_own, is_own_literal
from rowmill.engine.routes import Route
from rowmill.model.errors import RowmillError, UsageError, text_of
from rowmill.model.message import HIDDEN, Message, Public
from rowmill.model.names import folded
from rowmill.model.protocols import FieldPath, Sink, Source, Step
from rowmill.model.reject import Reject
from rowmill.steps.secrets import MovesMarks, WatchesSecrets, secrets_of

Warn = Callable[[str, Iterable[str]], None]


class Redactor:
    def __init__(
        self, steps: Sequence[Step], left_clear: Sequence[FieldPath], ends: Sequence[Source | Sink[Any]] = ()
    ) -> None:
        """`ends` are the run's sources and sinks."""
        secrets = list(map(secrets_of, steps))
        self.left_clear = left_clear
        """Marked fields that no step encrypts, in a run that delivers nothing."""
        self.keys = next((each.keys for each in reversed(secrets) if each.keys), None)
        """The keys that encrypt what the reject file would otherwise leave out."""
        marked = [path for each in secrets for path in each.marked]
        self._names = {folded(name) for path in marked for name in (path[0], ".".join(path))}
        self._literals = {text for part in (*steps, *ends) for text in class_literals(type(part))}
        has_other_formats = has_installed("reader") or has_installed("writer")
        self._trusts_reasons = all(map(is_own, ends)) and not has_other_formats
        self.is_opening = False
        """True while the run opens its parts, when it has read no record."""

    @classmethod
    def of(cls, sources: Sequence[Source], steps: Sequence[Step], routes: Sequence[Route]) -> Redactor | None:
        """None where nothing is secret. Raises if a marked field would reach a sink in clear."""
        clear = _left_clear(steps, ())
        for route in routes:
            _refuse_late_aliases([*steps, *route.steps])
            if (left := _left_clear(route.steps, clear)) and not isinstance(route.sink, DiscardSink):
                raise UsageError(
                    f"marked fields would be delivered in clear ({', '.join(map('.'.join, left))}): "
                    "add an encrypt step after the step that marks them"
                )
        own_steps = [step for route in routes for step in route.steps]
        has_secrets = any(map(secrets_of, [*steps, *own_steps]))
        for step in (*steps, *own_steps):
            if isinstance(step, WatchesSecrets):
                step.among_secrets = has_secrets
        ends: list[Source | Sink[Any]] = [*sources, *(route.sink for route in routes)]
        return cls([*steps, *own_steps], clear, ends) if has_secrets else None

    def reject(self, reject: Reject) -> Reject:
        """The reject without its text, header and detail, and without any value in its reason."""
        reason = reject.fault.reason
        if reject.fault.has_secret_reason or not (self._trusts_reasons or self._is_literal(reason)):
            reason = HIDDEN
        return structs.replace(
            reject,
            fault=structs.replace(reject.fault, reason=reason, detail=None),
            raw=b"",
            layout=structs.replace(reject.layout, header=None),
        )

    def text(self, text: str, header: Sequence[str] = ()) -> str:
        """The text without its values. `header` has the columns of the batch that it is about."""
        if isinstance(text, Message):
            # A header that names no secret field may be the first record of a file that has none.
            is_real_header = not header or not self._names.isdisjoint(map(folded, header))
            return text.redacted(shows_column_names=is_real_header)
        return str(text) if self._is_public(text) else HIDDEN

    def _is_public(self, text: str) -> bool:
        return self.is_opening or isinstance(text, Public) or self._is_literal(text)

    def _is_literal(self, text: str) -> bool:
        return text in self._literals or is_own_literal(text)

    def warnings(self, warn: Warn) -> Warn:
        def redacted(topic: str, items: Iterable[str]) -> None:
            if isinstance(topic, Public):
                items = (item if isinstance(item, Message) else Public(item) for item in items)
            warn(
                self.text(topic),
                [self.text(item) if isinstance(item, Message | Public) else HIDDEN for item in items],
            )

        return redacted

    def failure(self, failure: BaseException) -> BaseException:
        """The failure without its values. It keeps where it was raised, and loses what its causes said."""
        if isinstance(failure, RowmillError):
            text = text_of(failure)
            if failure.secret_from or not (isinstance(text, Message) or self._is_public(text)):
                part = f"the step {failure.secret_from}" if failure.secret_from else "the run"
                failure.args = (f"{part} failed {HIDDEN}; --debug shows where",)
            else:
                failure.args = (self.text(text, failure.header),)
            failure.traceback, failure.header = _without_message(failure.traceback), ()
        elif isinstance(failure, SystemExit):
            failure = SystemExit().with_traceback(failure.__traceback__)
        elif not isinstance(failure, KeyboardInterrupt):
            text = f"unexpected {type(failure).__name__} {HIDDEN}; --debug shows where"
            failure = RowmillError(text).with_traceback(failure.__traceback__)
        failure.__cause__ = failure.__context__ = None
        failure.__notes__ = []
        return failure


def _left_clear(steps: Sequence[Step], clear: Sequence[FieldPath]) -> Sequence[FieldPath]:
    """Follow the marked fields that are in clear through these steps."""
    for step in steps:
        clear = list(dict.fromkeys([*clear, *secrets_of(step).marked]))
        if isinstance(step, MovesMarks):
            clear = step.left_clear(clear)
    return clear


def _refuse_late_aliases(steps: Sequence[Step]) -> None:
    """Raise if a schema joins names of which an earlier step has encrypted only some."""
    encrypted: set[str] = set()
    for step in steps:
        for field in step.spec.schema.fields if step.spec.schema else ():
            names = set(map(folded, (field.name, *field.aliases)))
            if names & encrypted and names - encrypted:
                raise UsageError(
                    f"{field.name} would stay in clear under an alias: put encrypt after the check"
                )
        if (secrets := secrets_of(step)).keys:
            encrypted |= {folded(path[0]) for path in secrets.marked if len(path) == 1}


def _without_message(traceback: Sequence[str]) -> list[str]:
    frames = list(takewhile(lambda line: line.startswith(("Traceback ", " ")), traceback))
    return frames + [line.partition(":")[0] for line in traceback[len(frames) :][:1]]
