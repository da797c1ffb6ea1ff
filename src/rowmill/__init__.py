"""rowmill: every record is delivered, or is set aside with its line and the reason."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

if TYPE_CHECKING:
    from rowmill.core.errors import RowmillError as RowmillError
    from rowmill.core.errors import UsageError as UsageError
    from rowmill.core.report import Report as Report
    from rowmill.engine.pipeline import Pipeline as Pipeline
    from rowmill.engine.pipeline import check as check
    from rowmill.engine.pipeline import load as load
    from rowmill.steps.senzing import senzing as senzing

# Imported on first use, so that the command starts quickly.
_HOMES = {
    "Pipeline": "engine.pipeline",
    "Report": "core.report",
    "RowmillError": "core.errors",
    "UsageError": "core.errors",
    "check": "engine.pipeline",
    "load": "engine.pipeline",
    "senzing": "steps.senzing",
}

if not TYPE_CHECKING:
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'rowmill' has no attribute {name!r}")
        return getattr(import_module(f"rowmill.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return [*_HOMES, "__version__"]
