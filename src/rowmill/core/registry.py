"""Finds a part by URL scheme, format name or step name, and imports it only then.

Other packages add parts with entry points in the groups `rowmill.sources`, `rowmill.sinks`,
`rowmill.readers`, `rowmill.writers` and `rowmill.steps`.
"""

from importlib import import_module
from typing import Any, Literal

from rowmill.core.errors import RowmillError, UsageError, suggestion

Kind = Literal["source", "sink", "reader", "writer", "step"]

_PARTS: dict[Kind, dict[str, str]] = {
    "source": {
        "file": "connectors.file:FileSource",
        "stdio": "connectors.stdio:StdinSource",
        "http": "connectors.http:HttpSource",
        "https": "connectors.http:HttpSource",
    },
    "sink": {
        "file": "connectors.file:FileSink",
        "stdio": "connectors.stdio:StdoutSink",
        "amqp": "connectors.amqp:AmqpSink",
        "amqps": "connectors.amqp:AmqpSink",
        "sqs": "connectors.sqs:SqsSink",
        "http": "connectors.sqs:SqsSink",
        "https": "connectors.sqs:SqsSink",
    },
    "reader": {"jsonl": "formats.jsonl:JsonLinesReader"},
    "writer": {"jsonl": "formats.jsonl:JsonLinesWriter"},
    "step": {"senzing": "steps.senzing:SenzingRule"},
}

_EXTRAS = {"boto3": "aws", "botocore": "aws"}


def find(kind: Kind, name: str) -> Any:
    if name not in _PARTS[kind]:
        return _find_installed(kind, name)
    module, _, attribute = _PARTS[kind][name].partition(":")
    try:
        return getattr(import_module(f"rowmill.{module}"), attribute)
    except ModuleNotFoundError as error:
        if extra := _EXTRAS.get(error.name or ""):
            raise RowmillError(f"the {name} {kind} needs an extra: install rowmill[{extra}]") from None
        raise


def built_in(kind: Kind) -> list[str]:
    return list(_PARTS[kind])


def _find_installed(kind: Kind, name: str) -> Any:
    from importlib.metadata import entry_points

    installed = entry_points(group=f"rowmill.{kind}s")
    if name in installed.names:
        return installed[name].load()
    known = {*_PARTS[kind], *installed.names} - {"stdio"}
    what = {"reader": "input format", "writer": "output format"}.get(kind, kind)
    raise UsageError(f"there is no {what} called {name}: {suggestion(name, known)}")
