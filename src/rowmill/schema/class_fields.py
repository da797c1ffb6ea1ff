"""The fields of a dataclass, a msgspec Struct or a pydantic model, in one form. pydantic is not imported."""

import dataclasses
from collections.abc import Callable
from typing import Any, get_type_hints

from msgspec import NODEFAULT, Struct, structs

from rowmill.model.errors import UsageError

_EMPTY_FACTORIES = (list, dict, tuple, str, int, float, bool)
_VALIDATORS = ("validators", "field_validators", "root_validators", "model_validators")
_PYDANTIC_DEFAULTS = {"allow_inf_nan": True, "str_max_length": None} | dict.fromkeys(
    ["strict", "str_strip_whitespace", "str_to_lower", "str_to_upper", "str_min_length"], False
)
"""The settings of a model that would check or change values, each with the value at which it does not."""


class ClassField(Struct, frozen=True):
    name: str
    annotation: Any
    default: Any
    """NODEFAULT if it has none."""
    alias: str | None = None
    metadata: tuple[Any, ...] = ()
    """What pydantic has taken out of the annotation."""


def is_record_class(kind: Any) -> bool:
    return isinstance(kind, type) and (
        issubclass(kind, Struct) or dataclasses.is_dataclass(kind) or hasattr(kind, "__pydantic_fields__")
    )


def forbids_extras(kind: Any) -> bool:
    if issubclass(kind, Struct):
        return bool(kind.__struct_config__.forbid_unknown_fields)
    return _pydantic_config(kind).get("extra") == "forbid"


def fields_of(kind: Any) -> list[ClassField]:
    """Return a class's fields. Raises `UsageError` if it has code or settings that a check would not run."""
    if not is_record_class(kind):
        raise UsageError(f"{kind.__name__} is not a dataclass, a msgspec Struct or a pydantic model")
    if hasattr(kind, "__post_init__"):
        raise unsupported(kind.__name__, "__post_init__")
    try:
        if hasattr(kind, "__pydantic_fields__"):
            return _of_pydantic(kind)
        return _of_struct(kind) if issubclass(kind, Struct) else _of_dataclass(kind)
    except NameError as error:
        raise UsageError(f"{kind.__name__} has an annotation that cannot be resolved: {error}") from None


def unsupported(owner: str, what: str) -> UsageError:
    return UsageError(
        f"{owner}: a schema cannot honour {what}. Take it out, and do its work in a rowmill.apply step"
    )


def _of_dataclass(kind: Any) -> list[ClassField]:
    hints, fields = get_type_hints(kind, include_extras=True), []
    for field in dataclasses.fields(kind):
        default = NODEFAULT if field.default is dataclasses.MISSING else field.default
        if field.default_factory is not dataclasses.MISSING:
            default = _made_by(field.default_factory, kind, field.name)
        fields.append(ClassField(field.name, hints[field.name], default))
    return fields


def _of_struct(kind: Any) -> list[ClassField]:
    for setting in ("tag", "array_like"):
        if getattr(kind.__struct_config__, setting) not in (None, False):
            raise unsupported(kind.__name__, setting)
    fields = []
    for field in structs.fields(kind):
        has_factory = field.default_factory is not NODEFAULT
        default = _made_by(field.default_factory, kind, field.name) if has_factory else field.default
        fields.append(ClassField(field.name, field.type, default, field.encode_name))
    return fields


def _of_pydantic(kind: Any) -> list[ClassField]:
    _refuse_pydantic_code(kind)
    fields = []
    for name, field in kind.__pydantic_fields__.items():
        alias = field.validation_alias or field.alias
        if not isinstance(alias, str | None):
            raise unsupported(f"{kind.__name__}.{name}", type(alias).__name__)
        default = NODEFAULT if field.is_required() else field.default
        if field.default_factory is not None:
            default = _made_by(field.default_factory, kind, name)
        fields.append(ClassField(name, field.annotation, default, alias, tuple(field.metadata)))
    return fields


def _refuse_pydantic_code(kind: Any) -> None:
    for group in _VALIDATORS:
        for name in getattr(kind.__pydantic_decorators__, group):
            raise unsupported(kind.__name__, f"the validator {name}")
    for name in ("model_post_init", "__init__", "__get_pydantic_core_schema__"):
        own = [base for base in kind.__mro__[:-1] if not base.__module__.startswith("pydantic.")]
        methods = [vars(base)[name] for base in own if name in vars(base)]
        # pydantic itself gives a dataclass its __init__, and a model with private attributes a hook.
        is_generated = name == "__init__" and dataclasses.is_dataclass(kind)
        if not is_generated and any(not each.__module__.startswith("pydantic.") for each in methods):
            raise unsupported(kind.__name__, name)
    if getattr(kind, "__pydantic_root_model__", False):
        raise unsupported(kind.__name__, "RootModel")
    for setting, default in _PYDANTIC_DEFAULTS.items():
        if _pydantic_config(kind).get(setting) not in (None, default):
            raise unsupported(kind.__name__, setting)


def _pydantic_config(kind: Any) -> dict[str, Any]:
    return getattr(kind, "model_config", None) or getattr(kind, "__pydantic_config__", {})


def _made_by(factory: Callable[[], Any], kind: type, name: str) -> Any:
    """Another factory, such as `uuid4`, may give each record its own value."""
    if getattr(factory, "__origin__", factory) not in _EMPTY_FACTORIES:
        what = f"the default_factory {getattr(factory, '__name__', factory)}"
        raise unsupported(f"{kind.__name__}.{name}", what)
    return factory()
