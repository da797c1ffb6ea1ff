"""The SDK's static helpers: one row, or the headers, as text."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rowmill.devo.errors import DevoSenderException, as_sdk_errors
from rowmill.lookups.devo.events import NUMBER, headers_of
from rowmill.lookups.model import Shape, checked_type, types_by_name

Types = Sequence[str] | Mapping[Any, str] | None

_NUMBER = re.compile(NUMBER)


class Headers(str):
    """Their text puts the key first; this remembers where it is in a row."""

    key_index = 0


class RowText:
    @staticmethod
    def list_to_headers(
        headers: Sequence[str] | None = None,
        key: str | None = None,
        type_of_key: str = "str",
        key_index: int | None = None,
        types: Types = None,
    ) -> str:
        names = [str(name) for name in headers or ()]
        if len(set(names)) < len(names):
            raise DevoSenderException(f"the headers name a column twice: {', '.join(names)}")
        if not (key in names if key_index is None else -len(names) <= key_index < len(names)):
            raise DevoSenderException(f"key or key_index must name one of the headers {', '.join(names)}")
        key = str(key) if key_index is None else names[key_index]
        with as_sdk_errors():
            kinds = (
                dict.fromkeys(names, "str") | {key: checked_type(type_of_key)} | types_by_name(types, names)
            )
        text = Headers(headers_of(Shape(key, kinds)))
        text.key_index = names.index(key)
        return text

    @staticmethod
    def process_fields(
        fields: Sequence[Any] | None = None,
        key_index: int | None = None,
        escape_quotes: bool = False,
        escape_newline: bool = False,
    ) -> str:
        cells = [str(RowText.clean_field(field, escape_quotes, escape_newline)) for field in fields or ()]
        if not -len(cells) <= (key_index or 0) < len(cells):
            raise DevoSenderException(f"a row of {len(cells)} fields has no key at index {key_index or 0}")
        return ",".join([cells.pop(key_index or 0), *cells])

    @staticmethod
    def clean_field(field: Any = None, escape_quotes: bool = False, escape_newline: bool = False) -> Any:
        if isinstance(field, bytes):
            raise DevoSenderException("a field cannot be bytes: decode it")
        if not isinstance(field, str) and not re.search('[",\r\n]', str(field)):
            return field
        text = re.sub("\r\n?", "\n", str(field).strip())
        if _NUMBER.fullmatch(text):
            return text
        if '"' in text and not escape_quotes:
            raise DevoSenderException(f"the value {text[:80]!r} has a quote, which needs escape_quotes")
        if "\n" in text and not escape_newline:
            raise DevoSenderException(f"the value {text[:80]!r} has a line end, which needs escape_newline")
        return '"' + text.replace('"', '""').replace("\n", "\\n") + '"'

    @staticmethod
    def field_to_str(field: Any = None, escape_quotes: bool = False, escape_newline: bool = False) -> str:
        return f",{RowText.clean_field(field, escape_quotes, escape_newline)}"

    @staticmethod
    def is_number(text: str = "") -> bool:
        return _NUMBER.fullmatch(text) is not None

    @staticmethod
    def detect_types(reader: Iterable[Sequence[str]] | None = None) -> dict[int, str]:
        """From every row after the header."""
        import polars as pl

        from rowmill.lookups.columns import detect_type

        header, *rows = list(reader or ()) or [[]]
        columns = ([row[index] for row in rows if index < len(row)] for index in range(len(header)))
        return {
            index: detect_type("", pl.Series(column, dtype=pl.String)) for index, column in enumerate(columns)
        }

    @staticmethod
    def list_extract_key(headers: Sequence[str], fields: Sequence[Any], key: str) -> Any:
        return fields[list(headers).index(key)]

    def check_quotes(self, file_path: str | os.PathLike[str]) -> bool:
        with open(file_path, "rb") as file:
            return not getattr(self, "escape_quotes", False) and any(b'"' in line for line in file)
