"""The SDK's `Lookup`. A file is checked whole before START, and END never follows a gap."""

import os
import time
from collections.abc import Mapping, Sequence
from math import isfinite
from typing import Any

import polars as pl
from msgspec import structs

from rowmill.config.options import parse_options
from rowmill.devo.csv_file import CsvFile, HeaderCheck
from rowmill.devo.errors import DevoSenderException, as_sdk_errors
from rowmill.devo.rows import RowText, Types
from rowmill.devo.sender import Sender
from rowmill.engine.pipeline import Pipeline, run_quietly
from rowmill.formats.base import ReadOptions
from rowmill.lookups.devo import events
from rowmill.lookups.devo.upload import Upload
from rowmill.lookups.devo.wire import Style, row_events
from rowmill.lookups.model import TYPES, LoadOptions, Shape, address_of, checked_action, checked_name
from rowmill.lookups.sink import LookupSink
from rowmill.model.reject import Fault
from rowmill.schema.casts import read_cell


class _Checked(LookupSink):
    strips = sends_text = True

    def __init__(self, options: LoadOptions, style: Style) -> None:
        super().__init__(options)
        self._style = style

    def unfit(self, given: dict[str, pl.Series]) -> dict[int, Fault]:
        return self._style.unfit(given)


class Lookup(RowText):
    EVENT_START, EVENT_END = "START", "END"
    ACTION_FULL, ACTION_INC = "FULL", "INC"
    DATA_TABLE, CONTROL_TABLE = events.DATA, events.CONTROL

    def __init__(
        self,
        name: str = "example",
        historic_tag: str | None = None,
        con: Sender | None = None,
        delay: float = 5,
        escape_quotes: bool = False,
        escape_newline: bool = False,
    ) -> None:
        if con is None:
            raise DevoSenderException("a Lookup needs con, a Sender")
        with as_sdk_errors():
            self.name = checked_name(name.replace(" ", "_"))
        self.lookup_id = str(time.time())
        self.historic_tag, self.con, self.delay = historic_tag, con, delay
        self.escape_quotes, self.escape_newline = escape_quotes, escape_newline
        self._upload: Upload | None = None
        self._shape: Shape | None = None
        self._action, self._key_index = "", 0
        self._key_is_assumed = False
        self._added: dict[object, list[object]] = {}
        """By key, the other values that `send_data_line` has added since START, and not deleted."""

    def send_csv(
        self,
        path: str | os.PathLike[str] | None = None,
        has_header: bool | None = None,
        delimiter: str = ",",
        quotechar: str = '"',
        headers: Sequence[str] | str | None = None,
        key: str = "KEY",
        historic_tag: str | None = None,
        action: str | None = "FULL",
        delete_field: str | None = None,
        types: Types = None,
        detect_types: bool = False,
        action_field: str | None = None,
        **reading: Any,
    ) -> int:
        """Returns the number of rows sent, deletions included.

        `reading` takes the reading options of `rowmill.load`, such as `skip_footer`. What the reader passes
        over, such as a title, is logged as a warning.
        """
        if path is None:
            raise DevoSenderException("send_csv needs a path")
        names = headers.split(delimiter) if isinstance(headers, str) else list(headers or ())
        told: Any = (
            {str(name): kind for name, kind in types.items()}
            if isinstance(types, Mapping)
            else types
            if isinstance(types, str)
            else list(types or ())
        )
        options = LoadOptions(
            key=key,
            action=action or "FULL",
            action_field=delete_field or action_field,
            types=told or None,
            detect_types=detect_types,
        )
        style = Style(self.escape_quotes, self.escape_newline, True, historic_tag or self.historic_tag)
        reading |= {"format": "csv", "separator": delimiter, "quote": quotechar, "keep_formulas": True}
        if has_header is not None and not has_header:
            reading["header_row"] = 0
        with as_sdk_errors():
            if style.historic_tag:
                events.event_head(style.historic_tag)  # a bad tag is found before START
            sink, read_options = _Checked(options, style), parse_options(ReadOptions, reading, "send_csv")
            # Devo's guide passes `headers` for a file without any, and forgets `has_header=False`.
            is_unsettled = has_header is None and read_options.header_row is None
            source = CsvFile(path, read_options, key, names if is_unsettled else ())
            check = HeaderCheck(names, read_options)
            expected = names if names and not has_header else sink.spec.expected_names
            check.spec = structs.replace(check.spec, expected_names=expected)
            for note in run_quietly(Pipeline(source, sink, steps=[check], rejects=os.devnull)).notes:
                self.con.context.log(note)
            contents = sink.contents
            if contents.action == "FULL" and not len(contents.deletes):
                raise DevoSenderException(
                    f"{path} has no rows, so it would empty the lookup; in Python, send_headers can do that"
                )
            self.send_control("START", events.headers_of(contents.shape), contents.action)
            for rows in row_events(contents, self.name, self.lookup_id, style):
                self._add(rows)
            self.send_control("END")
        return len(contents.deletes)

    def send_headers(
        self,
        headers: Sequence[str] | None = None,
        key: str = "KEY",
        event: str = "START",
        action: str = "FULL",
        types: Types = None,
        key_index: int | None = None,
        type_of_key: str = "str",
    ) -> None:
        self.send_control(event, self.list_to_headers(headers, key, type_of_key, key_index, types), action)

    def send_control(
        self, event: str | None = None, headers: str | Sequence[str] | None = None, action: str | None = None
    ) -> None:
        """Of a plain list of names, the first is the key. END repeats what START said."""
        plain_list = not isinstance(headers, str)
        if headers is not None and not isinstance(headers, str):
            headers = self.list_to_headers(headers, key_index=0)
        word = str(event).upper()
        with as_sdk_errors():
            self.con.renew_if_idle()
            if word == "START":
                self._shape, self._action = events.shape_of(headers or ""), checked_action(action or "FULL")
                self._key_index, self._key_is_assumed = getattr(headers, "key_index", 0), plain_list
                con, text = self.con, str(headers).replace("\n", " ")
                self._upload = Upload(
                    con.connection, self.name, self.lookup_id, self._action, text, self.delay, con.context
                )
                self._added = {}
                self._upload.start()
            elif word == "END":
                upload, self._upload = self._started(), None
                self.con.owes_confirmation = True
                upload.end(close=False)
            else:
                raise DevoSenderException(f"the event is START or END; not {event}")

    def send_data_line(
        self, fields: Sequence[Any] | None = None, delete: bool = False, key_index: int | None = None
    ) -> None:
        self._started()
        cells, index = list(fields or ()), self._key_index if key_index is None else key_index
        if index and self._key_is_assumed:
            raise DevoSenderException(
                f"START made the first column the key; for key_index={index}, give it list_to_headers(...)"
            )
        row = self.process_fields(cells, index, self.escape_quotes, self.escape_newline)
        key, *others = self._read([cells.pop(index), *cells], delete)
        if not delete and self._added.get(key, others) != others:
            raise DevoSenderException(
                f"the key {str(key)[:80]!r} is already in this upload, with different values: "
                "add each key once between START and END"
            )
        self.send_data(row, delete)
        if delete:
            self._added.pop(key, None)
        else:
            self._added[key] = others

    def send_data(self, row: str = "", delete: bool = False) -> int:
        self._started()
        if "\n" in row.removesuffix("\n"):
            raise DevoSenderException("a row cannot have a line end: see escape_newline")
        if delete and self._action == "FULL":
            raise DevoSenderException("a deletion needs the action INC; FULL would replace the table")
        head = events.event_head(f"{events.DATA}.{self.name}{'.DELETE' * bool(delete)}")
        self._add(
            f"{head}{self.lookup_id}_{self.name}|{row.removesuffix(chr(10))}\n".encode(errors="replace")
        )
        return 1

    def send_full(self, historic_tag: str | None = None, row: str | None = None) -> None:
        if tag := historic_tag or self.historic_tag:
            self.con.send(tag, row or "")

    def _started(self) -> Upload:
        if self._upload is None:
            raise DevoSenderException("send START first, with send_headers or send_control")
        return self._upload

    def _add(self, data: bytes) -> None:
        self.con.renew_if_idle()
        self._started().add(data)

    def _read(self, cells: list[Any], delete: bool) -> list[object]:
        """As the columns' types. The key is first; of a deletion, only it matters."""
        assert self._shape is not None
        names = self._shape.key_first
        if len(cells) != len(names) and not delete:
            raise DevoSenderException(
                f"a row has {len(cells)} fields for the {len(names)} columns {', '.join(names)}"
            )
        if cells[0] is None or not str(cells[0]).strip():
            raise DevoSenderException("a row's key is empty")
        named = zip(names[:1] if delete else names, cells, strict=False)
        return [_typed(name, self._shape.types[name], cell) for name, cell in named]


def _typed(name: str, kind: str, cell: Any) -> object:
    text = "" if cell is None else str(cell).strip()
    if not text or kind == "str" or (kind == "ip4" and address_of(text) and ":" not in text):
        return text
    if kind != "ip4" and isinstance(plain := read_cell(TYPES[kind], text, True), str):
        if kind == "float" and isfinite(number := float(plain)):
            return number
        if kind != "float" and (kind != "int4" or -(2**31) <= int(plain) < 2**31):
            return plain
    raise DevoSenderException(f"{name}: {text[:80]!r} is not of the type {kind}")
