"""What a run that has ended left, held against what it was given."""

from collections import Counter
from dataclasses import dataclass, field
from types import SimpleNamespace

from tests.faults.records import ID, is_good
from tests.support.running import balances, read_json, read_jsonl


@dataclass
class Verdict:
    struck: int = 0
    records: int = 0
    lost: int = 0
    repeated: int = 0
    redelivered: int = 0
    """Repeats, of rejects too, in a run that reads a queue; and those of rejects under a cursor."""
    problems: list = field(default_factory=list)


def audit(trial):
    verdict = Verdict(trial.struck, len(trial.records))
    rejects = [entry for path in trial.out.glob("*.rejects*.jsonl") for entry in read_jsonl(path)]
    bad = [record["id"] for record in trial.records if not is_good(record)]
    ids, in_parts = [ID.search(entry["raw"])[0] for entry in rejects], _may_end_in_parts(trial)
    _count(verdict, "the reject file", bad, ids, len(bad) * trial.struck * _keeps_old_rejects(trial))
    verdict.redelivered, verdict.repeated = (verdict.repeated, 0) if in_parts else (0, verdict.repeated)
    if not in_parts and [entry["line"] for entry in rejects] != [_line(trial, each) for each in ids]:
        verdict.problems.append("a reject has the wrong line")
    for name, sink in zip(trial.plan.sink.split("+"), trial.sinks, strict=True):
        _check_sink(verdict, trial, name, sink)
    _check_report(verdict, read_json(trial.report), None if in_parts else (len(trial.records), len(bad)))
    if left := left_behind(trial):
        verdict.problems.append(f"left behind: {', '.join(left)}")
    if any("Traceback" in text or "--debug shows where" in text for text in trial.said):
        verdict.problems.append("an attempt ended in an error that is not explained")
    if trial.source.is_queue:
        verdict.redelivered, verdict.repeated = verdict.redelivered + verdict.repeated, 0
    return verdict


def window(trial, sink):
    """The records that each fault may repeat.

    A queue gives again all that was not acknowledged. As a sink, its window is wider than these runs, but
    under --rate a checkpoint comes within a second and a half.
    """
    if trial.source.is_queue or (trial.is_restarted and sink.is_queue):
        return len(trial.records)
    return trial.rate * 3 // 2 if sink.is_queue else 0


def _check_sink(verdict, trial, name, sink):
    good = {record["id"]: record for record in trial.records if is_good(record)}
    found = sink.read(trial)
    ids = [record["id"] for record in found]
    _count(verdict, name, good, ids, window(trial, sink) * trial.struck)
    if sink.is_queue:
        pairs = {(record["id"], record.pop("message_id")) for record in found}
        if not len(pairs) == len(set(ids)) == len({message_id for _, message_id in pairs}):
            verdict.problems.append(f"{name} does not have one message id for each record")
        if not _may_end_in_parts(trial) and any(
            not it.endswith(f"-{_line(trial, each)}") for each, it in pairs
        ):
            verdict.problems.append(f"{name} has a message whose id is not its line")
    if changed := [record for record in found if record != good.get(record["id"], record)]:
        verdict.problems.append(f"{name} has changed records, such as {changed[0]}")
    if sink.in_order and not _is_in_order(trial, found):
        verdict.problems.append(f"{name} is out of order")


def _is_in_order(trial, found):
    """A queue keeps no order. A cursor keeps that of its column, but for nulls and rows that commit late."""
    if trial.source.is_queue or trial.plan.fault == "late commits":
        return True
    column = trial.source.cursor or "id"
    values = [record[column] for record in found if record[column]]
    return values == sorted(values)


def _count(verdict, name, wanted, found, allowed):
    counts = Counter(found)
    lost, repeated = sorted(set(wanted) - set(counts)), len(found) - len(counts)
    verdict.lost += len(lost)
    verdict.repeated += repeated
    if lost:
        verdict.problems.append(f"{name} lost {len(lost)}, from {lost[0]}")
    if repeated > allowed:
        verdict.problems.append(f"{name} repeats {repeated}, and may repeat {allowed}")
    if strangers := sorted(set(counts) - set(wanted)):
        verdict.problems.append(f"{name} should not have {strangers[0]}")


def _check_report(verdict, report, totals):
    """A run that reads a queue or a cursor counts only its own attempt."""
    read, rejected = totals or (report["read"], report["rejected"])
    for output in [report, *report["outputs"]]:
        counts = [output[key] for key in ("read", "delivered", "rejected")]
        if counts != [read, read - rejected, rejected] or not balances(SimpleNamespace(**output)):
            verdict.problems.append(f"the report on {output.get('sink', 'the run')} has {counts}")


def left_behind(trial):
    """A run that is killed as it exits leaves its lock and an empty list, which the next one removes."""
    paths = [*trial.disk.rglob(".*"), *trial.out.glob("*-journal")]
    # Python tries TMPDIR with a file of four bytes, under a name of its own.
    paths += [path for path in trial.scratch.iterdir() if path.is_dir() or path.stat().st_size > 4]
    paths += [] if _keeps_old_rejects(trial) else sorted(trial.out.glob("*.rejects*"))[1:]
    paths += [*trial.home.glob("checkpoints/*.json*"), *trial.home.glob("uploads/*")]
    if trial.process.returncode >= 0:
        paths += [*trial.home.glob("checkpoints/*.lock"), *trial.home.glob("temp-files/*")]
    return [str(path.relative_to(trial.disk)) for path in paths]


def _keeps_old_rejects(trial):
    return _may_end_in_parts(trial) or trial.is_restarted


def _may_end_in_parts(trial):
    return trial.source.is_queue or trial.source.cursor is not None


def _line(trial, record_id):
    return trial.source.line(int(record_id[1:]))
