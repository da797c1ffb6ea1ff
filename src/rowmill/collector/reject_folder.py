"""A schema's rejected logs: a file for each day, within a quota and a retention period."""

import os
import time
from pathlib import Path

import msgspec
from sqlalchemy import update

from rowmill.collector.folding import logs_in_reject
from rowmill.collector.spool import LogSpool
from rowmill.database.logs import Publication
from rowmill.database.store import Store
from rowmill.support.files import sync_folder

DAY = 24 * 3600
_DAILY_FILES = "????-??-??.jsonl"


class _Entry(msgspec.Struct):
    reason: str


_decode_entry = msgspec.json.Decoder(_Entry).decode


class RejectFolder:
    def __init__(self, store: Store, publication: Publication) -> None:
        self._store, self._publication = store, publication
        self._spool = LogSpool(store, publication.schema_id)
        self._quota = publication.max_rejects_mib << 20

    def add(self, segment: Path, rejects: Path) -> tuple[int, int]:
        """Appends a segment's rejects to its day's file. Returns how many logs they hold, and did not fit.

        Where they begin is noted first, so that a repeat writes over its own.
        """
        path = self._spool.reject_file(segment)
        path.parent.mkdir(exist_ok=True)
        sync_folder(str(path.parent))
        rejected = discarded = 0
        with rejects.open("rb") as lines, open(path, "ab", opener=_private) as file:
            start = int(self._store.kept(str(rejects.with_suffix(".offset")), b"%d" % file.tell()))
            file.truncate(min(start, file.tell()))
            room = self._make_room(rejects.stat().st_size, spared=path)
            for line in lines:
                rejected += (logs := _logs_in(line))
                if len(line) <= room:
                    room -= file.write(line)
                else:
                    discarded += logs
            file.flush()
            os.fsync(file.fileno())
        sync_folder(str(path))
        return rejected, discarded

    def expire(self) -> None:
        """Deletes the files that were last written before the retention period, if there is one."""
        if days := self._publication.keep_rejects_days:
            for path in self._files():
                if time.time() - path.stat().st_mtime > days * DAY:
                    self._discard(path)

    def _make_room(self, wanted: int, spared: Path) -> int:
        """Deletes the oldest files until `wanted` bytes fit in the quota. Returns the room that there is."""
        sizes = {path: path.stat().st_size for path in self._files()}
        room = self._quota - sum(sizes.values())
        for path, size in sizes.items():
            if room < wanted and path != spared:
                self._discard(path)
                room += size
        return room

    def _files(self) -> list[Path]:
        return sorted(self._spool.rejects.glob(_DAILY_FILES))

    def _discard(self, path: Path) -> None:
        with path.open("rb") as lines:
            logs = sum(map(_logs_in, lines))
        mine = update(Publication).where(Publication.id == self._publication.id)
        with self._store.writing() as session:
            session.execute(mine.values(rejects_discarded=Publication.rejects_discarded + logs))
            path.unlink()


def _logs_in(line: bytes) -> int:
    try:
        return logs_in_reject(_decode_entry(line).reason)
    except ValueError:  # an edited line must not stop the deliveries
        return 1


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
