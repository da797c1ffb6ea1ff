import pytest
from hypothesis import given
from hypothesis import strategies as st

from rowmill.shuttle.generation.naming import capitalised, class_name, event_methods, field_names
from rowmill.shuttle.model import Event, LogField, LogSchema


def named(names, **settings):
    schema = LogSchema("Shop", "1", tuple(LogField(name, "string") for name in names))
    return list(field_names(schema, {"class"}, **settings).values())


@pytest.mark.parametrize(
    ("names", "identifiers"),
    [
        (["page_id", "Page_id", "_id"], ["page_id", "Page_id", "_id"]),
        (["class", "class_"], ["class_", "class__2"]),
        (["a b", "a-b", "a_b_2"], ["a_b", "a_b_2", "a_b_2_2"]),
        (
            ["1st", "__proto__", "setBodyOfx", "$"],
            ["field_1st", "field__proto__", "field_setBodyOfx", "field_"],
        ),
        (["상품 이름", "ﬁ", "fi"], ["상품_이름", "fi", "fi_2"]),
    ],
)
def test_a_name_changes_only_as_much_as_it_must(names, identifiers):
    assert named(names) == identifiers


@given(
    st.lists(st.text(min_size=1, max_size=3) | st.text("aA_ 2", min_size=1, max_size=3), unique=True),
    st.sampled_from([str, capitalised]),
    st.booleans(),
)
def test_identifiers_are_valid_and_distinct_and_survive_an_appended_field(names, spell, ascii_only):
    identifiers = named(names, spell=spell, ascii_only=ascii_only)
    assert all(word.isidentifier() and (word.isascii() or not ascii_only) for word in identifiers)
    assert len(set(identifiers)) == len(names)
    assert named(names[:-1], spell=spell, ascii_only=ascii_only) == identifiers[:-1]


@pytest.mark.parametrize(
    ("schema_id", "stem"),
    [("Shop", "Shop"), ("my shop-app", "MyShopApp"), ("11st", "Log11st"), ("../", "Log"), ("상점", "상점")],
)
def test_the_class_is_named_for_the_id(schema_id, stem):
    assert class_name(LogSchema(schema_id, "1", ())) == f"{stem}SentinelShuttle"


@pytest.mark.parametrize(
    ("key", "method"),
    [
        (("/mart/search", "search.go"), "setBodyOf_mart_search__search_go"),
        (("/mart/main", ""), "setBodyOf_mart_main__"),
        (("", "ERROR"), "setBodyOf__ERROR"),
        (("action1",), "setBodyOfaction1"),
    ],
)
def test_events_have_the_originals_method_names(key, method):
    assert event_methods(LogSchema("Shop", "1", (), events=(Event(key),))) == {key: method}
