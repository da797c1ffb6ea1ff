"""`lookup:NAME`, as a sink and as a source."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import polars as pl
from msgspec import structs

from rowmill.config.options import Options, parse_options
from rowmill.connectors.sql.sqlite.connection import MAX_PARAMETERS, flat_chunks
from rowmill.formats.typed_frames import frame_splits
from rowmill.lookups.model import TYPES, LoadOptions, Shape, checked_name, network_of
from rowmill.lookups.sink import Contents, LookupSink
from rowmill.lookups.store import Load, Store, Upload
from rowmill.model import frames
from rowmill.model.errors import RowmillError
from rowmill.model.message import Public
from rowmill.model.protocols import Context, Source, SourceSpec, Split, WriteResult
from rowmill.schema.casts import dtype_of
from rowmill.support.files import AtomicFile
from rowmill.support.interrupts import interruptible
from rowmill.support.location import Location

ROWS_AT_ONCE = 50_000
CHUNKS_AT_ONCE = 60
MAYBE_NETWORK = (
    r"^\s*[0-9a-fA-F.:]*[0-9.:][0-9a-fA-F.:]*/[0-9.]+\s*$|^\s*[0-9a-fA-F.]*:[0-9a-fA-F.]*:[0-9a-fA-F.:]*\s*$"
)


class LocalSink(LookupSink):
    Options = LoadOptions

    def __init__(self, location: Location, *, dry_run: bool = False, **options: Any) -> None:
        self.name, self._lookup = str(location), checked_name(location.path)
        super().__init__(parse_options(LoadOptions, location.query | options, self.name))
        self.load: Load | None = None
        self.samples: dict[str, list[Any]] = {}
        self._dry_run = dry_run
        self._store: Store | None = None
        if dry_run:
            self.spec = structs.replace(self.spec, verb="checked")

    def open(self, context: Context) -> None:
        with Store(self._lookup, timeout=context.timeout) as store:
            latest = store.latest()
        self.stored = latest.shape if latest else None
        super().open(context)

    def may_exist(self) -> bool:
        return self.stored is not None

    def deliver(self, contents: Contents) -> None:
        shape = contents.shape
        store = self._store = Store(self._lookup, create=not self._dry_run, timeout=self.context.timeout)
        with interruptible():
            store.lock()
            before = store.latest()
            if before and contents.action == "INC":
                if not shape.same_as(before.shape):
                    raise RowmillError.public(
                        f"another load has changed the columns of {self.name}: run again"
                    )
                shape = before.shape
            load = self.load = store.apply(contents.action, shape, _upload(contents, shape), contents.source)
        self.samples = store.samples
        if before is None and contents.action == "INC":
            self.context.warn(Public("did not exist before this inc load"), [self.name])
        if (
            before
            and contents.action == "FULL"
            and 2 * load.deleted > before.rows
            and not self.options.allow_shrink
        ):
            raise RowmillError.public(
                f"{self.name} would lose {load.deleted:,} of its {before.rows:,} keys, "
                "so it is left as it was. "
                "If the input is whole, pass --allow-shrink; if it holds changes, --action inc"
            )

    def commit(self) -> None:
        assert self._store is not None and self.load is not None
        with self._store as store:
            if not self._dry_run:
                store.commit()
        load = self.load
        counts = (
            f"{load.added:,} added, {load.changed:,} changed, {load.deleted:,} deleted; {load.rows:,} rows"
        )
        self.context.add_finding(
            Public(f"{'would be' if self._dry_run else f'version {load.version}'}: {counts}")
        )

    def abort(self) -> WriteResult:
        if self._store:
            self._store.close()
        return WriteResult()


def _upload(contents: Contents, shape: Shape) -> Upload:
    """Return the rows in the order of their keys, which SQLite takes several times faster."""
    keys = contents.values[shape.key]
    order = keys.arg_sort()
    order = order.filter(~contents.deletes.gather(order))
    # Booleans are bound more quickly as the integers that SQLite stores.
    frame = frames.frame_of({name: contents.values[name] for name in shape.key_first})
    frame = frame.cast({pl.Boolean: pl.Int8})
    count = max(MAX_PARAMETERS // frame.width, 1)
    slices = (
        order.slice(start, count * CHUNKS_AT_ONCE) for start in range(0, len(order), count * CHUNKS_AT_ONCE)
    )
    chunks = (values for some in slices for _, values in flat_chunks(frame[some], count))
    networks = {}
    if keys.dtype == pl.String:
        likely = keys.filter(keys.str.contains(MAYBE_NETWORK))
        networks = {key: code for key in likely if (code := network_of(key))}
    return Upload(chunks, networks, keys.filter(contents.deletes).to_list())


def version_of_lookup(name: str) -> object:
    with Store(name) as store:
        return store.current().token


def snapshot(name: str) -> tuple[Shape, pl.DataFrame]:
    """The whole of one version. It is kept as Parquet, which later runs read many times faster."""
    with Store(name) as store:
        load = store.current()
        shape, path = load.shape, store.snapshot_path(load.token)
        with suppress(OSError, pl.exceptions.PolarsError), open(path, "rb") as file:
            return shape, pl.read_parquet(file)
        pieces = {each: [pl.Series(dtype=dtype_of(TYPES[kind]))] for each, kind in shape.types.items()}
        for rows in store.rows(ROWS_AT_ONCE):
            keys, _, *others = zip(*rows, strict=True)
            for each, column in zip(shape.key_first, [keys, *others], strict=True):
                pieces[each].append(pl.Series(column).cast(pieces[each][0].dtype))
        frame = frames.frame_of({each: pl.concat(parts, rechunk=True) for each, parts in pieces.items()})
        if frame.height > ROWS_AT_ONCE and os.access(os.path.dirname(path), os.W_OK):
            store.remove_snapshots()
            _keep(frame, path)
    return shape, frame


def _keep(frame: pl.DataFrame, path: str) -> None:
    """A copy that cannot be written costs only time."""
    with (
        suppress(RowmillError, OSError, pl.exceptions.PolarsError),
        AtomicFile(path, overwrite=True) as atomic,
    ):
        frame.write_parquet(atomic.file, compression="lz4")
        atomic.commit()


class LocalSource(Source):
    """Its rows in the order of their keys. A record's line is its number."""

    Options = Options

    def __init__(self, location: Location, **options: Any) -> None:
        self.name, self._lookup = str(location), checked_name(location.path)
        self.spec = SourceSpec(source_id=self.name)
        parse_options(Options, location.query, self.name)

    def version(self) -> object:
        return version_of_lookup(self._lookup)

    def open(self, context: Context) -> None:
        _, self._frame = snapshot(self._lookup)

    def splits(self) -> Iterator[Split]:
        return frame_splits(self.name, "jsonl", self._frame.lazy())
