import json

from rowmill.shuttle.generation.javascript import accessors
from rowmill.shuttle.generation.naming import class_name, event_methods
from tests.shuttle.generation.edges import Set, SetBodyOf
from tests.shuttle.generation.harness import output, tool


def literal(value):
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"[{json.dumps(key)}]: {literal(item)}" for key, item in value.items()) + "}"
    return f"{value}n" if isinstance(value, int) and abs(value) >= 2**53 else json.dumps(value)


def program(suite):
    """It is TypeScript too."""
    names, methods = accessors(suite.schema), event_methods(suite.schema)

    def call(step):
        if isinstance(step, Set):
            return f".set{names[step.field.name]}({literal(step.value)})"
        if isinstance(step, SetBodyOf):
            return f".{methods[step.event.key]}({', '.join(map(literal, step.values))})"
        return ".clearBody()"

    cases = "".join(f"  new Shuttle(){''.join(map(call, case))},\n" for case in suite.cases)
    return f"""import Shuttle from "./{class_name(suite.schema)}.mjs";
for (const s of [\n{cases}]) console.log([s, s.toJSONString(), s.getNonFiniteFields()].join("\\n"));
"""


def run(suite, folder):
    (folder / "main.mjs").write_text(program(suite), "utf-8")
    return output(tool("node"), "--disallow-code-generation-from-strings", folder / "main.mjs")
