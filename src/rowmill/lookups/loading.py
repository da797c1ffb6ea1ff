"""Lookups for programs: load one, and get a row from one."""

from typing import Any

from rowmill.engine.pipeline import Inputs, Pipeline, make_route
from rowmill.engine.routes import Route
from rowmill.lookups.model import LoadOptions, checked_name
from rowmill.lookups.store import Store
from rowmill.model.errors import UsageError
from rowmill.model.report import Report
from rowmill.support.location import Location


def lookup_route(name: str, to: str | None, settings: dict[str, Any]) -> Route:
    """Takes its own options out of `settings`."""
    own = (*LoadOptions.__struct_fields__, "dry_run", "pause")
    options = {option: settings.pop(option) for option in own if option in settings}
    if sum(map(bool, (options.get("types"), options.get("detect_types"), settings.get("schema")))) > 1:
        raise UsageError("give only one of --types, --detect-types and --schema")
    if to is None:
        return make_route(f"lookup:{checked_name(name)}", **options)
    if not Location(to).scheme.startswith("devo"):
        raise UsageError("--to takes a devo://, devo+tcp:// or devo+https:// URL")
    return make_route(to, lookup=name, **options)


def load_lookup(name: str, inputs: Inputs, *, to: str | None = None, **settings: Any) -> Report:
    """Load a local lookup, or send one `to` Devo. The settings are the flags of `rowmill lookup load`."""
    return Pipeline(inputs, lookup_route(name, to, settings), **settings).run()


def get_lookup(name: str, key: object, *, ignore_case: bool = False) -> dict[str, Any] | None:
    """The row with this key, or of the narrowest network that holds this address; None if there is none."""
    with Store(name) as store:
        return store.get(key, ignore_case=ignore_case)
