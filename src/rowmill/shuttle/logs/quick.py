"""Proves the usual logs good, in code that is compiled once for each event.

It gives None for anything else, and `Verifier` has the last word. The code holds no text of the schema:
fields are numbered, and names and checks are bound as constants.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Raw

from rowmill.model import values
from rowmill.shuttle import wire
from rowmill.shuttle.logs import forms
from rowmill.shuttle.logs.demands import Demand, Demands, Key
from rowmill.shuttle.logs.types import MAX_LONG, MIN_LONG
from rowmill.shuttle.logs.verifier import holds_token
from rowmill.shuttle.model import BODY, WIRE_BODY, LogField, LogSchema
from rowmill.support.patterns import MatchTimeout

MAX_METAS = 100
"""Spellings of a log's own metadata that are remembered as right."""

_SCALARS: dict[str, Any] = {
    "string": str,
    "long": Annotated[int, Meta(ge=MIN_LONG, le=MAX_LONG)],
    "double": float,
}
_NO_META = Raw(b"null")
_ENVELOPE_META = b'{"_$schemaId":%b,"_$encryptionFields":%b,"_$fieldOrder":%b}'
_encode = msgspec.json.Encoder(order="deterministic").encode


class Quick:
    """A good log comes out as its TSV line, or as a record."""

    def __init__(self, schema: LogSchema, demands: Demands, as_lines: bool) -> None:
        self._schema, self._demands, self._as_lines = schema, demands, as_lines
        self._variables = {field.name: f"log.h{index}" for index, field in enumerate(schema.header)}
        self._variables |= {field.name: f"body.b{index}" for index, field in enumerate(schema.body)}
        self._constants: dict[str, Any] = {}
        self._events: dict[Key, Callable[[Any], Any]] = {}
        self._metas: set[bytes] = set()
        self._forms: list[Callable[[bytes], Any]] = []
        with suppress(ValueError):  # msgspec takes no name with a quote, backslash or control character
            self._forms = self._decoders()
        fields = schema.fields
        key = "".join(f"{self._cell(fields[name])}, " for name in schema.log_key if schema.events)
        events, learn = self._bind(self._events), self._bind(self._learn)
        self._judge = self._compile([f"key = ({key})", f"return ({events}.get(key) or {learn}(key))(log)"])

    def __call__(self, texts: list[bytes]) -> list[Any]:
        results: list[Any] = []
        judge, (decode, *others) = self._judge, self._forms or [_never]
        rest = iter(texts)
        while True:
            try:
                results.extend(map(judge, map(decode, rest)))
            except MatchTimeout:
                results.append(None)
            except (ValueError, RecursionError):
                results.append(None)
                for other in others:
                    with suppress(ValueError, RecursionError, MatchTimeout):
                        results[-1] = judge(other(texts[len(results) - 1]))
                        others[others.index(other)], decode = decode, other
                        break
            else:
                return results

    def _decoders(self) -> list[Callable[[bytes], Any]]:
        """One for each form. It raises ValueError for what is not plainly that."""
        schema = self._schema
        in_body = [
            (f"b{n}", field.name, _body_type(field) | None, None) for n, field in enumerate(schema.body)
        ]
        body = _struct(in_body)
        header = [(f"h{n}", field.name, _header_type(field), None) for n, field in enumerate(schema.header)]
        header.append(("body", WIRE_BODY, body, msgspec.field(default_factory=body)))
        plain = _struct(header)
        decode_body, decode_json, decode_envelope = (
            msgspec.json.Decoder(kind, float_hook=values.read_float).decode
            for kind in (
                body,
                _struct([*header, ("meta", forms.META, Raw, _NO_META)]),
                _struct(
                    [("log", forms.PROPERTIES, plain, msgspec.NODEFAULT)]
                    + [(f"m{n}", name, Raw, _NO_META) for n, name in enumerate(forms.META_KEYS)]
                ),
            )
        )
        numbers = [(n, field.scalar) for n, field in enumerate(schema.header) if field.scalar != "string"]
        decode_number = {name: msgspec.json.Decoder(kind).decode for name, kind in _SCALARS.items()}
        metas, escapes = self._metas, schema.escaping == "reversible"

        def from_json(text: bytes) -> Any:
            log = decode_json(text)
            if (meta := bytes(log.meta)) not in metas:
                self._check_meta(meta)
            return log

        def from_envelope(text: bytes) -> Any:
            envelope = decode_envelope(text)
            if (meta := _ENVELOPE_META % (envelope.m0, envelope.m2, envelope.m3)) not in metas:
                self._check_meta(meta)
            return envelope.log

        def from_tsv(text: bytes) -> Any:
            head, _, tail = text.decode().rpartition("\t")
            cells: list[Any] = head.split("\t")
            if (
                len(cells) != len(schema.header)
                or (escapes and "\\" in head)
                or (head[:1] in "{[ \t" and not forms.is_tsv(text))
            ):
                raise ValueError
            for index, scalar in numbers:
                if cell := cells[index]:
                    if cell != cell.strip():
                        raise ValueError
                    cells[index] = decode_number[scalar](cell)
            return plain(*cells, decode_body(tail))

        return [from_json, from_envelope, from_tsv]

    def _check_meta(self, meta: bytes) -> None:
        try:
            forms.check_meta(said := values.decode(meta) or {}, self._schema)
        except forms.BadLog:
            raise ValueError from None
        marks = said.get("_$encryptionFields")
        if isinstance(marks, list) and any(name not in self._schema.encrypted for name in marks):
            raise ValueError  # the log may be of a newer revision, which marks more
        if len(self._metas) < MAX_METAS:
            self._metas.add(meta)

    def _learn(self, key: Key) -> Callable[[Any], Any]:
        if (demands := self._demands.of(key)) is None:
            return _nothing
        fields = [each.field for each in demands if each.in_body]
        code = ["body = log.body"]
        code += [
            f"if not {self._variables[field.name]}: {self._variables[field.name]} = None"
            for field in fields
            if field.shape in ("list", "map")
        ]
        conditions = [self._condition(demand) for demand in demands]
        conditions += [
            f"{self._variables[each.name]} is None" for each in self._schema.body if each not in fields
        ]
        code += [f"if not ({condition}): return None" for condition in conditions if condition]
        code += self._line(fields) if self._as_lines else self._record(fields)
        return self._events.setdefault(key, self._compile(code))

    def _condition(self, demand: Demand) -> str:
        field, value = demand.field, self._variables[demand.field.name]
        tests = [f"not {self._bind(holds_token)}({value})"] if field.encrypt else []
        for check in demand.checks:
            others = "".join(f", {self._variables[name]}" for name in check.reads)
            tests.append(f"{self._bind(check.test)}({value}{others})")
        present = self._present(field)
        if demand.may_be_empty:
            return f"not {present} or {' and '.join(tests)}" if tests else ""
        passes = " and ".join([present, *tests])
        if demand.judges_empty:
            empty = " and ".join(test.replace(f"({value}", "(None", 1) for test in tests) or "True"
            passes = f"({passes}) or (not {present} and {empty})"
        return f"{value} is None or {passes}" if demand.may_be_absent else passes

    def _present(self, field: LogField) -> str:
        value = self._variables[field.name]
        if field.shape == "scalar" and field.scalar == "string":
            return value
        return f"({value} is not None)" if value.startswith("body") else f"({value} not in (None, ''))"

    def _cell(self, field: LogField) -> str:
        value = self._variables[field.name]
        if field.scalar == "double":
            return f"{self._bind(wire.cell_text)}({value})"
        return (
            f"({value} or '')" if field.scalar == "string" else f"('' if {value} is None else f'{{{value}}}')"
        )

    def _line(self, fields: list[LogField]) -> list[str]:
        schema, code = self._schema, []
        sentinel = schema.escaping == "sentinel"
        escape = self._bind(wire.escape_as_sentinel if sentinel else wire.escape)
        for field in fields:
            value = self._variables[field.name]
            if field.shape == "json" or field.scalar == "double":
                spell = wire.double_text if field.shape == "scalar" else wire.json_text
                code.append(
                    f"if {value} is not None: {value} = {self._bind(Raw)}({self._bind(spell)}({value}))"
                )
            elif sentinel and field.type == "string":
                code.append(f"if {value}: {value} = {escape}({value})")
        return [
            *code,
            f"cells = ({''.join(f'{self._cell(field)}, ' for field in schema.header)}'')",
            "text = ''.join(cells)",
            f"if not text.isprintable() or '\\\\' in text: cells = map({escape}, cells)",
            f"return '\\t'.join(cells).encode() + {self._bind(_encode)}(body)",
        ]

    def _record(self, fields: list[LogField]) -> list[str]:
        header = "".join(
            f"{self._bind(field.name)}: {self._variables[field.name]} if {self._present(field)} else None, "
            for field in self._schema.header
        )
        body = [
            (self._bind(each.name), self._variables[each.name])
            for each in self._schema.body
            if each in fields
        ]
        return [
            "kept = {}",
            *(f"if {value} is not None: kept[{name}] = {value}" for name, value in body),
            f"return {{{header}{BODY!r}: kept}}",
        ]

    def _bind(self, constant: object) -> str:
        self._constants[name := f"c{len(self._constants)}"] = constant
        return name

    def _compile(self, lines: list[str]) -> Callable[[Any], Any]:
        made: dict[str, Callable[[Any], Any]] = {}
        exec("\n    ".join(["def judge(log):", *lines]), self._constants, made)
        return made["judge"]


def _struct(members: list[tuple[str, str, Any, Any]]) -> Any:
    """Define a Struct from each member's attribute, name in JSON, type and default."""
    return msgspec.defstruct(
        "Log",
        [(attribute, kind, default) for attribute, _, kind, default in members],
        rename={attribute: name for attribute, name, _, _ in members},
        forbid_unknown_fields=True,
        omit_defaults=True,
        gc=False,
    )


def _header_type(field: LogField) -> Any:
    return str | None if field.scalar == "string" else _SCALARS[field.scalar] | Literal[""] | None


def _body_type(field: LogField) -> Any:
    scalar = _SCALARS[field.scalar]
    item = scalar | None
    return {"scalar": scalar, "list": list[item], "map": dict[str, item], "json": dict[str, Any]}[field.shape]  # type: ignore[valid-type]


def _never(_text: bytes) -> Any:
    raise ValueError


def _nothing(_log: Any) -> None:
    return None
