import json
import os
from pathlib import Path

from rowmill.shuttle.generation.java import DEFAULT_PACKAGE, setters
from rowmill.shuttle.generation.naming import class_name, event_methods
from tests.conftest import missing
from tests.shuttle.generation.edges import Set, SetBodyOf
from tests.shuttle.generation.harness import output, tool

ANDROID_JSON = Path("/usr/share/java/json-android.jar")
QUICK_START = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
IMPORTS = f"import {DEFAULT_PACKAGE}.*;\nimport java.util.*;\n"
MEMBERS = """
    @SafeVarargs @SuppressWarnings("varargs")
    static <T> List<T> list(T... items) { return new ArrayList<>(Arrays.asList(items)); }

    @SuppressWarnings("unchecked")
    static <T> Map<String, T> map(Object... pairs) {
        Map<String, T> map = new LinkedHashMap<>();
        for (int i = 0; i < pairs.length; i += 2) map.put((String) pairs[i], (T) pairs[i + 1]);
        return map;
    }

    static void print(Object text) {
        byte[] bytes = (text + "\\n").getBytes(java.nio.charset.StandardCharsets.UTF_8);
        System.out.write(bytes, 0, bytes.length);
    }
"""
ANDROID_MEMBERS = """
    static org.json.JSONArray array(Object... items) { return new org.json.JSONArray(Arrays.asList(items)); }

    static org.json.JSONObject object(Object... pairs) { return new org.json.JSONObject(map(pairs)); }
"""


def literal(value, containers=("list", "map"), null="null"):
    if isinstance(value, list):
        items = ", ".join(literal(item, containers, null) for item in value)
        return "Collections.singletonList(null)" if items == "null" else f"{containers[0]}({items})"
    if isinstance(value, dict):
        pairs = [literal(part, containers, null) for pair in value.items() for part in pair]
        return f"{containers[1]}({', '.join(pairs)})"
    if value is None:
        return null
    if isinstance(value, float):
        return f'Double.valueOf("{json.dumps(value)}")'
    return f"{value}L" if type(value) is int else json.dumps(value)


def statements_for(schema, case, android):
    names, methods = setters(schema), event_methods(schema)

    def argument(field, value):
        if android and field.shape == "json" and value is not None:
            return literal(value, ("array", "object"), "org.json.JSONObject.NULL")
        return literal(value)

    def call(step):
        if isinstance(step, Set):
            return f"s.{names[step.field.name]}({argument(*step)});"
        if isinstance(step, SetBodyOf):
            fields = (schema.fields[name] for name in step.event.body)
            return f"s.{methods[step.event.key]}({', '.join(map(argument, fields, step.values))});"
        return "s.clearBody();"

    return " ".join(map(call, case))


def javac(folder, statements, android, members=""):
    """The command that builds the folder's shuttles with a program of these statements."""
    if android and not ANDROID_JSON.exists():
        missing("Android's org.json is not installed (Debian: libandroid-json-org-java)")
    members += MEMBERS + ANDROID_MEMBERS * android
    main = f"public static void main(String[] arguments) throws Exception {{\n{statements}\n}}"
    (folder / "Main.java").write_text(f"{IMPORTS}public class Main {{\n{members}\n{main}\n}}\n", "utf-8")
    flags = ["-encoding", "UTF-8", "--release", "8", "-Xlint:all,-options,-path", "-Werror"]
    sources = sorted(folder.rglob("*.java"))
    return [tool("javac"), *(f"-J{flag}" for flag in QUICK_START), *flags, *_path(folder, android), *sources]


def execute(folder, statements, android, members=""):
    output(*javac(folder, statements, android, members))
    return output(tool("java"), *QUICK_START, *_path(folder, android), "Main")


def _path(folder, android):
    return ["-cp", os.pathsep.join(map(str, [folder, *[ANDROID_JSON] * android]))]


def run(suite, folder, android=False):
    name = class_name(suite.schema, ascii_only=True)
    show = 'print(s); print(s.toJSONString()); print(String.join(",", s.getNonFiniteFields()));'
    cases = (
        f"static void case{n}({name} s) {{ {statements_for(suite.schema, case, android)} {show} }}\n"
        for n, case in enumerate(suite.cases)
    )
    calls = "\n".join(f"case{n}(new {name}());" for n in range(len(suite.cases)))
    return execute(folder, calls, android, "".join(cases))
