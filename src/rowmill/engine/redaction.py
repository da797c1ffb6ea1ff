"""What a run may say once a step marks or encrypts fields.

No part can know where a secret has got to: a broken record has no fields, and a header may be a record. So
all that a run tells passes through here, and whatever could hold a value is hidden, marked or not.

A `Message` loses its values. What a step says in other text is hidden whole (see `step_messages.py`). The
plain text of sources, sinks and the libraries behind them loses whatever it has in quotes.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import takewhile

from msgspec import structs

from rowmill.connectors.discard import DiscardSink
from rowmill.engine.routes import Route
from rowmill.model.errors import RowmillError, UsageError, text_of
from rowmill.model.message import HIDDEN, Message, Public
from rowmill.model.names import folded
from rowmill.model.protocols import FieldPath, Step
from rowmill.model.reject import Reject
from rowmill.steps.secrets import MovesMarks, WatchesSecrets, secrets_of

_QUOTED = re.compile(r"""(?<!\w)b?(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'(?!\w))""", re.DOTALL)

Warn = Callable[[str, Iterable[str]], None]


class Redactor:
    def __init__(self, steps: Sequence[Step], left_clear: Sequence[FieldPath], reveals: bool = False) -> None:
        """`reveals` says that some sink gets secret values on purpose."""
        secrets = list(map(secrets_of, steps))
        self.left_clear = left_clear
        """Marked fields that no step encrypts, in a run that delivers nothing."""
        self.keys = next((each.keys for each in reversed(secrets) if each.keys), None)
        """The keys that encrypt what the reject file would otherwise leave out."""
        marked = [path for each in secrets for path in each.marked]
        self._names = {folded(name) for path in marked for name in (path[0], ".".join(path))}
        self._sinks_see_secrets = reveals or any(each.reveals for each in secrets)

    @classmethod
    def of(cls, steps: Sequence[Step], routes: Sequence[Route]) -> Redactor | None:
        """None where nothing is secret. Raises if a marked field would reach a sink in clear."""
        clear = _left_clear(steps, ())
        for route in routes:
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
        # What only one route encrypts, the others get as it is.
        return cls([*steps, *own_steps], clear, any(map(secrets_of, own_steps))) if has_secrets else None

    def reject(self, reject: Reject) -> Reject:
        """The reject without its text, header and detail, and without any value in its reason."""

        def unless_foreign(found: re.Match[str]) -> str:
            inside = (found[1] or found[2] or "").removesuffix("...")
            is_value = inside and ("\\" in inside or inside.encode(errors="replace") in reject.raw)
            return HIDDEN if is_value else found[0]

        reason = HIDDEN if reject.has_secret_reason else _QUOTED.sub(unless_foreign, reject.fault.reason)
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
        # Punctuation alone, such as a separator, is no secret.
        return _QUOTED.sub(lambda found: HIDDEN if re.search(r"\w", found[0]) else found[0], text)

    def warnings(self, warn: Warn, *, for_sinks: bool = False) -> Warn:
        def redacted(topic: str, items: Iterable[str]) -> None:
            shown = isinstance(topic, Public) or (for_sinks and not self._sinks_see_secrets)
            warn(self.text(topic), [self.text(item) if shown else HIDDEN for item in items])

        return redacted

    def failure(self, failure: BaseException) -> BaseException:
        """The failure without its values. It keeps where it was raised, and loses what its causes said."""
        if isinstance(failure, RowmillError):
            if failure.secret_from:
                failure.args = (f"the step {failure.secret_from} failed {HIDDEN}; --debug shows where",)
            else:
                failure.args = (self.text(text_of(failure), failure.header),)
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


def _without_message(traceback: Sequence[str]) -> list[str]:
    frames = list(takewhile(lambda line: line.startswith(("Traceback ", " ")), traceback))
    return frames + [line.partition(":")[0] for line in traceback[len(frames) :][:1]]
