"""The log of `move`: Senzing's messages and numbers, as text or JSON, on stderr."""

import os
import time
from bisect import bisect_right
from collections import deque
from collections.abc import Callable
from typing import Any

import msgspec

from rowmill.cli.console import Console
from rowmill.cli.move.levels import LEVELS
from rowmill.model.errors import RowmillError, UsageError
from rowmill.model.protocols import EncodedBatch
from rowmill.model.reject import Reject
from rowmill.model.report import Report
from rowmill.support.location import Location, readable

FAREWELL, SENT, STATISTICS, BAD_LINE = 2000, 2001, 2002, 3010
# Messages that the original does not have.
SETTINGS, CONFIGURATION, PROGRESS, SUMMARY, NOTICE, FAILURE = 2900, 2901, 2902, 2903, 3900, 5900

_LEVEL_BY_THOUSAND = {2: "INFO", 3: "WARN", 4: "ERROR", 5: "FATAL"}


class MoveLog(Console):
    def __init__(self, settings: dict[str, Any]) -> None:
        super().__init__(quiet=settings["quiet"], debug=settings["debug"], report=settings.get("report"))
        self.to_queue = False
        self._settings = settings
        self._json = settings["json_output"]
        self._level = max(
            LEVELS.index(settings["log_level"]), LEVELS.index("WARN") if settings["quiet"] else 0
        )
        self._terminal = self._terminal and not self._json and self._shows(PROGRESS)
        self._period = max(settings["monitoring_period_in_seconds"], 0) or 60
        self._next_statistics = time.monotonic() + self._period
        self._handed_over = 0
        self._reached: tuple[object, int] = (None, 0)
        self._marks: deque[tuple[int, int]] = deque()
        """For each multiple of --record-monitor that was passed: that line, and the records up to it."""

    def exit_code(self, usual: int) -> int:
        """The original exits 0 with rejects, and 1 for a bad URL."""
        return 0 if usual in (0, 3) else 1

    def show_configuration(self, path: str, unknown_keys: list[str]) -> None:
        self._log(CONFIGURATION, f"Applying configuration file: {readable(path)}")
        for key in unknown_keys:
            self.notice(f"ignoring the unknown key {key} in {readable(path)}")

    def show_settings(self) -> None:
        shown = {
            name.replace("_", "-"): _without_secrets(value) if name.endswith("_url") else value
            for name, value in sorted(self._settings.items())
        }
        if self._json:
            self._log(SETTINGS, "Run with the following parameters:", shown)
        elif self._shows(SETTINGS):
            self.print(
                "Run with the following parameters:", *(f"  {name}: {value}" for name, value in shown.items())
            )
        self._show_statistics(Report())

    def notice(self, text: str) -> None:
        self._log(NOTICE, text)

    def rejected(self, rejects: list[Reject]) -> None:
        if self._shows(BAD_LINE):
            self.print(*map(self._bad_line, rejects))

    def handing_over(self, encoded: EncodedBatch[Any]) -> None:
        every, origin = self._settings["record_monitor"], encoded.origin
        if every > 0 and self._shows(SENT):
            for line in self._multiples(every, encoded):
                self._marks.append(
                    (line, self._handed_over + bisect_right(encoded.rows, line - origin.first_line))
                )
        self._handed_over += len(encoded.rows)

    def progress(self, report: Report, fraction: Callable[[], float | None]) -> None:
        if time.monotonic() >= self._next_statistics:
            self._next_statistics = time.monotonic() + self._period
            self._show_statistics(report)
        while self._marks and self._marks[0][1] <= report.delivered:
            line, sent = self._marks.popleft()
            self._log(SENT, f"Records sent to queue: {sent}", {"line": line, "sent": sent})
        super().progress(report, fraction)

    def show_progress(self, text: str) -> None:
        self._log(PROGRESS, text)

    def show_summary(self, report: Report) -> None:
        if self._json:
            text = f"Delivered {report.delivered} records, rejected {report.rejected}."
            self._log(SUMMARY + 1000 * bool(report.rejected or report.error), text, report)
        elif report.error or self._shows(SUMMARY + 1000 * bool(report.rejected)):
            super().show_summary(report)
        if self.to_queue and not report.error:
            self._log(FAREWELL, "Done: the queue has confirmed every record that was sent.")

    def show_error(self, error: RowmillError) -> None:
        """At every level: a failure is never silent."""
        self.print(self._format(FAILURE, str(error) if self._json else f"error: {error}", None))

    def _multiples(self, every: int, encoded: EncodedBatch[Any]) -> range:
        """The multiples of `every` among a batch's lines. With --rate, several batches share one origin."""
        origin = encoded.origin
        done = self._reached[1] if self._reached[0] is origin else origin.first_line - 1
        done = max(done, self._settings["record_min"] - 1)
        last = origin.first_line + origin.span - 1
        if self._settings.get("rate") and encoded.rows:
            last = origin.first_line + encoded.rows[-1]
        if self._settings["record_max"] > 0:
            last = min(last, self._settings["record_max"])
        self._reached = (origin, last)
        return range((done // every + 1) * every, last + 1, every)

    def _bad_line(self, reject: Reject) -> str:
        fault = reject.fault
        details = {"source": reject.source, "line": reject.line, "code": fault.code, "reason": str(fault)}
        return self._format(BAD_LINE, f"Error validating line {reject.line} {fault}", details)

    def _show_statistics(self, report: Report) -> None:
        figures = {
            "cpus": os.cpu_count(),
            "cpu_seconds": round(time.process_time(), 2),
            "read": report.read,
            "delivered": report.delivered,
            "rejected": report.rejected,
        }
        text = ", ".join(f"{name} {value}" for name, value in figures.items())
        self._log(STATISTICS, f"Runtime statistics: {text}", figures)

    def _shows(self, number: int) -> bool:
        return LEVELS.index(_LEVEL_BY_THOUSAND[number // 1000]) >= self._level

    def _log(self, number: int, text: str, details: object = None) -> None:
        if self._shows(number):
            self.print(self._format(number, text, details))

    def _format(self, number: int, text: str, details: object) -> str:
        if not self._json:
            return f"move: {text}"
        import json
        from datetime import UTC, datetime

        entry = {
            "time": datetime.now(UTC).isoformat().replace("+00:00", "Z"),
            "level": _LEVEL_BY_THOUSAND[number // 1000],
            "text": text,
            "id": f"SZTL6202{number}",
            "details": msgspec.to_builtins(details or {}),
        }
        return json.dumps(entry).replace("\x7f", "\\u007f")


def _without_secrets(url: str) -> str:
    try:
        return str(Location(url)) if url else ""
    except UsageError:
        return "(not a valid URL)"
