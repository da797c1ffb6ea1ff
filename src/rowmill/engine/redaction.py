"""What a run may say once a step marks or encrypts fields.

No part can know where a secret has got to: a broken record has no fields, and a header may be a record. So
all that a run tells passes through here, and whatever could hold a value is hidden, marked or not.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import takewhile
from typing import Any

from msgspec import structs

from rowmill.connectors.discard import DiscardSink
from rowmill.model.errors import RowmillError, UsageError
from rowmill.model.names import folded
from rowmill.model.protocols import FieldPath, Public, Sink, Step
from rowmill.model.reject import Reject

HIDDEN = "(not shown)"

_QUOTED = re.compile(r"""(?<!\w)b?(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'(?!\w))""", re.DOTALL)

Note = Callable[[str, Iterable[str]], None]


class Redactor:
    def __init__(self, steps: Sequence[Step], left_clear: Sequence[FieldPath]) -> None:
        self.left_clear = left_clear
        """Marked fields that no step encrypts, in a run that delivers nothing."""
        self.keys = next((step.keys for step in reversed(steps) if step.keys), None)
        """They encrypt what the reject file would otherwise leave out."""
        self._names = {
            folded(name) for step in steps for path in step.marked for name in (path[0], ".".join(path))
        }
        self._sinks_see_secrets = any(step.redacts for step in steps)

    @classmethod
    def of(cls, steps: Sequence[Step], sinks: Sequence[Sink[Any]]) -> Redactor | None:
        """None where nothing is secret. Raises if a marked field would reach a sink in clear."""
        clear: Sequence[FieldPath] = ()
        for step in steps:
            clear = step.left_clear(list(dict.fromkeys([*clear, *step.marked])))
        if clear and not all(isinstance(sink, DiscardSink) for sink in sinks):
            raise UsageError(
                f"marked fields would be delivered in clear ({', '.join(map('.'.join, clear))}): "
                "add an encrypt step after the step that marks them"
            )
        has_secrets = any(map(handles_secrets, steps))
        for step in steps:
            step.among_secrets = has_secrets
        return cls(steps, clear) if has_secrets else None

    def reject(self, reject: Reject) -> Reject:
        """Without its text, header and detail. A reason should quote no value; one that does loses it."""

        def unless_foreign(found: re.Match[str]) -> str:
            inside = (found[1] or found[2] or "").removesuffix("...")
            is_value = inside and ("\\" in inside or inside.encode(errors="replace") in reject.raw)
            return HIDDEN if is_value else found[0]

        reason = _QUOTED.sub(unless_foreign, reject.fault.reason)
        return structs.replace(
            reject,
            fault=structs.replace(reject.fault, reason=reason, detail=None),
            raw=b"",
            layout=structs.replace(reject.layout, header=None),
        )

    def text(self, text: str) -> str:
        """Messages put values in quotes. A mark alone, such as a separator, is no secret."""
        return _QUOTED.sub(lambda found: HIDDEN if re.search(r"\w", found[0]) else found[0], text)

    def noting(self, note: Note, *, for_sinks: bool = False) -> Note:
        def concealed(topic: str, items: Iterable[str]) -> None:
            shown = isinstance(topic, Public) or (for_sinks and not self._sinks_see_secrets)
            note(self.text(topic), [self.text(item) if shown else HIDDEN for item in items])

        return concealed

    def failure(self, failure: BaseException) -> BaseException:
        """It still tells where it was raised, but nothing of what its causes said."""
        if isinstance(failure, RowmillError):
            failure.args = (self.text(self._without_header(str(failure), failure.header)),)
            failure.traceback, failure.header = _without_message(failure.traceback), ()
        elif isinstance(failure, SystemExit):
            failure = SystemExit().with_traceback(failure.__traceback__)
        elif not isinstance(failure, KeyboardInterrupt):
            text = f"unexpected {type(failure).__name__} {HIDDEN}; --debug shows where"
            failure = RowmillError(text).with_traceback(failure.__traceback__)
        failure.__cause__ = failure.__context__ = None
        failure.__notes__ = []
        return failure

    def _without_header(self, text: str, header: Sequence[str]) -> str:
        """A header that names no secret field may be the first record of a file that has none."""
        if self._names.isdisjoint(map(folded, header)):
            cells = sorted((cell for cell in header if cell and cell in text), key=len, reverse=True)
            if cells:
                return re.sub(rf"(?<!\w)(?:{'|'.join(map(re.escape, cells))})(?!\w)", HIDDEN, text)
        return text


def handles_secrets(step: Step) -> bool:
    return bool(step.marked or step.keys or step.redacts)


def _without_message(traceback: Sequence[str]) -> list[str]:
    frames = list(takewhile(lambda line: line.startswith(("Traceback ", " ")), traceback))
    return frames + [line.partition(":")[0] for line in traceback[len(frames) :][:1]]
