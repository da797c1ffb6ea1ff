import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rowmill.shuttle.rules import RuleError
from rowmill.shuttle.rules.groovy import Translation, translate
from rowmill.shuttle.rules.syntax import parse


@pytest.mark.parametrize(
    ("groovy", "rule", "nullable"),
    [
        (" #bypass ", None, True),
        ("", None, True),
        ("required(f)", None, False),
        ("f != null && f != ''", None, False),
        ("f.size() > 0", None, False),
        ("f == null", "$empty", True),
        ("dateformat(f, 'yyyyMMddHHmmssSSS');", "df(yyyyMMddHHmmssSSS)", False),
        (r"""dateformat(f, "yyyy'T'HH")""", "df(yyyy'T'HH)", False),
        (r"regex(f, '\\d+,\w')", r"regex(\d+,\w)", False),
        (r"f ==~ /\d*\/?/", r"regex(\d*/?)", True),
        ("f in code['poc']", "code(poc)", False),
        ("!f || f in code.poc", "code(poc)", True),
        ("f in ['a b', 'c', '']", 'in("a b",c)', True),
        ("f in 1..<5", "and(>=1,<5)", False),
        ("0 <= f && f <= 9L || f == -1", "or(and(>=0,<=9),=-1)", False),
        ("f.length() > 2 && f.length() < 9", "and(length(3~),length(~8))", False),
        ("f.length() <= 5", "length(~5)", True),
        ("low <= f", ">=@low", False),
        ("rake_lib=='web'?true:f", "if($empty,@rake_lib=web,)", False),
        ("a == 'x' ? f > 0 : !f", "if($empty,not(@a=x),and(@a=x,>0))", False),
        ("a == 1 ? f > 0 : b ? f > 1 : f > 2", 'if(@a=1,>0,if(@b<>"",>1,>2))', False),
        ("f ?: a in [1, 2]", "if($empty,or(@a=1,@a=2),)", False),
        ("list(f){value -> value >= 0}", ">=0", False),
        ("!f || list(f) { it in code['k'] }", "code(k)", True),
        (
            "map(f){key,value -> key.length() >= 3 && value.length() > 0}",
            "and(keys(length(3~)),length(1~))",
            False,
        ),
        ("map(f){k, v -> k == 'a' ? v > 0 : true}", "if(keys(=a),>0,)", False),
    ],
)
def test_groovy_is_rewritten_in_the_rule_language(groovy, rule, nullable):
    assert translate(groovy, "f") == Translation(rule, nullable)


@pytest.mark.parametrize(
    ("groovy", "problem"),
    [
        ("println('a')", "the function println"),
        ("f.toInteger() > 1", "the method toInteger"),
        ("f + 1 > 2", "at character 3"),
        ('f == "${a}"', "$variables"),
        ("regex(other, 'a')", "other is another field"),
        ("regex(f, '(?x)a')", "(?x)"),
        ("f && regex(f, 'a),regex(b')", "the end of the rule"),
        ("f.size() < 3", "may count items"),
        ("!list(f){it > 0}", "a closure cannot be negated"),
        ("list(f){it > 0} || list(f){it < 0}", "an alternative to another"),
        ("f && !f", "no value passes"),
        pytest.param("(" * 500, "nested more than", id="deep"),
    ],
)
def test_other_groovy_is_reported_as_unsupported(groovy, problem):
    with pytest.raises(RuleError, match=r"^unsupported Groovy rule") as caught:
        translate(groovy, "f")
    assert problem in str(caught.value)


WORDS = "f f a it .length() == < in [ ] 1 '' 'a' null ( ) ! && || ? : true list(f){ } regex(f, ,"


@settings(max_examples=500)
@given(st.lists(st.sampled_from(WORDS.split()) | st.text(max_size=1), max_size=8).map(" ".join))
def test_any_text_gives_a_rule_that_parses_or_is_refused(text):
    try:
        rule = translate(text, "f").rule
    except RuleError as error:
        assert str(error).startswith("unsupported Groovy rule")
    else:
        assert rule is None or parse(rule).text == rule
