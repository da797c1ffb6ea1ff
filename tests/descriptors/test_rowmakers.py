import pytest

import rowmill
from tests.descriptors.support import columns, imported, simple


def apply(code):
    return f"<apply><code>\n{code}\n</code></apply>"


def test_a_bad_value_is_a_reject_with_file_line_column_and_the_descriptors_line():
    result = imported(simple("a:integer b", '\n<map key="a"/>'), 'a,b\n1,"two\nlines"\n\nx1,y\n3,z\n')
    assert [row["a"] for row in result.rows["t"]] == [1, 3]
    [reject] = result.rejects
    assert (reject["source"], reject["line"], reject["field"]) == ("s/data/in.csv", 5, "a")
    assert (reject["raw"], reject["table"]) == ("x1,y", "t")
    assert result.reasons == ["not an integer ('x1'; s/q.rd, line 5)"]


def test_an_error_in_code_names_its_line_past_comments():
    code = (
        "<apply><code>\n  x = 1\n  <!-- a comment\n of two lines -->\n  <![CDATA[@b = x < 1 // int(@a)]]>\n"
    )
    result = imported(simple("a b:boolean", code + "</code></apply>"), "a\n0\n1\n")
    assert result.rows["t"] == [{"a": "1", "b": False}]
    assert "ZeroDivisionError" in result.reasons[0]
    assert "s/q.rd, line 8" in result.reasons[0]


def test_an_error_in_a_built_in_procedure_names_the_line_that_uses_it():
    maker = (
        '\n<apply procDef="//procs#dictMap"><bind key="key">"a"</bind><bind key="mapping">{}</bind></apply>'
    )
    assert "s/q.rd, line 5" in imported(simple("a", maker), "a\nx\n").reasons[0]


@pytest.mark.parametrize(
    ("code", "value"),
    [
        ("@b = 'me@example.org, @a'", "me@example.org, @a"),
        ("@b = f'{@a} @a'", "x @a"),
        ("@b = ''.join(@a for _ in range(2))", "xx"),
        ("@a += 'y'  # not @b\n@b = @a", "xy"),
        ("import functools\n@functools.cache\ndef f(): return @a\n@b = f()", "x"),
        ("@b = str(numpy.ones(2) @ numpy.ones(2))", "2.0"),
        ("@b = b'@a'.decode()", "@a"),
        ("@b = 'early'\nreturn\n@b = 'late'", "early"),
    ],
)
def test_at_names_a_key_only_in_code(code, value):
    assert imported(simple("b", apply(code)), "a\nx\n").rows["t"] == [{"b": value}]


def test_a_generator_expression_in_a_map_sees_keys():
    maker = '<map key="b">"-".join(@a for _ in "12")</map>'
    assert imported(simple("b", maker), "a\nx\n").rows["t"] == [{"b": "x-x"}]


def test_two_applies_of_one_name_each_run_once():
    maker = '<apply name="n"><code>@a += "1"</code></apply><apply name="n"><code>@a += "2"</code></apply>'
    assert imported(simple("a", maker), "a\nx\n").rows["t"] == [{"a": "x12"}]


def test_empty_dates_and_booleans_are_null_and_offsets_become_utc():
    result = imported(
        simple("d:date t:timestamp b:boolean"), "d,t,b,x\n,,,x\n,2020-01-01T01:00:00+02:00,,x\n"
    )
    assert [list(row.values()) for row in result.rows["t"]] == [
        [None] * 3,
        [None, "2019-12-31T23:00:00", None],
    ]


def test_key_missing_is_true_of_an_optional_column_in_every_make():
    trigger = '<rowmaker idmaps="*"><ignoreOn><keyMissing key="b"/></ignoreOn></rowmaker>'
    result = imported(
        f'<table id="t">{columns("a b")}</table><table id="u" original="t"/><data><sources item="x"/>'
        '<embeddedGrammar><iterator><code>yield from [{"a": 1}, {"a": 2, "b": None}]</code></iterator>'
        f'</embeddedGrammar><make table="t">{trigger}</make><make table="u">{trigger}</make></data>'
    )
    assert result.rows["t"] == result.rows["u"] == [{"a": "2", "b": None}]
    assert [output.dropped for output in result.report.outputs] == [1, 1]


def test_rows_processed_and_rows_made_count_for_csv():
    maker = apply("if @a == 'skip': raise IgnoreThisRow('no')")
    maker += r'<map key="p">\rowsProcessed</map><map key="m">\rowsMade</map>'
    result = imported(simple("p:integer m:integer", maker), "a\nx\nskip\ny\n")
    assert result.rows["t"] == [{"p": 0, "m": 0}, {"p": 2, "m": 1}]


def test_a_column_that_no_key_feeds_is_named():
    table = '<column name="d" type="integer"><values default="7"/></column>'
    result = imported(
        simple("a empty misspelt made", apply("@made = None"), table=table), "a,empty,mispelt\n1,,3\n"
    )
    assert result.report.notes == ["columns of t that no input key feeds: misspelt, d"]
    assert result.rows["t"][0]["d"] == 7


def test_a_header_in_another_case_feeds_code_and_columns():
    result = imported(simple("ra:real b", apply("@b = @name")), "\ufeffRA,Name\n1.5,Ångström\n")
    assert result.rows["t"] == [{"ra": 1.5, "b": "Ångström"}]


@pytest.mark.parametrize("attributes", ['primary="a"', ""])
def test_a_required_or_key_column_needs_a_value(attributes):
    result = imported(
        simple("a:integer b" if attributes else "a!:integer b", attributes=attributes), "a,b\n,x\n1,y\n"
    )
    assert [(each["line"], each["field"]) for each in result.rejects] == [(2, "a")]
    assert "needs a value" in result.reasons[0]


def test_a_column_that_an_apply_does_not_always_set_is_a_reject():
    text = simple("a", apply("if @x == '1': result['a'] = 'set'")).replace(' idmaps="*"', "")
    result = imported(text, "x\n1\n2\n")
    assert result.rows["t"] == [{"a": "set"}]
    assert "not set by the rowmaker" in result.reasons[0]


TWO_MAKES = f"""
<table id="t">{columns("a:integer")}</table><table id="u">{columns("a half")}</table>
<data><sources>data/in.csv</sources><csvGrammar/>
<make table="t"><rowmaker idmaps="*">%s</rowmaker></make><make table="u"/></data>"""


def test_a_failed_map_rejects_the_row_of_its_table_alone():
    result = imported(TWO_MAKES % "", "a,half\nx,h\n")
    assert result.rows == {"t": [], "u": [{"a": "x", "half": "h"}]}


def test_a_failed_var_rejects_the_record_for_later_makes_which_might_read_it():
    result = imported(TWO_MAKES % '<var key="half">int(@a) / 2</var>', "a\nx\n3\n")
    assert result.rows["u"] == [{"a": "3", "half": "1.5"}]
    assert [(each["table"], each["field"]) for each in result.rejects] == [("t", "half"), ("u", "half")]


def test_keys_and_column_names_stay_text_in_the_generated_function():
    name = 'it\'s\\ "x"+1/0 #'
    table = f'<column name="quoted/{name.replace(chr(34), "&quot;")}" type="text"/>'
    header = '"' + name.replace('"', '""') + '"'
    assert imported(simple("", table=table), f"{header}\nv\n").rows["t"] == [{name: "v"}]


def test_bail_fails_the_import_at_the_records_line():
    maker = '<ignoreOn bail="True"><keyIs key="a" value="stop"/></ignoreOn>'
    with pytest.raises(rowmill.RowmillError, match=r"in.csv, line 3: .*bail .s/q.rd, line 4"):
        imported(simple("a", maker), "a\nx\nstop\n")


def test_a_name_that_rowmill_lacks_ends_the_run_even_inside_null_excs():
    maker = '<map key="a" nullExcs="Exception">base.makeStruct(1)</map>'
    with pytest.raises(rowmill.RowmillError, match=r"makeStruct is not supported"):
        imported(simple("a", maker), "a\nx\n")


@pytest.mark.parametrize(
    ("maker", "message"),
    [
        ('<map key="aa"/>', "t has no column aa: did you mean a"),
        ('<map key="a">1 +</map>', "not Python"),
        ('<map key="a" source="b">1</map>', "source or an expression"),
        ('<map key="a" nulExcs="KeyError"/>', "did you mean nullExcs"),
        ('<mapp key="a"/>', "cannot hold <mapp>"),
        (r'<map key="a">"x\nb"</map>', r"no macro \\nb"),
        ("<simplemaps>a</simplemaps>", "COLUMN:KEY"),
        ('<apply><bind key="x">1</bind></apply>', "no par x"),
        ('<apply><setup><par key="x"/></setup></apply>', "needs a <bind> for x"),
        ('<apply procDef="//procs#nothing"/>', "//procs#nothing is not supported"),
        ('<apply procDef="//procs#resolveObject"/>', "resolveObject is not supported"),
        ('<apply procDef="//products#define"/>', "is for <rowfilter>"),
        ('<apply procDef="later"/>', "nothing above has the id later"),
    ],
)
def test_a_mistake_is_refused_at_its_line(maker, message):
    with pytest.raises(rowmill.UsageError, match=f"s/q.rd, line 5: .*{message}"):
        imported(simple("a", f"\n{maker}"), "a\nx\n")


def test_a_column_without_a_map_is_refused():
    with pytest.raises(rowmill.UsageError, match="nothing maps b of t"):
        imported(simple("a b").replace('idmaps="*"', 'idmaps="a"'), "a,b\n1,2\n")


def test_a_failing_setup_ends_the_run_with_its_traceback():
    with pytest.raises(rowmill.RowmillError, match="line 6: the setup of apply n failed") as caught:
        imported(
            simple("a", '<apply name="n"><setup><code>\nx = 1\nopen("none")\n</code></setup></apply>'),
            "a\n1\n",
        )
    assert '    open("none")' in caught.value.traceback


@pytest.mark.parametrize(
    ("maker", "value"),
    [
        ('<map key="b">@a + ";";</map>', "1;"),
        ('<map key="b">@a; # the first\n</map>', "1"),
        ('<map key="b">"; #"</map>', "; #"),
        ('<map key="b" content_="@a * 2"/>', "11"),
        ('<var key="b">__NULL__</var><map key="b">__NULL__</map>', "x"),
        ('<apply><setup><par key="p">__NULL__</par></setup><code>@b = repr(p)</code></apply>', "None"),
        ('<map key="b">rd_.getMeta("publisher").getContent()</map>', "unset"),
    ],
)
def test_rarer_spellings_give_what_dachs_gives(maker, value):
    assert imported(simple("b", maker), "a,b\n1,x\n").rows["t"] == [{"b": value}]


def test_null_literals_of_defaults_and_params():
    table = """<column name="b"><values default="NaN"/></column>
        <column name="c"><values default="-1" nullLiteral="-1"/></column>
        <param name="p">NaN</param><param name="q" type="integer"><values nullLiteral="-1"/>-1</param>
        <param name="r" type="text">NaN</param>"""
    result = imported(simple("a", table=table), "a\n1\n")
    assert result.rows["t"] == [{"a": "1", "b": None, "c": -1}]
    assert result.params["t"] == {"p": None, "q": None, "r": "NaN"}


def test_code_asks_a_tables_columns_and_params_by_name():
    code = """
        columns, params = targetTable.tableDef.columns, targetTable.tableDef.params
        @a = f"{columns.getColumnByName('b').unit} {columns.getColumnByUCD('pos').name} "
        @a += f"{'b' in columns} {'p' in columns} {params.getColumnByName('p').value}"
    """
    table = '<column name="b" unit="m" ucd="pos"/><param name="p" type="text">v</param>'
    result = imported(simple("a", f"<apply><code>{code}</code></apply>", table=table), "a,b\nx,1\n")
    assert result.rows == {"t": [{"a": "m b True False v", "b": 1.0}]}


@pytest.mark.parametrize(
    ("call", "answer"),
    [
        ("getByName('b')", "pos"),
        ("getColumnByName('B')", "NotFoundError"),
        ("params.getColumnByName('B')", "NotFoundError"),
        ("columns.getColumnByUCD('time')", "StructureError"),
    ],
)
def test_a_search_for_a_column_ends_as_in_dachs(call, answer):
    code = f"""
        try:
            @a = targetTable.tableDef.{call}.ucd
        except base.Error as error:
            @a = type(error).__name__
    """
    table = '<column name="b" ucd="pos"/><param name="b" ucd="time">1</param>'
    result = imported(simple("a", apply(code), table=table), "a,b\nx,1\n")
    assert result.rows["t"][0]["a"] == answer
