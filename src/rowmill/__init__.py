"""rowmill: every record is delivered, or is set aside with its line and the reason."""

from importlib import import_module
from typing import TYPE_CHECKING

from rowmill.version import __version__ as __version__

if TYPE_CHECKING:
    from rowmill.descriptors.source import descriptor as descriptor
    from rowmill.engine.infer import infer_schema as infer_schema
    from rowmill.engine.peek.peeking import peek as peek
    from rowmill.engine.pipeline import Pipeline as Pipeline
    from rowmill.engine.pipeline import check as check
    from rowmill.engine.pipeline import load as load
    from rowmill.engine.pipeline import route as route
    from rowmill.engine.pipeline_file import read_pipeline as read_pipeline
    from rowmill.engine.reading import read as read
    from rowmill.engine.repair import export_rejects as export_rejects
    from rowmill.engine.state import reset_state as reset_state
    from rowmill.engine.state import show_state as show_state
    from rowmill.lookups.enrich import enrich as enrich
    from rowmill.lookups.loading import get_lookup as get_lookup
    from rowmill.lookups.loading import load_lookup as load_lookup
    from rowmill.matching.running import index_reference as index_reference
    from rowmill.matching.running import match as match
    from rowmill.matching.step import match_step as match_step
    from rowmill.model.errors import RowmillError as RowmillError
    from rowmill.model.errors import UsageError as UsageError
    from rowmill.model.report import Report as Report
    from rowmill.shuttle.diff import diff_schemas as diff_schemas
    from rowmill.shuttle.generation import generate_shuttle as generate_shuttle
    from rowmill.shuttle.logs.step import log_step as log_step
    from rowmill.shuttle.running import convert_logs as convert_logs
    from rowmill.shuttle.running import decrypt_logs as decrypt_logs
    from rowmill.shuttle.running import verify_logs as verify_logs
    from rowmill.steps.check import validate as validate
    from rowmill.steps.distinct import distinct as distinct
    from rowmill.steps.encryption import decrypt as decrypt
    from rowmill.steps.encryption import encrypt as encrypt
    from rowmill.steps.expressions import assert_that as assert_that
    from rowmill.steps.expressions import derive as derive
    from rowmill.steps.expressions import filter as filter
    from rowmill.steps.fields import rename as rename
    from rowmill.steps.fields import select as select
    from rowmill.steps.python import apply as apply
    from rowmill.steps.python import rowfilter as rowfilter
    from rowmill.steps.senzing import senzing as senzing
    from rowmill.steps.source_column import source_column as source_column
    from rowmill.steps.units import convert as convert
    from rowmill.steps.unnesting import explode as explode
    from rowmill.steps.unnesting import flatten as flatten

# Imported on first use, so that the command starts quickly.
_HOMES = {
    "Pipeline": "engine.pipeline",
    "Report": "model.report",
    "RowmillError": "model.errors",
    "UsageError": "model.errors",
    "apply": "steps.python",
    "distinct": "steps.distinct",
    "assert_that": "steps.expressions",
    "check": "engine.pipeline",
    "convert": "steps.units",
    "convert_logs": "shuttle.running",
    "decrypt_logs": "shuttle.running",
    "decrypt": "steps.encryption",
    "derive": "steps.expressions",
    "descriptor": "descriptors.source",
    "diff_schemas": "shuttle.diff",
    "encrypt": "steps.encryption",
    "enrich": "lookups.enrich",
    "explode": "steps.unnesting",
    "export_rejects": "engine.repair",
    "filter": "steps.expressions",
    "flatten": "steps.unnesting",
    "generate_shuttle": "shuttle.generation",
    "get_lookup": "lookups.loading",
    "index_reference": "matching.running",
    "infer_schema": "engine.infer",
    "load": "engine.pipeline",
    "load_lookup": "lookups.loading",
    "log_step": "shuttle.logs.step",
    "match": "matching.running",
    "match_step": "matching.step",
    "peek": "engine.peek.peeking",
    "read": "engine.reading",
    "read_pipeline": "engine.pipeline_file",
    "rename": "steps.fields",
    "reset_state": "engine.state",
    "route": "engine.pipeline",
    "rowfilter": "steps.python",
    "select": "steps.fields",
    "source_column": "steps.source_column",
    "senzing": "steps.senzing",
    "show_state": "engine.state",
    "validate": "steps.check",
    "verify_logs": "shuttle.running",
}

if not TYPE_CHECKING:
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'rowmill' has no attribute {name!r}")
        import_module("rowmill.support.threads").import_standard_executor()
        return import_module("rowmill.config.registry").import_part(_HOMES[name], name, f"rowmill.{name}")

    def __dir__() -> list[str]:
        return [*_HOMES, "__version__"]
