import pytest
from msgspec.structs import replace

from rowmill.model.errors import UsageError
from rowmill.shuttle.generation import generate_shuttle, render
from rowmill.shuttle.model import Event, LogField
from tests.shuttle.generation.drivers import java
from tests.shuttle.generation.edges import EDGES, SUITES
from tests.shuttle.generation.harness import output, tool


def test_class_is_in_its_packages_folder():
    assert list(render(EDGES, "java")) == ["com/skplanet/pdp/sentinel/shuttle/EdgesSentinelShuttle.java"]
    [(path, text)] = render(EDGES, "android", "com.example").items()
    assert path == "com/example/EdgesSentinelShuttle.java"
    assert "\npackage com.example;\n" in text


@pytest.mark.parametrize("package", ["com..a", "com.new", "../a", "a-b", "a; import b"])
def test_bad_package_is_refused(package):
    with pytest.raises(UsageError, match="is not a Java package"):
        render(EDGES, "java", package)


def test_schema_too_large_for_a_class_is_refused():
    body = tuple(LogField(f"f{n}", "long") for n in range(7000))
    with pytest.raises(UsageError, match="too large for a Java class"):
        render(replace(EDGES, body=body, events=()), "java")


def test_event_with_too_many_fields_takes_them_by_setters():
    body = tuple(LogField(f"f{n}", "long") for n in range(255))
    event = Event(("a", "b"), tuple(field.name for field in body))
    [text] = render(replace(EDGES, body=body, events=(event,)), "java").values()
    assert "setBodyOfa__b() {" in text
    assert "chain their setters" in text


def test_server_shuttle_says_that_it_leaves_encryption_to_convert():
    [text] = render(EDGES, "java").values()
    assert "leaves encryption to {@code rowmill shuttle convert}" in text


def test_any_description_is_valid_javadoc(tmp_path):
    [path] = generate_shuttle(SUITES["hostile-body"].schema, "java", tmp_path)
    checks = ["-Xdoclint:all,-missing", "-Werror"]
    assert output(tool("javac"), "-encoding", "UTF-8", *checks, path) == b""


def test_renamed_members_and_subclasses_change_nothing_and_errors_are_thrown(tmp_path):
    [path] = generate_shuttle(EDGES, "android", tmp_path)
    path.write_text(path.read_text("utf-8").replace(" url(", " a(").replace("nonFinite", "b"), "utf-8")
    printed = java.execute(
        tmp_path,
        """
        EdgesSentinelShuttle s = new EdgesSentinelShuttle() { String added = "x"; }.a("u");
        print(s);
        try { s.extra(object("at", new Date())); }
        catch (IllegalArgumentException e) { print(e.getMessage()); }
        """,
        android=True,
    )
    assert printed.decode().splitlines() == [
        f"u\t{EDGES.log_version}\t\t\t\t\t\t\t{{}}",
        "extra holds a value that JSON has no type for.",
    ]


def test_a_long_of_any_number_class_keeps_its_digits(tmp_path):
    generate_shuttle(EDGES, "java", tmp_path)
    printed = java.execute(
        tmp_path,
        """
        Object[] numbers = {
            new java.math.BigDecimal("1234567890123456789"), new java.math.BigDecimal("2.50"),
            new java.util.concurrent.atomic.AtomicLong(-9007199254740993L)};
        print(new EdgesSentinelShuttle().extra(Collections.singletonMap("n", numbers)).bodyToString());
        """,
        android=False,
    )
    assert printed == b'{"extra":{"n":[1234567890123456789,2.5,-9007199254740993]}}\n'
