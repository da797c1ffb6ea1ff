import pytest

import rowmill
from tests.support.running import write


def load(*cells, separator=","):
    rows = [("id", "a"), *((f"k{number}", cell) for number, cell in enumerate(cells))]
    content = "".join(separator.join(row) + "\n" for row in rows)
    report = rowmill.load_lookup("things", write("in.csv", content), key="id", detect_types=True)
    return [rowmill.get_lookup("things", f"k{number}")["a"] for number in range(len(cells))], report


@pytest.mark.parametrize(
    ("cells", "separator", "reason"),
    [
        (["1.10", "1.1"], ",", "would become one value"),
        (["2.500", "1.250"], ";", "two ways"),
        (["2.500", "12,5"], ";", "--schema"),
        (["5-", "4"], ",", "negative"),
    ],
)
def test_a_column_that_a_type_would_change_stays_text_with_the_reason(cells, separator, reason):
    values, report = load(*cells, separator=separator)
    assert values == cells and any(reason in finding for finding in report.findings)


def test_one_exponent_among_numbers_is_a_number():
    assert load("2", "1e3")[0] == [2, 1000]


def test_a_float_column_has_one_decimal_mark_across_inputs():
    inputs = [write("1.csv", "id;a\nx;2.500\n"), write("2.csv", "id;a\ny;12,5\n")]
    with pytest.raises(rowmill.RowmillError, match="set decimalChar"):
        rowmill.load_lookup("things", inputs, key="id", types="a=float")
