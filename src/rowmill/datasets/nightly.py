"""Which files are due for a night, and when."""

import logging
import subprocess
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from uuid import UUID

import msgspec
from sqlalchemy import func, or_, select

from rowmill.database.base import now
from rowmill.database.datasets import DatasetFile
from rowmill.database.population import Chain
from rowmill.database.store import Store
from rowmill.datasets import job
from rowmill.model.errors import UsageError

MAX_DAYS_AHEAD = 7
"""Nights go forward only, so a mistyped year would stop them for good."""
FILES_A_JOB = 500

log = logging.getLogger("rowmill")


class Night(msgspec.Struct):
    files: int = 0
    delta_rows: int = 0
    trigger_rows: int = 0
    done_before: int = 0
    past_it: int = 0
    """Files that have had a later night."""
    failures: list[str] = []

    def __str__(self) -> str:
        made = f"{self.delta_rows:,} delta and {self.trigger_rows:,} trigger rows"
        made += f" for {self.files:,} dataset-file{'s' * (self.files != 1)}"
        others = {"had it already": self.done_before, "have had a later night": self.past_it}
        others["failed"] = len(self.failures)
        return "; ".join([made, *(f"{count:,} {what}" for what, count in others.items() if count)])


def run(store: Store, day: date, finished_by: datetime = datetime.max) -> Night:
    """Make the day's files for every finished dataset-file whose last night was before it."""
    if day > now().date() + timedelta(MAX_DAYS_AHEAD):
        raise UsageError(
            f"{day} is more than {MAX_DAYS_AHEAD} days ahead, and no night could follow until then"
        )
    count = select(func.count()).select_from(Chain)
    due = select(Chain.file_id).join(DatasetFile).order_by(DatasetFile.size)
    due = due.where(or_(Chain.day.is_(None), Chain.day < day), DatasetFile.modified <= finished_by)
    with store.locked("nightly"):
        with store.reading() as session:
            file_ids = list(session.scalars(due))
            night = Night(
                done_before=session.scalar(count.where(Chain.day == day)) or 0,
                past_it=session.scalar(count.where(Chain.day > day)) or 0,
            )
        for file_id, outcome in _outcomes(store, day, file_ids):
            if isinstance(outcome, dict):
                night.files += 1
                night.delta_rows += outcome["delta"]
                night.trigger_rows += outcome["trigger"]
                continue
            with store.reading() as session:
                if file := session.get(DatasetFile, file_id):
                    night.failures.append(f"dataset-file {file.name!r} ({file_id}): {outcome}")
    return night


def schedule(store: Store, at: str) -> None:
    """Now, for a night that was missed; then each hour at that minute, to try failed files again."""
    from apscheduler.schedulers.background import BackgroundScheduler

    hour, minute = map(int, at.split(":"))
    # In the scheduler's own thread: a pool's would keep the server from stopping during a night.
    scheduler = BackgroundScheduler(timezone=UTC, executors={"default": {"type": "debug"}})
    scheduler.add_job(
        catch_up,
        "cron",
        [store, hour, minute],
        minute=minute,
        next_run_time=datetime.now(UTC),
        misfire_grace_time=None,
    )
    scheduler.start()


def catch_up(store: Store, hour: int, minute: int) -> None:
    """Run the last night that was due. It holds all that the missed ones would have."""
    due = now().replace(hour=hour, minute=minute, second=0, microsecond=0)
    due -= timedelta(days=due > now())
    night = run(store, due.date(), finished_by=due)
    if night.files or night.failures:
        log.info("night of %s: %s", due.date(), night)
    for failure in night.failures:
        log.error("night of %s: %s", due.date(), failure)


def _outcomes(store: Store, day: date, file_ids: list[UUID]) -> Iterator[tuple[UUID, dict[str, int] | str]]:
    """Counts of rows, or what went wrong. A file that ends its job is passed over by the next."""
    left = file_ids[::-1]
    while left:
        some = left[: -FILES_A_JOB - 1 : -1]
        with job.start(store, "night", day, *some, stdout=subprocess.PIPE) as process:
            assert process.stdout
            for _ in some:
                if not (line := process.stdout.readline()):
                    yield left.pop(), f"its job ended with {process.wait()}, and may have run out of memory"
                    break
                yield left.pop(), msgspec.json.decode(line)
