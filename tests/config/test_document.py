import json

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from rowmill.config.document import Document, LazyDocument
from rowmill.model.errors import UsageError

WORDS = st.text("a1 :#'\"\\\t\n<é😀\ud800", max_size=4) | st.sampled_from(["<<", "true", "null", "1.10"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=8,
)


def outcome(kind, path):
    try:
        document = kind.read(str(path))
    except UsageError as error:
        return str(error)
    return repr(document.data), document.place("a", 0)


@given(st.builds(json.dumps, st.fixed_dictionaries({"a": VALUES}), indent=st.sampled_from([None, 2, "\t"])))
@example('{"a": [1.10, 1e5, -0, 1E400, %s]}' % ("9" * 101))
@example('{"a": 1,\n"a": 2}')
@example('{"<<": {"a": 1}}')
@example("a:\n  - 007")
def test_a_lazy_document_has_the_data_and_lines_of_any_other(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "document.json"
    path.write_text(text)
    assert outcome(LazyDocument, path) == outcome(Document, path)


def test_json_is_read_without_yaml_until_a_line_is_needed(tmp_path, monkeypatch):
    (path := tmp_path / "schema.json").write_text('{"fields":\n[{"name": "id"}]}')
    with monkeypatch.context() as patched:
        patched.setattr("yaml.compose", lambda *_: pytest.fail("PyYAML was asked"))
        document = LazyDocument.read(str(path))
    assert document.data == {"fields": [{"name": "id"}]}
    assert document.place("fields", 0).endswith("line 2")
