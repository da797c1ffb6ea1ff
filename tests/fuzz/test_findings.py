"""The fuzzers' invariants hold on their seeds, and on what they have found. This needs no atheris."""

from importlib import import_module

import pytest

from rowmill.descriptors.descriptor import load
from rowmill.descriptors.document import DescriptorError, Place
from rowmill.shuttle.rules import RuleError
from rowmill.shuttle.rules.java_regex import read_regex
from tests.fuzz import TARGETS
from tests.fuzz.macros import DESCRIPTOR
from tests.support.running import write
from tests.support.tables import loaded


@pytest.mark.parametrize("name", TARGETS)
def test_the_seeds_pass(name):
    target = import_module(f"tests.fuzz.{name}")
    assert target.SEEDS and target.WORDS
    for seed in target.SEEDS:
        target.check(seed)


def test_a_title_that_is_not_text_is_passed_over():
    result = loaded(b"Caf\xe9 sales\n\nid,name\n1,Zo\xc3\xab\n2,Al\n")
    assert len(result.records) == 2 and "Caf? sales" in result.notes


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (r"\upper{" * 2000, "nested too deep"),
        (r"\metaString{loop}", "calls itself"),
        (r"\sqlquote{" * 40 + "}" * 40, "more than 262,144"),
        (r"\reSub{}{b}{s" * 100 + "}" * 100, "more than 262,144"),
        (rf"\reSub{{}}{{{'a' * 50_000}}}{{{'b' * 50_000}}}", "more than 16,777,216"),
        (r"\reSub{a\{99999999999\}}{b}{c}", "too large"),
    ],
    ids=["deep", "endless", "doubling", "slow doubling", "squaring", "huge count"],
)
def test_macros_that_would_exhaust_the_stack_or_memory_are_refused(text, reason):
    with pytest.raises(DescriptorError, match=f"line .*{reason}"):
        load(write("q.rd", DESCRIPTOR)).macros.expand(text, Place("q.rd", 1))


def test_a_regex_that_would_take_long_to_compile_is_refused():
    assert read_regex(r"\b\p{L}+\b " * 4, 0)[0].fullmatch("a bé c d ")
    with pytest.raises(RuleError, match="too many Unicode classes"):
        read_regex(r"\R\b$" * 400, 0)
