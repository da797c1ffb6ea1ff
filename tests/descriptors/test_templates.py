from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import rowmill
from rowmill.descriptors import templates
from rowmill.descriptors.descriptor import load
from rowmill.descriptors.document import DescriptorError, Node, Place, parse_xml
from rowmill.descriptors.macros import Macros
from tests.descriptors.support import imported, lay_out, result_of, simple

HERE = Place("q.rd", 1)


def names(text):
    return [column.name for column in load(lay_out(text)).getById("t")]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (r"\d+\n \\schema \schema\+x", r"\d+\n \schema sx"),
        ("a\\\nb", "a b"),
        (r"\upper{a\lower{B}\}}{c}", "AB}{c}"),
        (r"""\quote{a"b} \sqlquote{a'b}""", r""""a\"b" 'a''b'"""),
        (r"\rdId \rdIdDotted \resdir", "s/q s.q s"),
        (r"\urlquote{a b/c+} \decapitalize{AB C} \reSub{a+}{x}{baac}", "a%20b/c%2B aB C bxc"),
        (r"\getConfig{ivoa}{authority} \internallink{a/b}", "example.org http://localhost:8080/a/b"),
        (r"\metaString{title}/\metaString{none}{else}/\metaString{creator.name}", "A s/else/N"),
    ],
)
def test_macros_expand_as_in_dachs(text, expected):
    meta = '<meta name="title">A\n \\schema</meta><meta name="creator"><meta name="name">N</meta></meta>'
    assert load(lay_out(meta)).expand(text) == expected


@given(
    st.lists(st.sampled_from(["x", "\n", "\\\n", "\\\\", r"\two", r"\up{", "}", "\\", r"\+"])).map("".join)
)
def test_any_text_expands_with_a_line_for_each_line_or_is_refused(text):
    node = Node("code", HERE, text=text, text_lines=list(range(1, text.count("\n") + 2)))
    try:
        result = Macros({"two": "a\nb", "up": lambda text: text.upper()}).expanded(node)
    except DescriptorError as error:
        assert str(error).startswith("q.rd, line ")
    else:
        assert len(result.text_lines) == result.text.count("\n") + 1
        assert result.text_lines == sorted(result.text_lines)


def test_a_loop_knows_the_descriptors_macros_and_leaves_those_of_its_place():
    maker = r'<LOOP listItems="a"><events><map key="\item">"\schema " + \srcstem</map></events></LOOP>'
    assert imported(simple("a", maker), "a\n1\n").rows["t"] == [{"a": "s in"}]


def test_a_loop_inside_a_loop_may_use_the_outer_macros():
    inner = r'<LOOP listItems="x y"><events><column name="\band\+_\item"/></events></LOOP>'
    outer = f"<LOOP><csvItems>\n band\n g\n r\n</csvItems><events>{inner}</events></LOOP>"
    assert names(f'<table id="t">{outer}</table>') == ["g_x", "g_y", "r_x", "r_y"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            '<NXSTREAM id="x"><FEED source="x"/></NXSTREAM><table id="t"><FEED source="x"/></table>',
            "feed itself",
        ),
        ('<table id="t"><LOOP><events/></LOOP></table>', "exactly one of listItems"),
        ('<table id="t"><LOOP><csvItems>aa\n1,2</csvItems><events/></LOOP></table>', "has 2 items"),
        (
            '<table id="t"><LOOP><codeItems>yield 1 / 0</codeItems><events/></LOOP></table>',
            "ZeroDivisionError",
        ),
        ('<table id="t" mixin="//nothing#here"/>', "//nothing#here is not supported"),
        ('<table id="t" mixin="//epntap2#table-2_0"/>', "needs spatial_frame_type"),
        ('<mixinDef id="m"/><table id="t"><mixin aa="1">m</mixin></table>', "has no aa"),
        (
            '<mixinDef id="m"><processLate/></mixinDef><table id="t" mixin="m"/>',
            "processLate> is not supported",
        ),
        ('<table id="u"/><table id="t"><column original="u.x"/></table>', "u has no column x"),
        ('<table id="t"><column original="other/q#u.x"/></table>', "--inputs"),
        ('<table id="t"><column name="a" type="int"/></table>', "did you mean integer"),
        ('<table id="t"><column name="a b"/></table>', "quoted/a b"),
        ('<table id="t" primary="b"><column name="a"/></table>', "t has no column b"),
        ('<table id="t">\n</tabel>', "not XML: mismatched tag, at column 3. Close the element"),
        ('<table id="t">a < b</table>', "not XML.*column 18.*write < as &lt;"),
        ('<table id="t">&nbsp;</table>', "not XML.*& as &amp;"),
    ],
)
def test_a_mistake_in_a_table_is_told_with_its_line(text, message):
    with pytest.raises(rowmill.UsageError, match=rf"s/q.rd, line \d: .*{message}"):
        names(text)


def test_templates_that_multiply_without_end_are_refused(monkeypatch):
    monkeypatch.setattr(templates, "MAX_ELEMENTS", 2000)
    feeds = "".join(f'<STREAM id="s{n + 1}">{f"""<FEED source="s{n}"/>""" * 9}</STREAM>' for n in range(30))
    with pytest.raises(rowmill.UsageError, match="more than 2,000 elements"):
        names(f'<STREAM id="s0"><column name="a"/></STREAM>{feeds}<table id="t"><FEED source="s30"/></table>')


def test_xml_entities_read_no_file():
    Path("secret").write_text("hidden")
    text = f'<!DOCTYPE r [<!ENTITY e SYSTEM "file://{Path("secret").resolve()}">]><r>&e;</r>'
    with pytest.raises(rowmill.UsageError, match="entity"):
        parse_xml(text.encode(), "q.rd")


def test_a_tree_of_inputs_gives_other_descriptors_and_paths():
    Path("tree/common").mkdir(parents=True)
    Path("tree/common/q.rd").write_text(
        '<resource schema="common"><table id="u"><column name="a" type="integer"/></table></resource>'
    )
    table = '<column original="common/q#u.a"/>'
    lay_out(simple("p", r'<map key="p">getStandardPubDID(\inputRelativePath)</map>', table=table), "a\n1\n")
    Path("s").rename("tree/s")
    result = result_of(rowmill.descriptor("tree/s/q.rd", inputs="tree", authority="my.org"))
    assert result.rows["t"] == [{"p": "ivo://my.org/~?s/data/in.csv", "a": 1}]


def test_the_descriptors_folder_is_its_resource_folder_whatever_its_name():
    body = simple("a:integer p", r'<map key="p">\inputRelativePath</map>')
    result = imported(f'<resource schema="other">{body}</resource>', "a\n1\nx\n")
    assert result.rows["t"] == [{"a": 1, "p": "other/data/in.csv"}]
    assert result.rejects[0]["source"] == "s/data/in.csv"


def test_a_mistake_in_a_mixins_parameter_is_at_the_line_that_uses_it():
    with pytest.raises(DescriptorError, match=r"s/q.rd, line 3: .*did you mean body"):
        names('<table id="t">\n<mixin spatial_frame_type="Body">//epntap2#table-2_0</mixin></table>')


def test_epntap_makes_a_pair_of_limits():
    feed = '<FEED source="//epntap2#_minmax" basename="q" baseucd="x" unit="m" basedescr="d"/>'
    assert names(f'<table id="t">{feed}</table>') == ["q_min", "q_max"]
