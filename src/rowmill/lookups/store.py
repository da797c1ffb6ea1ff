"""One lookup on disk: a SQLite file with its rows, its loads, and what is needed to undo them.

`rows` has the key, the key's `network` if it is one, and the other columns by number. `previous` is the table
that the last full load replaced. `undo` has what later incremental loads overwrote.
"""

import glob
import os
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Self

import msgspec

from rowmill.lookups.model import NAME, TYPES, Shape, address_of, checked_name, network_code
from rowmill.model.errors import RowmillError, os_errors, suggestion
from rowmill.model.message import Message, Public
from rowmill.model.schema import Unreadable
from rowmill.schema import numbers
from rowmill.support.home import state_folder
from rowmill.support.interrupts import sleep

FORMAT = 1
UNDO_DEPTH = 10
"""How many incremental loads can be rolled back."""
SAMPLES = 10
PAGE_BYTES = 16_384
"""The page size of a new file. SQLite reads and writes its log a page at a time."""

Row = Sequence[Any]
"""The key, its network, then the other columns."""


class Load(msgspec.Struct):
    version: int
    at: str
    action: str
    source: str
    shape: Shape
    rows: int
    added: int
    changed: int
    deleted: int
    token: str
    """Tells this content from any other that the lookup has had."""
    can_undo: bool = True
    undone: bool = False


class Upload(msgspec.Struct):
    """What a load stores and deletes. No key is in it twice."""

    chunks: Iterable[Sequence[Any]]
    """The values of some rows at a time, row after row, each with its key first."""
    networks: Mapping[str, str]
    """The network of each key that is one."""
    gone: Sequence[Any]


class Store:
    """Use it as a context manager. What is not committed is undone at its end."""

    def __init__(self, name: str, *, create: bool = False, timeout: float = 30) -> None:
        self.name = checked_name(name)
        self.path = os.path.join(state_folder("lookups"), f"{name}.sqlite")
        self.samples: dict[str, list[Any]] = {}
        """Some of the keys that the last `apply` added, changed and deleted."""
        self._timeout = timeout
        if create:
            with os_errors(f"make {os.path.dirname(self.path)}"):
                os.makedirs(os.path.dirname(self.path), 0o700, exist_ok=True)
        with self._errors():
            filename = self.path if create or os.path.exists(self.path) else ":memory:"
            self._database = sqlite3.connect(
                filename, timeout=0.1, isolation_level=None, check_same_thread=False
            )
        self._run("BEGIN")  # all that is read is of one version
        if self._run("PRAGMA user_version")[0][0] > FORMAT:
            raise RowmillError.public(f"lookup {name} was written by a newer rowmill: upgrade")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with suppress(sqlite3.Error):
            self._database.close()

    def history(self, most: int = -1, *, standing: bool = False) -> list[Load]:
        """The newest first. `standing` leaves out those that were rolled back."""
        if not self._run("SELECT 1 FROM sqlite_master WHERE name = 'loads'"):
            return []
        query = "SELECT facts FROM loads WHERE NOT (undone AND ?) ORDER BY version DESC LIMIT ?"
        with self._errors():
            return [msgspec.json.decode(facts, type=Load) for (facts,) in self._run(query, (standing, most))]

    def latest(self) -> Load | None:
        return next(iter(self.history(1, standing=True)), None)

    def current(self) -> Load:
        if (load := self.latest()) is None:
            known = lookups(on_error=lambda _: None)
            advice = suggestion(self.name, known) if known else "rowmill lookup load makes one"
            raise RowmillError.public(f"there is no lookup {self.name}: {advice}")
        return load

    def get(self, key: object, *, ignore_case: bool = False) -> dict[str, Any] | None:
        """By the key itself or else, for an IP address, by the narrowest network that holds it."""
        shape, text = self.current().shape, str(key)
        found = self._run("SELECT * FROM rows WHERE key = ?", (_typed_key(text, shape.types[shape.key]),))
        if not found and ignore_case:
            self._database.create_function("fold", 1, lambda each: str(each).lower(), deterministic=True)
            found = self._run("SELECT * FROM rows WHERE fold(key) = ?", (text.lower(),))
        if not found and (address := address_of(text)):
            codes = (network_code(address, prefix) for prefix in range(address.max_prefixlen, -1, -1))
            found = self._run("SELECT * FROM rows WHERE key = ?", (str(address),)) or next(
                filter(None, (self._run("SELECT * FROM rows WHERE network = ?", (code,)) for code in codes)),
                [],
            )
        if len(found) > 1:
            raise RowmillError(
                Message(
                    "in lookup {}, {} could mean {} or {}", Public(self.name), text, found[0][0], found[1][0]
                )
            )
        if not found:
            return None
        row = dict(zip(shape.key_first, (found[0][0], *found[0][2:]), strict=True))
        return {
            name: bool(row[name]) if kind == "bool" and row[name] is not None else row[name]
            for name, kind in shape.types.items()
        }

    def rows(self, size: int) -> Iterator[list[Row]]:
        with self._errors():
            cursor = self._database.execute("SELECT * FROM rows")
            yield from iter(lambda: cursor.fetchmany(size), [])

    def lock(self) -> None:
        """Other writers wait until `commit`; readers go on seeing the old table."""
        self._run("COMMIT")
        self._run(f"PRAGMA page_size = {PAGE_BYTES}")
        for statement in ("PRAGMA journal_mode = WAL", "PRAGMA cache_size = -64000", "BEGIN IMMEDIATE"):
            self._run(statement)
        self._run(f"PRAGMA user_version = {FORMAT}")
        self._run("CREATE TABLE IF NOT EXISTS loads (version INTEGER PRIMARY KEY, undone, facts)")

    def commit(self) -> None:
        self._run("COMMIT")

    def apply(self, action: str, shape: Shape, upload: Upload, source: str) -> Load:
        before, last = self.latest(), self.history(1)
        version = last[0].version + 1 if last else 1
        whole = action == "FULL" or before is None
        table = "next" if whole else "temp.next"
        self._create(table, shape)
        self._fill(table, shape, upload)
        added, changed, deleted = (
            self._replace(shape, before) if whole else self._merge(shape, upload.gone, version)
        )
        for one, other in self._run(_SAME_NETWORK.format("rows" if whole else "next")):
            raise RowmillError(
                Message(
                    "in lookup {}, the keys {} and {} would be one network", Public(self.name), one, other
                )
            )
        at = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        count = (before.rows if before else 0) + added - deleted
        load = Load(version, at, action, source, shape, count, added, changed, deleted, os.urandom(8).hex())
        # Only the newest full load keeps the table before it, and only the newest of the others their rows.
        for old in self.history(UNDO_DEPTH + 1, standing=True)[0 if whole else UNDO_DEPTH - 1 :]:
            old.can_undo = False
            self._save(old)
            self._run("DELETE FROM undo WHERE version <= ?", (old.version,))
        self._save(load)
        return load

    def rollback(self) -> Load:
        """Undoes the last load that stands, and gives it."""
        self.current()
        self.lock()
        load = self.current()
        if not load.can_undo:
            raise RowmillError.public(
                f"lookup {self.name} no longer has what it takes to undo version {load.version}"
            )
        earlier = self.history(2, standing=True)[1:]
        if not earlier:
            self._drop("rows", "previous", "undo")
        elif load.action == "FULL":
            self._drop("rows")
            self._run("ALTER TABLE previous RENAME TO rows")
            self._begin_undo(earlier[0].shape)
        else:
            self._run(
                "DELETE FROM rows WHERE key IN (SELECT key FROM undo WHERE version = ?)", (load.version,)
            )
            columns = ", ".join(_columns(load.shape))
            self._run(
                f"INSERT INTO rows SELECT {columns} FROM undo WHERE version = ? AND existed", (load.version,)
            )
            self._run("DELETE FROM undo WHERE version = ?", (load.version,))
        load.undone = True
        self._save(load)
        self.commit()
        return load

    def drop(self) -> None:
        """The emptied file stays: a load that has it open must not write to one that has lost its name."""
        self.current()
        self.lock()
        self._drop("rows", "previous", "undo", "loads")
        self.commit()
        self.remove_snapshots()
        with suppress(RowmillError):  # it only gives back the space
            self._run("VACUUM")

    def snapshot_path(self, token: str) -> str:
        return f"{self.path.removesuffix('.sqlite')}.{token}.parquet"

    def remove_snapshots(self) -> None:
        for path in glob.glob(f"{glob.escape(self.path.removesuffix('.sqlite'))}.*.parquet"):
            with suppress(OSError):
                os.unlink(path)

    def _create(self, table: str, shape: Shape) -> None:
        self._run(f"CREATE TABLE {table} ({', '.join(_columns(shape))}, PRIMARY KEY (key)) WITHOUT ROWID")

    def _fill(self, table: str, shape: Shape, upload: Upload) -> None:
        width = len(shape.types)
        row = f"(?, NULL{', ?' * (width - 1)})"
        for values in upload.chunks:
            # OR FAIL spares SQLite a journal for the statement. Any failure undoes the whole load.
            self._run(
                f"INSERT OR FAIL INTO {table} VALUES {', '.join([row] * (len(values) // width))}", values
            )
        with self._errors():
            update = f"UPDATE {table} SET network = ? WHERE key = ?"
            self._database.executemany(update, ((code, key) for key, code in upload.networks.items()))

    def _drop(self, *tables: str) -> None:
        for table in tables:
            self._run(f"DROP TABLE IF EXISTS {table}")

    def _begin_undo(self, shape: Shape) -> None:
        self._drop("undo")
        self._run(f"CREATE TABLE undo (version, existed, {', '.join(_columns(shape))})")
        self._run("CREATE INDEX undo_versions ON undo (version)")

    def _replace(self, shape: Shape, before: Load | None) -> tuple[int, int, int]:
        old = dict(zip(before.shape.key_first[1:], _columns(before.shape)[2:], strict=True)) if before else {}
        new = dict(zip(shape.key_first[1:], _columns(shape)[2:], strict=True))
        differs = [f"next.{column} IS NOT rows.{old[name]}" for name, column in new.items() if name in old]
        if before is None:
            self._create("rows", shape)
            added, changed = self._count("added", "FROM next"), self._count("changed", "FROM rows")
        else:
            added, changed = self._compare(differs if set(old) == set(new) else ["1"])
        deleted = self._count("deleted", "FROM rows WHERE key NOT IN (SELECT key FROM next)")
        self._drop("previous")
        self._run("ALTER TABLE rows RENAME TO previous")
        self._run("ALTER TABLE next RENAME TO rows")
        self._run(f"CREATE INDEX networks_{os.urandom(8).hex()} ON rows (network) WHERE network IS NOT NULL")
        self._begin_undo(shape)
        return added, changed, deleted

    def _merge(self, shape: Shape, gone: Sequence[Any], version: int) -> tuple[int, int, int]:
        self._run("CREATE TEMP TABLE gone (key PRIMARY KEY)")
        with self._errors():
            self._database.executemany("INSERT INTO gone VALUES (?)", zip(gone))
        added, changed = self._compare(
            [f"next.{column} IS NOT rows.{column}" for column in _columns(shape)[2:]]
        )
        deleted = self._count("deleted", "FROM gone CROSS JOIN rows USING (key)")
        for keys in ("next", "gone"):
            self._run(
                f"INSERT INTO undo SELECT ?, 1, rows.* FROM {keys} CROSS JOIN rows USING (key)", (version,)
            )
        self._run(f"INSERT INTO undo (version, existed, key) SELECT ?, 0, key {_NEW_KEYS}", (version,))
        self._run("DELETE FROM rows WHERE key IN gone")
        self._run("INSERT OR REPLACE INTO rows SELECT * FROM next")
        return added, changed, deleted

    def _compare(self, differs: list[str]) -> tuple[int, int]:
        # As CASE, because SQLite limits how many ORs can be chained.
        condition = f"CASE {' '.join(f'WHEN {each} THEN 1' for each in differs or ['0'])} END"
        return self._count("added", _NEW_KEYS), self._count(
            "changed", f"FROM next CROSS JOIN rows USING (key) WHERE {condition}"
        )

    def _count(self, what: str, rest: str) -> int:
        count = int(self._run(f"SELECT count(*) {rest}")[0][0])
        self.samples[what] = (
            [key for (key,) in self._run(f"SELECT key {rest} LIMIT {SAMPLES}")] if count else []
        )
        return count

    def _save(self, load: Load) -> None:
        facts = msgspec.json.encode(load).decode()
        self._run("INSERT OR REPLACE INTO loads VALUES (?, ?, ?)", (load.version, load.undone, facts))

    def _run(self, statement: str, parameters: Sequence[Any] = ()) -> list[Any]:
        """Waits for a lock here, not in SQLite, where a signal could not end the wait."""
        deadline = time.monotonic() + self._timeout
        with self._errors():
            while True:
                try:
                    return self._database.execute(statement, parameters).fetchall()
                except sqlite3.OperationalError as error:
                    if not error.sqlite_errorname.startswith("SQLITE_BUSY") or time.monotonic() > deadline:
                        raise
                sleep(0.02)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, msgspec.DecodeError) as error:
            busy = ": another load is under way; run again, or raise --timeout" * ("locked" in str(error))
            is_damaged = type(error) is sqlite3.DatabaseError or isinstance(error, msgspec.DecodeError)
            damaged = f": restore or delete {self.path}" * is_damaged
            raise RowmillError(
                Message("lookup {}: {}{}{}", Public(self.name), error, Public(busy), Public(damaged))
            ) from error


_SAME_NETWORK = """SELECT new.key, rows.key FROM {} AS new CROSS JOIN rows ON rows.network = new.network
    WHERE new.network IS NOT NULL AND rows.key != new.key LIMIT 1"""
_NEW_KEYS = "FROM next WHERE NOT EXISTS (SELECT 1 FROM rows WHERE rows.key = next.key)"


def lookups(on_error: Callable[[RowmillError], object] | None = None) -> dict[str, Load]:
    """With `on_error`, one that cannot be read is left out, and does not hide the others."""
    found = {}
    for path in sorted(glob.glob(os.path.join(glob.escape(state_folder("lookups")), "*.sqlite"))):
        if NAME.fullmatch(name := os.path.basename(path).removesuffix(".sqlite")):
            try:
                with Store(name) as store:
                    if load := store.latest():
                        found[name] = load
            except RowmillError as error:
                if on_error is None:
                    raise
                on_error(error)
    return found


def _columns(shape: Shape) -> list[str]:
    return ["key", "network", *(f"c{number}" for number in range(1, len(shape.types)))]


def _typed_key(text: str, kind: str) -> object:
    """None, which matches nothing, for what is not of the key's type."""
    field = TYPES[kind]
    try:
        if field.type == "integer":
            return int(numbers.integer(text.strip(), field, False))
        if field.type == "number":
            return float(numbers.number(text.strip(), field, False))
    except Unreadable:
        return None
    return {"true": 1, "1": 1, "false": 0, "0": 0}.get(text.lower()) if kind == "bool" else text
