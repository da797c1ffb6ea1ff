import math
import shutil

import pytest

from rowmill.shuttle.generation.naming import class_name, event_methods
from rowmill.shuttle.generation.swift import setters
from tests.shuttle.generation.edges import Set, SetBodyOf
from tests.shuttle.generation.harness import output


def literal(value, untyped=False):
    if isinstance(value, list):
        return f"[{', '.join(literal(item, untyped) for item in value)}]" + " as [Any?]" * untyped
    if isinstance(value, dict):
        members = ", ".join(f"{literal(key)}: {literal(item, untyped)}" for key, item in value.items())
        return f"[{members or ':'}]" + " as [String: Any?]" * untyped
    if isinstance(value, str):
        # A String cannot hold a lone surrogate: it is repaired as it is made.
        codes = (0xFFFD if "\ud800" <= c <= "\udfff" else ord(c) for c in value)
        return '"' + "".join(f"\\u{{{code:x}}}" for code in codes) + '"'
    if isinstance(value, float):
        return (
            value.hex()
            if math.isfinite(value)
            else str(value).replace("inf", "Double.infinity").replace("nan", "Double.nan")
        )
    return "nil" if value is None else str(value).lower()


def swiftc(folder, statements):
    """The command that builds the folder's shuttles with a program of these statements. Run it there."""
    compiler = shutil.which("swiftc") or pytest.skip("swiftc is not installed")
    (folder / "main.swift").write_text(f"import Foundation\n{statements}\n", "utf-8")
    sources = sorted(path.name for path in folder.glob("*.swift"))
    return [compiler, "-swift-version", "6", "-warnings-as-errors", "-wmo", *sources, "-o", "main"]


def execute(folder, statements):
    output(*swiftc(folder, statements), cwd=folder)
    return output(folder / "main")


def run(suite, folder):
    schema = suite.schema
    names, methods = setters(schema), event_methods(schema)

    def argument(name, value):
        return literal(value, schema.fields[name].shape == "json")

    def call(step):
        if isinstance(step, Set):
            return f"s.{names[step.field.name]}({argument(step.field.name, step.value)})"
        if isinstance(step, SetBodyOf):
            pairs = zip(step.event.body, step.values, strict=True)
            return (
                f"s.{methods[step.event.key]}({', '.join(f'{names[k]}: {argument(k, v)}' for k, v in pairs)})"
            )
        return "s.clearBody()"

    attempt = "try! " if schema.partition else ""
    show = f"""func show(_ calls: ({class_name(schema)}) -> Void) {{
        let s = {class_name(schema)}()
        calls(s)
        print({attempt}s.toString())
        print({attempt}s.toJSONString())
        print(s.getNonFiniteFields().joined(separator: ","))
    }}\n"""
    return execute(
        folder, show + "\n".join(f"show {{ s in {'; '.join(map(call, case))} }}" for case in suite.cases)
    )
