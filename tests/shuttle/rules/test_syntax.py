import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rowmill.shuttle.rules import RuleError
from rowmill.shuttle.rules.syntax import parse, spell


@pytest.mark.parametrize(
    ("rule", "problem", "character"),
    [
        ("and($word,)", "expected a rule", 11),
        ("and($word", "the ) that closes and(", 10),
        ("$word $ip", "the end of the rule", 7),
        ("or($wrod)", "did you mean $word?", 4),
        ("ip", "did you mean $ip?", 1),
        ("regexp(a)", "did you mean regex?", 1),
        ("if(tech=a,,)", "written @tech", 4),
        ("if(=a)", "a condition and two branches", 1),
        ("not(=a,=b)", "takes one rule", 8),
        ("in()", "expected a value", 4),
        ("in(a,'b)", "quote to be closed", 6),
        (">=", "a value or @field", 3),
        ("=>1", "a value or @field", 2),
        ("1<2", "compares no field", 1),
        ("regex(a[b)", "expected ]", 11),
        ("df(yyyy-MM-ddTHH)", "T is no part of a date", 14),
        ("df()", "expected a date pattern", 4),
        ("function(v){return true}", "JavaScript rules are not supported", 1),
        pytest.param("not(" * 500, "nested more than 40 deep", 165, id="deep rule"),
        pytest.param("regex(" + "(" * 500, "nested more than 40 deep", 48, id="deep regex"),
    ],
)
def test_an_error_says_what_and_where(rule, problem, character):
    with pytest.raises(RuleError) as caught:
        parse(rule)
    assert problem in str(caught.value) and str(caught.value).endswith(f"(at character {character})")


def test_an_overlong_rule_is_refused():
    with pytest.raises(RuleError, match="at most 50,000 characters"):
        parse(f"in({'a,' * 30_000})")


@given(st.lists(st.text(), min_size=1))
def test_any_value_can_be_spelt(values):
    assert parse(f"in({','.join(map(spell, values))})").values == tuple(values)


WORDS = r"""and( if( in( regex( df( length( code( ( ) ) ) , @a = < $empty ' " \ \Q \E \p{L} \1 (?<= (?<a>
    [ ] && - * {2,} {999999999} | ~ 1 . yyyy M a \u \x{ \N{ \c"""


@settings(max_examples=500)
@given(st.sampled_from(["", "regex(", "df("]), st.lists(st.sampled_from(WORDS.split()) | st.text(max_size=2)))
def test_any_text_is_parsed_or_refused(opening, words):
    text = opening + "".join(words) + ")" * bool(opening)
    try:
        assert parse(text).text == text.strip()
    except RuleError as error:
        assert 0 <= error.at <= len(text)
