import pytest
from hypothesis import given
from hypothesis import strategies as st

import rowmill
from rowmill.descriptors import feeding
from tests.descriptors.support import columns, imported, simple


def rowfilter(code):
    return f"<rowfilter><code>\n{code}\n</code></rowfilter>"


def embedded(code, makes='<make table="t"/>', attributes="", sources='<sources item="x"/>'):
    return (
        f'<table id="t">{columns("a:integer")}</table><data>{sources}<embeddedGrammar {attributes}>'
        f"<iterator><code>\n{code}\n</code></iterator></embeddedGrammar>{makes}</data>"
    )


def values(result, table="t", column="a"):
    return [row[column] for row in result.rows[table]]


def counts(result):
    [output] = result.report.outputs
    return output.read, output.added, output.delivered, output.rejected, output.dropped


def test_rows_that_filters_make_and_leave_out_are_counted():
    result = imported(simple("a", grammar=rowfilter("for _ in range(int(@a)): yield row")), "a\n0\n1\n3\n")
    assert counts(result) == (3, 2, 4, 0, 1)


def test_a_filter_that_fails_part_way_rejects_the_whole_record():
    result = imported(
        simple("a", grammar=rowfilter("for part in @a.split('|'): yield {'a': int(part)}")),
        "a\n1|2\n3|x\n4\n",
    )
    assert values(result) == ["1", "2", "4"]
    assert [(each["line"], each["raw"]) for each in result.rejects] == [(3, "3|x")]


def test_the_rows_of_one_record_go_on_in_blocks_and_only_if_it_has_no_fault(monkeypatch):
    monkeypatch.setattr(feeding, "MAX_HELD_ROWS", 4)
    held, offer = [], feeding.Feeder._offer

    def noting(feeder, record, row, lanes):
        offer(feeder, record, row, lanes)
        held.append(len(lanes[0].target.waiting))

    monkeypatch.setattr(feeding.Feeder, "_offer", noting)
    code = "for n in range(abs(int(@a))): yield {'a': n}\nassert int(@a) > 0"
    result = imported(simple("a", grammar=rowfilter(code)), "a\n2\n-30\n30\n8\n1\n")
    assert values(result) == [str(number) for count in (2, 30, 8, 1) for number in range(count)]
    assert counts(result) == (5, 37, 41, 1, 0) and [each["line"] for each in result.rejects] == [3]
    assert max(held) <= 2 + 4


def test_ignore_this_row_in_a_filter_drops_only_that_row():
    filters = rowfilter("for a in @a: yield {'a': a}")
    filters += rowfilter("if @a == 'x': raise IgnoreThisRow('no')\nyield row")
    assert values(imported(simple("a", grammar=filters), "a\n1x2\nx\n3\n")) == ["1", "2", "3"]
    alone = imported(simple("a", grammar=rowfilter("raise IgnoreThisRow('no')\nyield row")), "a\n1\n")
    assert counts(alone) == (1, 0, 0, 0, 1)


def test_a_row_of_only_separators_that_makes_no_row_is_no_reject():
    assert counts(imported(simple("a!:integer b"), "a,b\n1,x\n,\n,y\n")) == (3, 0, 1, 1, 1)


def test_a_filter_without_yield_is_refused():
    with pytest.raises(rowmill.UsageError, match="line 3: the rowfilter never yields"):
        imported(simple("a", grammar=rowfilter("@a = 1")), "a\n1\n")


@pytest.mark.parametrize("code", ["yield None", "yield 'text'", "return row", "if False: return [row]"])
def test_a_filter_that_gives_no_dicts_rejects_the_record(code):
    result = imported(simple("a", grammar=rowfilter(code)), "a\n1\n")
    assert "a rowfilter must yield dicts" in result.reasons[0]


@pytest.mark.parametrize("where", ["maker", "grammar"])
def test_skip_this_abandons_the_source_and_says_so(where):
    code = "if @a == 'x': raise SkipThis('junk')"
    part = rowfilter(f"{code}\nyield row") if where == "grammar" else f"<apply><code>{code}</code></apply>"
    text = simple("a", **{where: part}).replace(
        "<sources>data/in.csv</sources>", '<sources pattern="*.csv"/>'
    )
    result = imported(text, {"1.csv": "a\n1\nx\n2\n", "2.csv": "a\n3\n"})
    assert values(result) == ["1", "3"]
    assert counts(result) == (3, 0, 2, 0, 1)
    assert "skipped by SkipThis: s/1.csv from line 3 (junk)" in result.notes


def test_each_reject_of_many_small_files_names_its_own():
    files = {f"{number:03}.csv": f"a\n{'x' if number % 50 == 7 else number}\n" for number in range(200)}
    text = simple("a:integer").replace("<sources>data/in.csv</sources>", '<sources pattern="*.csv"/>')
    rejects = imported(text, files).rejects
    assert [(each["source"], each["line"]) for each in rejects] == [
        (f"s/{n:03}.csv", 2) for n in range(7, 200, 50)
    ]


def test_a_pattern_that_matches_nothing_fails():
    with pytest.raises(rowmill.RowmillError, match=r"no file .* matches \*.csv") as caught:
        imported(simple("a").replace("<sources>data/in.csv</sources>", '<sources pattern="*.csv"/>'))
    assert not isinstance(caught.value, rowmill.UsageError)


def test_an_embedded_reject_has_its_number_and_the_record_as_it_was_yielded():
    result = imported(embedded("row = {}\nfor a in 1, 'x', 3:\n  row['a'] = a\n  yield row\nyield 4"))
    assert values(result) == [1, 3]
    assert [(each["line"], each["raw"]) for each in result.rejects] == [(2, '{"a":"x"}'), (4, "4")]


def test_a_source_that_its_iterator_cannot_begin_is_one_reject():
    result = imported(
        embedded(
            "yield {'a': int(self.sourceToken)}", sources="<sources><item>x</item><item>2</item></sources>"
        )
    )
    assert values(result) == [2]
    assert result.rejects[0]["source"] == "x"
    assert "the source cannot be read: ValueError" in result.reasons[0]


def test_an_iterator_that_fails_part_way_fails_the_run():
    with pytest.raises(
        rowmill.RowmillError, match="line 4: reading x past record 1 failed: ZeroDivisionError"
    ):
        imported(embedded("yield {'a': 1}\n1 / 0"))


def test_a_role_that_no_make_has_is_a_reject():
    result = imported(
        embedded(
            "yield 'r', {'a': 1}\nyield 'z', {'a': 2}", '<make table="t" role="r"/>', 'isDispatching="True"'
        )
    )
    assert values(result) == [1]
    assert "no make has its role ('z'" in result.reasons[0]


def test_a_role_whose_make_takes_only_parameters_is_a_reject():
    makes = '<make table="t" role="r"/><make table="t" role="q" rowSource="parameters"/>'
    result = imported(embedded("yield 'q', {'a': 2}", makes, 'isDispatching="True"'))
    assert "no make has its role ('q'" in result.reasons[0]


@pytest.mark.parametrize(("makes", "dropped"), [('<make table="t" rowSource="parameters"/>', 2), ("", 0)])
def test_records_that_no_make_takes_are_told_of(makes, dropped):
    result = imported(embedded("yield from [{'a': 1}, {'a': 2}]", makes))
    assert (result.report.dropped, "records that no make takes: 2 of x" in result.notes) == (dropped, True)


def test_rows_that_code_adds_are_counted_as_added():
    maker = "<apply><code>targetTable.addRow({'a': 2.5})</code></apply>"
    result = imported(simple("a:integer", maker), "a\n1\n")
    assert values(result) == [3, 1]
    assert counts(result) == (1, 1, 2, 0, 0)


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 1)), min_size=1, max_size=30), st.integers(1, 7))
@pytest.mark.parametrize("policy", [None, "drop", "dropOld", "overwrite", "check"])
def test_repeated_keys_follow_the_policy_across_batches(policy, rows, size):
    first, last = dict(reversed(rows)), {key: number for number, (key, _) in enumerate(rows)}
    kept = list({key: (key, first[key]) for key, _ in rows}.values())
    if policy in ("dropOld", "overwrite"):
        kept = [rows[number] for number in sorted(last.values())]
    attributes = 'primary="a"' + (f' dupePolicy="{policy}"' if policy else "")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(feeding, "FIRST_BLOCK", size)
        patch.setattr(feeding, "MAX_BLOCK", size)
        text = "a,b\n" + "".join(f"{a},{b}\n" for a, b in rows)
        result = imported(simple("a:integer b:integer", attributes=attributes), text)
    assert [(row["a"], row["b"]) for row in result.rows["t"]] == kept
    rejected = {None: len(rows) - len(kept), "check": sum(first[key] != value for key, value in rows)}
    assert len(result.rejects) == rejected.get(policy, 0)


TWO_DATA = f"""
<table id="t" %s>{columns("a b")}</table>
<data id="one" %s><sources>1.csv</sources><csvGrammar/><make table="t"/></data>
<data id="two" %s><sources>2.csv</sources><csvGrammar/><make table="t"/></data>"""
TWO_FILES = {"1.csv": "a,b\n1,old\n2,old\n", "2.csv": "a,b\n2,new\n"}


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("", ["old", "old", "new"]),
        ('primary="a" dupePolicy="drop"', ["old", "old"]),
        ('primary="a" dupePolicy="overwrite"', ["old", "new"]),
    ],
)
def test_a_later_updating_data_adds_to_the_table(table, expected):
    assert values(imported(TWO_DATA % (table, "", 'updating="True"'), TWO_FILES), column="b") == expected


def test_rows_lost_to_a_later_rebuild_are_dropped_aloud():
    result = imported(TWO_DATA % ("", "", ""), TWO_FILES)
    assert values(result, column="b") == ["new"]
    assert counts(result) == (3, 0, 1, 0, 2)
    assert "two rebuilds t after one" in result.notes


@pytest.mark.parametrize(
    ("first", "named", "expected"),
    [("", [], ["old", "old"]), ("", ["two"], ["new"]), ('recreateAfter="two"', [], ["old", "old", "new"])],
)
def test_data_runs_when_automatic_named_or_recreated(first, named, expected):
    result = imported(TWO_DATA % ("", first, 'auto="False" updating="True"'), TWO_FILES, *named)
    assert values(result, column="b") == expected


def test_an_unknown_data_id_is_refused():
    with pytest.raises(rowmill.UsageError, match="has no data tow: did you mean two"):
        imported(TWO_DATA % ("", "", ""), TWO_FILES, "tow")


def test_a_mistake_in_data_that_is_not_run_stops_nothing():
    text = simple("a") + '<data auto="False"><sources item="x"/><odbcGrammar/><make table="none"/></data>'
    text += '<service id="x"><FEED source="nothing"/><meta name="creationDate">never</meta></service>'
    assert values(imported(text, "a\n1\n")) == ["1"]


def test_what_some_sources_lack_is_told_once():
    text = simple("a mag rest").replace("<sources>data/in.csv</sources>", '<sources pattern="data/*"/>')
    files = {"data/1": "a,mag\n1,2\n", "data/2": "a,mga\n1\n", "data/3": "a,x\n1\n2\n"}
    assert imported(text, files).report.notes == [
        "columns of t that no input key feeds: rest",
        "keys that only some sources have: mag (not in s/data/2 and 1 more)",
        "short rows, whose last keys are null: 3 (first at line 2 of s/data/2)",
    ]


def test_an_iterator_may_yield_any_mapping_and_ask_for_a_flush():
    code = "from collections import UserDict\nfrom gavo import rsc\nyield UserDict(a=1)\nyield rsc.FLUSH"
    assert counts(imported(embedded(code))) == (1, 0, 1, 0, 0)


@pytest.mark.parametrize("before", ["pass", "yield {'a': 1}"])
@pytest.mark.parametrize(("code", "why"), [("sys.exit(0)", "SystemExit"), ("MS()", "MS is not supported")])
def test_what_ends_the_run_inside_an_iterator_names_its_line(before, code, why):
    with pytest.raises(rowmill.RowmillError, match=f"q.rd, line 4: .*{why}"):
        imported(embedded(f"{before}\n{code}\nyield {{}}"))


def test_a_reject_names_the_line_of_a_custom_module():
    module = """from gavo.grammars.common import FileRowIterator
class RowIterator(FileRowIterator):
    def _iterRows(self):
        yield {"a": int(self.inputFile.read())}
"""
    text = f"""<table id="t">{columns("a:integer")}</table>
        <data><sources pattern="data/*"/><customGrammar module="read"/><make table="t"/></data>"""
    result = imported(text, {"read.py": module, "data/1": "x", "data/2": "2"})
    assert values(result) == [2]
    assert "s/read.py, line 4" in result.reasons[0]


def test_a_folder_takes_a_temporary_table_since_no_sql_will_use_it():
    assert imported(simple("a", attributes='temporary="True"'), "a\n1\n").rows == {"t": [{"a": "1"}]}


@pytest.mark.parametrize("value", ["object()", "[[0.5] * 100] * 10", "numpy.zeros(3)"])
def test_few_records_wait_if_they_hold_much(value, monkeypatch):
    waiting, flush = [], feeding.Feeder.flush
    monkeypatch.setattr(feeding.Feeder, "flush", lambda it: waiting.append(len(it._block.raws)) or flush(it))
    result = imported(embedded(f"for a in range(1000): yield dict(a=a, unused={value})"))
    assert (len(values(result)), max(waiting) <= 256) == (1000, True)
