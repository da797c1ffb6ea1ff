"""What `import rowmill` gives is a promise."""

import re
from pathlib import Path

import pytest

import rowmill

PAGE = (Path(__file__).parents[1] / "docs/python.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", rowmill.__all__)
def test_a_public_name_is_in_the_manual_and_type_checkers_see_the_same_object(name):
    assert re.search(rf"`{name}[`(]", PAGE)
    line = f"from {getattr(rowmill, name).__module__} import {name} as {name}\n"
    assert line in Path(rowmill.__file__).read_text(encoding="utf-8")
