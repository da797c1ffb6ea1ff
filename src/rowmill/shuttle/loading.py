"""Loading a log schema from YAML, JSON, a Sentinel workbook or a mapping."""

import os
from collections.abc import Mapping
from typing import Any, TypeAlias

import yaml

from rowmill.config.document import Document, Path
from rowmill.shuttle.model import LogSchema
from rowmill.shuttle.schemas.mistakes import Mistakes
from rowmill.shuttle.schemas.parsing import parse_log_schema

LogSchemaLike: TypeAlias = LogSchema | Mapping[str, Any] | str | os.PathLike[str]

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


class _TextDocument(Document):
    """Bare values stay as they were typed: the version 26.10 is not 26.1."""

    def _build(self, node: yaml.Node, path: Path) -> Any:
        value = super()._build(node, path)
        return value if value is None or isinstance(value, str | list | dict) else node.value


def load_log_schema(given: LogSchemaLike) -> LogSchema:
    """Raises UsageError, which lists every mistake with its line or cell."""
    if isinstance(given, LogSchema):
        return given
    if isinstance(given, Mapping):
        return parse_log_schema(given, Mistakes("the log schema", _location_in_mapping))
    if is_workbook(given):
        from rowmill.shuttle.schemas.workbook import read_workbook

        return read_workbook(os.fspath(given)).schema
    document = _TextDocument.read(os.fspath(given))
    return parse_log_schema(document.data, Mistakes(document.name, document.place))


def is_log_schema(given: object) -> bool:
    """As against a Table Schema. It need not be sound, but a file that cannot be read raises UsageError."""
    if isinstance(given, str | os.PathLike):
        return is_workbook(given) or _has_log_settings(Document.read(os.fspath(given)).data)
    return isinstance(given, LogSchema) or _has_log_settings(given)


def _has_log_settings(data: object) -> bool:
    return isinstance(data, Mapping) and "fields" not in data and bool({"header", "events"} & data.keys())


def is_workbook(path: str | os.PathLike[str]) -> bool:
    return os.fspath(path).lower().endswith(_WORKBOOKS)


def _location_in_mapping(*path: str | int) -> str:
    steps = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
    return f"the log schema, {steps[1:]}" if path else "the log schema"
