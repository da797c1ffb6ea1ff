import sys

from rowmill.shuttle.generation.naming import class_name, event_methods
from rowmill.shuttle.generation.python import setters
from tests.shuttle.generation.edges import Set, SetBodyOf
from tests.shuttle.generation.harness import output


def program(suite, module):
    names, methods = setters(suite.schema), event_methods(suite.schema)

    def call(step):
        if isinstance(step, Set):
            return f"s.{names[step.field.name]}({step.value!a})"
        return (
            f"s.{methods[step.event.key]}(*{step.values!a})"
            if isinstance(step, SetBodyOf)
            else "s.clearBody()"
        )

    lines = ["from math import inf, nan", f"from {module} import {class_name(suite.schema)} as Shuttle"]
    for case in suite.cases:
        lines += ["s = Shuttle()", *map(call, case)]
        lines.append("print(s, s.toJSONString(), ','.join(s.getNonFiniteFields()), sep='\\n')")
    return "\n".join(lines)


def run(suite, folder):
    (module,) = folder.glob("*_sentinel_shuttle.py")
    (folder / "main.py").write_text(program(suite, module.stem), "utf-8")
    return output(sys.executable, "-S", "-X", "utf8", "-W", "error", folder / "main.py")  # -S: no libraries
