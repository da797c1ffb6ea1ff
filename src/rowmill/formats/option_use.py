"""Which reading options each kind of input uses."""

from collections.abc import Iterable

from rowmill.formats.base import ReadOptions
from rowmill.model.errors import UsageError

_TEXT = {"format", "encoding", "max_record_bytes"}
_TABLE = {"format", "header_row", "skip_footer"}
_CSV = _TEXT | _TABLE | {"separator", "quote", "escape", "keep_padding", "keep_formulas", "multiline"}
_LINES = _TEXT | {"max_depth"}

_KINDS: dict[str, tuple[str, set[str]]] = {
    "csv": ("CSV", _CSV),
    "tsv": ("TSV", _CSV),
    "json": ("JSON", _LINES | {"records_key"}),
    "jsonl": ("JSON Lines", _LINES),
    "fixed": ("fixed-width text", _TEXT | _TABLE | {"keep_padding"}),
    "lines": ("text lines", _TEXT | _TABLE | {"pattern"}),
    "xml": ("XML", _LINES | {"records_key"}),
    "logs": ("logs", _LINES),
    "parquet": ("Parquet", {"format"}),
    **dict.fromkeys(["arrow", "arrows"], ("Arrow", {"format"})),
    "avro": ("Avro", {"format"}),
    **dict.fromkeys(["xlsx", "xlsb", "xltx", "xls", "ods"], ("a workbook", _TABLE | {"sheet"})),
    "queue": ("a queue", _LINES),
    "lookup": ("a lookup", set()),
    "database": ("a database", set()),
    "object": ("an input that is a Python object", set()),
}
"""For each kind of input, its name in a message and the options that it uses."""

_FOR_ANY_INPUT = {"max_columns", "http_header", "members"}


def require_use(options: ReadOptions, input_kinds: Iterable[str | None]) -> None:
    """Raises `UsageError` if an option is set that no input of these kinds uses. None is an unknown kind."""
    defaults = ReadOptions()
    names = [name for name in ReadOptions.__struct_fields__ if name not in _FOR_ANY_INPUT]
    if not (chosen := [name for name in names if getattr(options, name) != getattr(defaults, name)]):
        return
    kinds = []
    for kind in dict.fromkeys(input_kinds):
        if kind is None or kind not in _KINDS:
            return
        kinds.append(_KINDS[kind])
    for name in chosen:
        if kinds and not any(name in used for _, used in kinds):
            flag = name.replace("_", "-")
            described = " or ".join(dict.fromkeys(description for description, _ in kinds))
            raise UsageError(f"--{flag} does not apply to {described}: leave it out", flag)
