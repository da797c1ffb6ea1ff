import pytest

from rowmill.descriptors.survey import survey
from tests.descriptors.support import lay_out, simple
from tests.descriptors.test_cases import CASES
from tests.support.running import files, rowmill

FLAWED = r"""<resource schema="s" resdir=".">
<table id="t" primary="a"><column name="a" type="text"/><index columns="a"/></table>
<table id="u"><column name="a" type="int"/>
  <column name="b" typ="text"/></table>
<data id="one"><sources>none.csv</sources><csvGrammar/>
  <make table="t"><rowmaker idmaps="*">
    <apply><code>
      print "old"
    </code></apply>
    <map key="a">\srcstem +</map>
  </rowmaker></make></data>
<data id="two" auto="False"><sources item="x"/><odbcGrammar/><make table="t"/></data>
<data id="three"><sources item="x"/><embeddedGrammar><iterator>
  <setup><code>from gavo import rsc</code></setup>
  <code>yield rsc.makeData(1)</code></iterator></embeddedGrammar><make table="t"/></data>
<service id="dl"><datalinkCore>
  <metaMaker><code>
    yield (\dlMetaURI{dl}, "\schema"
  </code></metaMaker>
</datalinkCore></service>
<execute id="job" title="x" at="25:00"><job/></execute>
</resource>"""


def test_check_lists_what_there_is_and_every_problem_with_its_line():
    result = rowmill("rd", "check", lay_out(FLAWED))
    text = result.stdout.decode()
    listing, problems = text.split("problems\n")[:2]
    assert result.returncode == 1
    for line in (
        "line 2: t: 1 column; primary a",
        "line 5: one: csvGrammar -> t",
        "line 12: two: odbcGrammar -> t; 1 source; only when named",
        "line 2: index",
        "line 16: service dl",
        "line 17: metaMaker",
        "line 5: there is no",
    ):
        assert line in listing
    expected = {
        3: "no type int",
        4: "did you mean type",
        8: "not Python",
        10: "not Python",
        12: "<odbcGrammar> is not supported",
        15: "gavo.rsc.makeData is not supported",
        18: "not Python",
        21: "at takes times",
    }
    found = dict(line.strip().split(": ", 1) for line in problems.splitlines()[:-1])
    assert list(found) == [f"line {number}" for number in expected]
    assert all(part in found[f"line {number}"] for number, part in expected.items())


@pytest.mark.parametrize("name", sorted(path.name for path in CASES.iterdir()))
def test_descriptors_that_dachs_runs_have_no_problems(name):
    found = survey(str(CASES / name / "q.rd"))
    assert found.problems == []
    assert found.tables and found.data


def test_check_runs_none_of_the_descriptors_code():
    mark = "open('ran', 'w')"
    loop = f'<LOOP><codeItems>{mark}; yield {{}}</codeItems><events><column name="b"/></events></LOOP>'
    text = simple("a", f'<map key="b"/><apply><setup><code>{mark}</code></setup></apply>', table=loop)
    text = text.replace("<csvGrammar>", '<csvGrammar preFilter="touch ran">')
    text += f'<execute on="loaded" title="x"><job><code>{mark}</code></job></execute>'
    result = rowmill("rd", "check", lay_out(text, "a\n1\n"))
    assert (result.returncode, files()) == (0, ["s"])
    assert b"codeItems was not run" in result.stdout


@pytest.mark.parametrize("text", ["<resource schema='s'>", "<html/>", "<resource/>"])
def test_what_is_no_descriptor_fails_the_check(text):
    with open("q.rd", "w") as file:
        file.write(text)
    result = rowmill("rd", "check", "q.rd")
    assert (result.returncode, "q.rd, line 1" in result.stderr) == (1, True)


def test_a_setup_is_checked_as_a_module():
    setup = "<apply><setup><code>from math import *</code></setup><code>@a = pi</code></apply>"
    assert survey(lay_out(simple("a", setup))).problems == []


def test_an_element_cannot_copy_the_one_that_holds_it():
    [problem] = survey(lay_out('<table id="t">\n<column name="a" original="t"/></table>')).problems
    assert (problem.place.line, problem.text) == (3, "<column> cannot copy t, since it is inside that")


def test_a_par_cannot_be_a_keyword():
    text = simple("a", '<apply><setup><par key="True">1</par></setup></apply>')
    assert "must be a Python name" in survey(lay_out(text)).problems[0].text
