"""A folder with a file for each declared table. All of them appear, or none; other files are left alone."""

import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import count
from typing import Any

import msgspec
from msgspec import structs

from rowmill.config.options import parse_options
from rowmill.connectors.files.earlier_output import EarlierFile
from rowmill.connectors.files.file_output import FileOutput, FileSinkOptions, writer_for
from rowmill.model import spelling, values
from rowmill.model.batch import Batch
from rowmill.model.errors import RowmillError, UsageError, os_errors
from rowmill.model.names import safe_name
from rowmill.model.protocols import Context, EncodedBatch, Sink, SinkSpec, WriteResult
from rowmill.model.tables import Table
from rowmill.support.files import AtomicFile, require_folder, sync_folder
from rowmill.support.location import Location

_DATABASES = (".db", ".sqlite", ".sqlite3")


class TableFolderSink(Sink[Any]):
    Options = FileSinkOptions

    def __init__(self, location: Location, **options: Any) -> None:
        self._folder = location.path.rstrip("/") or "/"
        path = None if os.path.basename(self._folder) in ("", ".", "..") else self._folder
        self.name = f"{str(location).rstrip('/')}/"
        if location.path.lower().endswith(_DATABASES) and not os.path.isdir(self._folder):
            raise UsageError(f"write sqlite:///{location} for a database, or {self.name} for a folder")
        chosen = parse_options(FileSinkOptions, options, self.name)
        self._format, self._compression = chosen.format or "jsonl", chosen.compression_of()
        self._allows_shrink = chosen.allow_shrink
        self._ending = f".{'vot' if self._format == 'votable' else self._format}"
        self._ending += self._compression.ending if self._compression else ""
        writer = self._writer = writer_for(self._format, self._compression)
        self.spec = writer.sink_spec(
            SinkSpec(commit="atomic", tables="all", holds_params=True, path=path, cpu_bound=True)
        )
        self._files: dict[str, AtomicFile] = {}
        self._outputs: dict[str | None, tuple[AtomicFile, FileOutput]] = {}
        self._made_folder = False
        self._placed: dict[str, str | None] = {}
        """While the commit goes on: each new file, and a second name of the one that it replaced."""

    def files(self, tables: Sequence[Table]) -> list[str]:
        return [stem + ending for stem in self._stems(tables) for ending in (self._ending, ".params.json")]

    def open(self, context: Context) -> None:
        self._context = context
        with os_errors(f"write {self.name}"):
            if not os.path.isdir(self._folder):
                if os.path.lexists(self._folder):
                    raise RowmillError(f"{self.name} is a file, and the output is a folder")
                require_folder(self._folder, self.name)
                os.mkdir(self._folder)
                self._made_folder = True
            for stem, table in self._stems(context.tables).items():
                file, writer = self._file(stem + self._ending), writer_for(self._format, self._compression)
                own = structs.replace(context, tables=[table])
                self._outputs[table.name] = file, FileOutput(file.file, writer, self._compression, own)

    def encoder(self) -> Callable[[Batch], Any]:
        return self._writer.encoder()

    def write(self, encoded: EncodedBatch[Any]) -> WriteResult:
        file, output = self._outputs[encoded.origin.table]
        with os_errors(f"write {self.name}"):
            output.write(encoded.payload)
            file.write_back()
        return WriteResult.for_all(encoded)

    def would_erase_records(self) -> bool:
        earlier = (EarlierFile.local(path, self._format) for path in self._files if os.path.isfile(path))
        return not self._allows_shrink and any(file.has_records() for file in earlier)

    def prepare_commit(self) -> None:
        with os_errors(f"write {self.name}"):
            for _, output in self._outputs.values():
                output.finish()
            for stem, table in self._stems(self._context.tables).items():
                if table.params and not self._writer.holds_params:
                    text = msgspec.json.format(values.lenient_line(spelling.spelt(table.params)))
                    self._file(f"{stem}.params.json").file.write(text + b"\n")
        for file in self._files.values():
            file.prepare_commit()

    def commit(self) -> None:
        with os_errors(f"write {self.name}"):
            for path, file in self._files.items():
                real = os.path.realpath(path)
                old = _second_name(real) if self._context.overwrite and os.path.exists(real) else None
                if old:
                    self._placed[real] = old
                file.commit()
                self._placed[real] = old
        sync_folder(self._folder)
        for old in filter(None, self._placed.values()):
            with suppress(OSError):
                os.unlink(old)

    def abort(self) -> WriteResult:
        for _, output in self._outputs.values():
            output.abort()
        for file in self._files.values():
            file.discard()
        for path, old in self._placed.items():
            with suppress(OSError):
                if old:
                    os.replace(old, path)  # which does nothing to two names of one file
                os.unlink(old or path)
        if self._made_folder:
            with suppress(OSError):
                os.rmdir(self._folder)
        return WriteResult()

    def _file(self, path: str) -> AtomicFile:
        file = self._files[path] = AtomicFile(path, self._context.overwrite)
        return file

    def _stems(self, tables: Sequence[Table]) -> dict[str, Table]:
        """Some file systems take `Main` and `main` for one name, so the later gets a number."""
        stems: dict[str, tuple[str, Table]] = {}
        for table in (each for each in tables if not each.is_view):
            name = safe_name(table.name).replace(".", "%2E")
            choices = (f"{name}~{number}" if number > 1 else name for number in count(1))
            stem = next(each for each in choices if each.lower() not in stems)
            stems[stem.lower()] = os.path.join(self._folder, stem), table
        return dict(stems.values())


def _second_name(path: str) -> str:
    name = os.path.join(os.path.dirname(path), f".{os.urandom(8).hex()}.old")
    try:
        os.link(path, name)
    except OSError:  # the file system has no links
        shutil.copy2(path, name)
    return name
