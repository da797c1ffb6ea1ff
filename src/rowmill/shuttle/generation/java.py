"""The Java shuttles: the server's, which needs no library, and Android's, which speaks org.json."""

import html
import json

from rowmill.model.errors import UsageError
from rowmill.shuttle.generation.naming import class_name, event_methods, field_names
from rowmill.shuttle.generation.templating import fill
from rowmill.shuttle.model import LogField, LogSchema

DEFAULT_PACKAGE = "com.skplanet.pdp.sentinel.shuttle"

# A method has 255 parameters with `this`; a class has 65,535 constants, and as many bytes to initialise them.
_MAX_PARAMETERS = 254
_MAX_METHODS = 7000

_KEYWORDS = """
    _ abstract assert boolean break byte case catch char class const continue default do double else enum
    extends false final finally float for goto if implements import instanceof int interface long native new
    null package private protected public return short static strictfp super switch synchronized this throw
    throws transient true try void volatile while
"""
_METHODS = """
    clone equals finalize getClass hashCode notify notifyAll toString wait
    bodyToString clearBody getBody getEscapedValue getNonFiniteFields getSentinelMeta headerToString
    setBodyByJSonString setPublicKey toHBString toJSONObject toJSONString
"""
_SCALARS = {"string": "String", "long": "Long", "double": "Double"}


def files(schema: LogSchema, package: str = DEFAULT_PACKAGE, *, android: bool = False) -> dict[str, str]:
    folders = package.split(".") if package else []
    if not all(folder.isidentifier() and folder not in _KEYWORDS.split() for folder in folders):
        raise UsageError(f"{package!r} is not a Java package: give one like com.example.logs")
    listed = len(schema.encrypted) + sum(field.shape in ("list", "map") for field in schema.body)
    if len(schema.fields) + max(len(schema.events), listed) > _MAX_METHODS:
        raise UsageError(
            f"{schema.id} is too large for a Java class, which has room for about {_MAX_METHODS:,} fields "
            "and events: split the schema"
        )
    name = class_name(schema, ascii_only=True)  # javac finds no other file name in the C locale
    text = fill(
        "java.java.jinja",
        schema,
        {"literal": _literal, "comment": _comment, "type": lambda field: _type(field, android)},
        android=android,
        package=package,
        class_name=name,
        names=setters(schema),
        methods=event_methods(schema),
        max_parameters=_MAX_PARAMETERS,
    )
    return {"/".join([*folders, f"{name}.java"]): text}


def android_files(schema: LogSchema, package: str = DEFAULT_PACKAGE) -> dict[str, str]:
    return files(schema, package, android=True)


def setters(schema: LogSchema) -> dict[str, str]:
    return field_names(schema, {*_KEYWORDS.split(), *_METHODS.split()})


def _type(field: LogField, android: bool) -> str:
    if field.shape == "json":
        return "JSONObject" if android else "Map<String, ?>"
    return {"scalar": "{}", "list": "List<{}>", "map": "Map<String, {}>"}[field.shape].format(
        _SCALARS[field.scalar]
    )


def _literal(value: str | float | None) -> str:
    """In ASCII, so that what is logged does not depend on javac's -encoding."""
    return f"{value}L" if isinstance(value, int) else json.dumps(value)


def _comment(line: str) -> str:
    """Javadoc is HTML in which `@` begins a tag, and javac reads `\\u` even there."""
    text = html.escape(line, quote=False)
    return text.replace("*/", "*&#47;").replace("@", "&#64;").replace("\\u", "&#92;u")
