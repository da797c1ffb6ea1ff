"""The closing summary of a run."""

import os

from rowmill.model.report import ROUTED_VERSION, Output, Reason, Report

MAX_REASONS = 5
MAX_DETAIL_LENGTH = 80
MAX_NOTE_LENGTH = 2000


def summary(report: Report, *, checking: bool = False) -> list[str]:
    sinks = list(dict.fromkeys(output.sink for output in report.outputs))
    route = _some(report.sources) + ("" if checking else f" -> {', '.join(sinks)}")
    is_apart = len(report.outputs) > len(sinks) or report.version == ROUTED_VERSION
    rows = []
    for output in report.outputs:
        where = _where(output, several_sinks=len(sinks) > 1, is_apart=is_apart)
        rows.append(("passed" if checking else output.verb, output.delivered, where))
        if output.undelivered:
            rows.append(("undelivered", output.undelivered, where))
    rows += [
        (label, count, "") for label, count in (("added", report.added), ("dropped", report.dropped)) if count
    ]
    if report.rejected:
        rows.append(
            (
                "rejected",
                report.rejected,
                "" if report.reject_file in (None, os.devnull) else f"in {report.reject_file}",
            )
        )
    labels = max(len(label) for label, _, _ in rows)
    digits = max(len(f"{count:,}") for _, count, _ in rows)
    lines = [
        route,
        *(f"  {label:{labels}}  {count:{digits},}   {rest}".rstrip() for label, count, rest in rows),
    ]
    several = len(report.sources) > 1 or any(reason.source != report.sources[0] for reason in report.reasons)
    lines += [f"  {reason.count:6,}  {_reason(reason, several)}" for reason in report.reasons[:MAX_REASONS]]
    if others := report.reasons[MAX_REASONS:]:
        rest = f"{len(others):,} other reasons" if len(others) > 1 else "1 other reason"
        lines.append(f"  {sum(reason.count for reason in others):6,}  for {rest}")
    lines += [f"  {note}" for note in (*report.findings, *report.changes, *map(_shortened, report.notes))]
    rate = report.read / max(report.seconds, 0.001)
    lines.append(f"  {report.seconds:.1f} s, {float(f'{rate:.3g}'):,.0f} records/s")
    return lines


def _shortened(note: str) -> str:
    return note if len(note) <= MAX_NOTE_LENGTH else f"{note[:MAX_NOTE_LENGTH]}... (--report has more)"


def _some(names: list[str]) -> str:
    return ", ".join(names) if len(names) <= 3 else f"{names[0]} and {len(names) - 1:,} more"


def _where(output: Output, several_sinks: bool, is_apart: bool) -> str:
    """`is_apart` says that outputs get different records, so that each has its own rejects and drops."""
    parts = [f"to {output.sink}" if several_sinks else "", f"table {output.table}" if output.table else ""]
    counts = {"dropped": output.dropped, "rejected": output.rejected} if is_apart else {}
    left = ", ".join(f"{count:,} {label}" for label, count in counts.items() if count)
    return ", ".join(filter(None, parts)) + (left and f" ({left})")


def _reason(reason: Reason, several_sources: bool) -> str:
    where = f"line {reason.line:,}" + (f" of {reason.source}" if several_sources else "")
    detail = reason.detail or ""
    if len(detail) > MAX_DETAIL_LENGTH:
        detail = f"{detail[: MAX_DETAIL_LENGTH - 33]}...{detail[-30:]}"  # its end may say where the rule is
    return f"{reason.kind} (first at {where}{detail and ': '}{detail})"
