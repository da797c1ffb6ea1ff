import pytest

from tests.support.running import rowmill, write


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ("load in.csv sqlite:///shop.db", "needs table: add ?table=NAME to its URL"),
        ("load in.csv out.xyz", ".xlsx, .votable, or in / for a folder"),
        ("load in.csv out.csv --schema in.csv", "rowmill schema infer writes one"),
        ("lookup get hosts 1", "rowmill lookup load makes one"),
        ("devo-sender data", "pass --address, or --config"),
    ],
)
def test_a_first_mistake_is_one_line_that_says_what_to_do(typed, advice):
    write("in.csv", [b"a,b", b"1,2"])
    result = rowmill(*typed.split())
    (line,) = result.stderr.splitlines()
    assert result.returncode in (1, 2) and advice in line
