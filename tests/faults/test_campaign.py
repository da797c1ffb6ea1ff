"""A short campaign, and proof that its checks can fail."""

import pytest

from tests.faults import campaign
from tests.faults.audit import audit
from tests.faults.faults import FAULTS
from tests.faults.servers import Servers
from tests.faults.sinks import SEVERAL, SINKS
from tests.faults.sources import SOURCES
from tests.faults.trial import Plan, Trial

SHORT = [
    ("csv", "gzip+rabbitmq+sqlite", "kill -9"),
    ("jsonl", "csv", "SIGTERM"),
    ("http", "sqlite", "kill -9 at the start"),
    ("gzip", "folder", "kill -9 at the commit"),
    ("jsonl", "parquet", "full disk"),
    ("http", "json", "cut download"),
    ("files", "zstd", "killed pool worker"),
    ("rabbitmq", "postgresql", "dropped connection"),
]


def test_a_short_campaign_loses_nothing(broker, postgres, tmp_path):
    plans = [Plan(1, number, *each) for number, each in enumerate(SHORT, 1)]
    with Servers(tmp_path, {"rabbitmq": broker, "postgres": postgres}) as servers:
        results = list(campaign.verdicts(plans, servers, tmp_path, len(plans)))
    assert [(plan, verdict.problems) for plan, verdict in results if verdict.problems] == []
    assert sum(verdict.struck for _, verdict in results) >= 4


def test_a_seed_gives_the_same_runs_however_many_and_they_cover_every_kind():
    plans = campaign.plans(1, 300)
    assert campaign.plans(1, 20) == plans[:20] != campaign.plans(2, 20)
    kinds = [{getattr(plan, part) for plan in plans} for part in ("source", "sink", "fault")]
    assert kinds == [set(SOURCES), {*SINKS, *SEVERAL}, set(FAULTS)]


@pytest.fixture(scope="module")
def ended(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trial")
    with Trial(Plan(1, 1, "jsonl", "jsonl", "kill -9 at the commit"), Servers(folder), folder) as trial:
        trial.rate *= 100
        trial.run()
        yield trial


@pytest.mark.parametrize(
    ("name", "harm", "problem"),
    [
        ("out.jsonl", lambda lines: lines[1:], "jsonl lost 1"),
        ("out.jsonl", lambda lines: lines[:1] + lines, "jsonl repeats 1"),
        ("out.jsonl", lambda lines: lines[::-1], "out of order"),
        ("out.jsonl", lambda lines: [line.replace(b"north", b"west") for line in lines], "changed records"),
        ("out.rejects.jsonl", lambda lines: lines[1:], "reject file lost 1"),
        ("out.rejects.jsonl", lambda lines: lines * 2, "reject file repeats"),
        ("../report.json", lambda lines: [line.replace(b": 900", b": 901") for line in lines], "the report"),
    ],
)
def test_the_audit_finds_harm(ended, name, harm, problem):
    assert audit(ended).problems == []
    whole = (path := ended.out / name).read_bytes()
    path.write_bytes(b"".join(harm(whole.splitlines(keepends=True))))
    problems = audit(ended).problems
    path.write_bytes(whole)
    assert problem in "\n".join(problems)
