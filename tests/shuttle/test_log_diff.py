import pytest

from rowmill import UsageError
from rowmill.shuttle.diff import diff_log_schemas, diff_schemas
from tests.support.log_schemas import field, log_schema

A, B, SECRET = field("a"), field("b"), field("a", encrypt=True)


def body(*fields, listed=(), **event):
    return log_schema(body=list(fields), events=[{"key": "p:q", "body": list(listed), **event}])


def number(**settings):
    return body(field("a", "long", **settings))


def verdicts(old, new):
    *changes, revision = diff_log_schemas(old, new | {"revision": 1})
    assert revision.what == "version was 1 revision 0, is 1 revision 1"
    return {change.breaking for change in changes}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (log_schema(), log_schema(A)),
        (log_schema(A, B), log_schema(B, A)),
        (log_schema(A), log_schema(field("a", "fixed string(2)"))),
        (body(A), number()),
        (number(), number(encrypt=True)),
        (log_schema(), log_schema(id="Other")),
        (log_schema(), log_schema(escaping="sentinel")),
        (log_schema(), log_schema(log_key="page")),
        (log_schema(), log_schema(partition="page")),
        (log_schema(), log_schema(time_field="page")),
        (body(SECRET), body()),
        (number(rule="in(1,2)"), number(rule="in(2,3)")),
        (number(), number(rule="$empty")),
        (log_schema(), body()),
    ],
)
def test_a_change_breaks(old, new):
    assert True in verdicts(old, new)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (body(SECRET), body(A)),
        (number(nullable=True), number()),
        (number(), number(rule=">0")),
        (number(rule=">=0"), number(rule=">0")),
        (number(rule="<10"), number(rule="and(<9, >0)")),
        (number(rule="in(1,2)"), number(rule="in(1)")),
        (number(rule="or($empty,>0)"), number(rule=">0")),
        (number(length="~5"), number(length="2~4")),
        (body(A, listed=["a"]), body(A, listed=["a => $word"])),
        (body(rules={"page": "or($empty,$nonempty)"}), body()),
        (log_schema(codes={"c": ["x", "y"]}), log_schema(codes={"c": ["x"]})),
        (log_schema(events=[{"key": "a:b"}, {"key": "a:c"}]), log_schema(events=[{"key": "a:b"}])),
        (body(field("j", "json")), body(field("j", "json", children=[A]))),
    ],
)
def test_a_change_breaks_in_one_direction_only(one, other):
    assert (verdicts(one, other), verdicts(other, one)) == ({True}, {False})


def test_body_fields_may_come_and_go():
    assert verdicts(body(A, listed=["a"]), body(B, listed=["b"])) == {False}


def test_a_change_without_a_higher_revision_is_told():
    changes = diff_log_schemas(body(A), body(A, listed=["a"]))
    assert [(change.breaking, change.what) for change in changes] == [
        (True, "added to event p:q, and older logs lack it: raise the revision"),
        (False, "the revision did not rise, so logs cannot show which they follow"),
    ]
    assert diff_log_schemas(body(A), body(A)) == []


def test_the_two_kinds_of_schema_are_not_compared():
    with pytest.raises(UsageError, match="the new schema is a log schema and the old is not"):
        diff_schemas({"fields": [A]}, log_schema())
