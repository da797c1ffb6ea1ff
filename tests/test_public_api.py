"""What `import rowmill` gives is a promise."""

import ast
import inspect
import re
from pathlib import Path

import pytest

import rowmill
from rowmill.client import MatchingClient

DOCS = Path(__file__).parents[1] / "docs"
PAGE = (DOCS / "python.md").read_text(encoding="utf-8")
CLIENT_PAGE = (DOCS / "aidentified.md").read_text(encoding="utf-8")
METHODS = [name for name in vars(MatchingClient) if not name.startswith("_")]


@pytest.mark.parametrize("name", rowmill.__all__)
def test_a_public_name_is_in_the_manual_and_type_checkers_see_the_same_object(name):
    assert re.search(rf"`{name}[`(]", PAGE)
    line = f"from {getattr(rowmill, name).__module__} import {name} as {name}\n"
    assert line in Path(rowmill.__file__).read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("owner", "name", "page"),
    [pytest.param(rowmill, name, PAGE, id=name) for name in rowmill.__all__ if name.islower()]
    + [pytest.param(MatchingClient, name, CLIENT_PAGE, id=f"client.{name}") for name in METHODS],
)
def test_a_call_in_the_manual_has_the_names_of_the_real_parameters(owner, name, page):
    signature = inspect.signature(getattr(owner, name))
    itself = [None] * ("self" in signature.parameters)
    call = ast.parse(re.search(rf"`({name}\(.*?\))`", page)[1], mode="eval").body
    bound = signature.bind(*itself, *call.args, **{each.arg: None for each in call.keywords if each.arg})
    for parameter, given in bound.arguments.items():
        assert not isinstance(given, ast.Name) or given.id == parameter


@pytest.mark.parametrize("name", ["max_rejects", "overwrite", "header_row", "partition_by"])
def test_a_misspelt_setting_is_answered_with_the_right_one(name):
    with pytest.raises(rowmill.UsageError, match=f"no setting {name[:-1]}: did you mean {name}"):
        rowmill.load([], "out.csv", **{name[:-1]: 1})
