"""python -m tests.faults --runs 300 --seed 1"""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from tests.faults import campaign, faults
from tests.faults.servers import Servers
from tests.support import loopback

ALL_TABLES = 10_001
"""The number of the first run that copies all tables. Those come after the --runs others."""


@click.command()
@click.option("--runs", default=300, show_default=True)
@click.option("--seed", default=1, show_default=True)
@click.option("--only", type=int, metavar="NUMBER", help="Repeat this run alone.")
@click.option("--matching", default="", metavar="TEXT", help="Only runs with this in their description.")
@click.option("--at-once", default=10, show_default=True, help="Runs side by side; they mostly wait.")
def main(runs, seed, only, matching, at_once):
    """Strike real runs with faults, resume them, and check every record. Exit 1 if any fails."""
    planned = campaign.plans(
        seed, only if only and only < ALL_TABLES else runs
    ) + campaign.plans_of_all_tables(seed, ALL_TABLES)
    planned = [plan for plan in planned if only in (None, plan.number)]
    chosen, results = [plan for plan in planned if matching in describe(plan)], []
    with TemporaryDirectory(prefix="rowmill-faults-") as name, Servers(folder := Path(name)) as servers:
        stay_on_loopback(folder)
        for plan, verdict in campaign.verdicts(chosen, servers, folder, at_once):
            results.append((plan, verdict))
            if verdict.problems:
                print(f"FAILED --seed {seed} --only {plan.number}: {describe(plan)}")
                print(*(f"    {problem}" for problem in verdict.problems), sep="\n", flush=True)
    print(*(campaign.table(results, by) for by in ("source", "sink", "fault")), sep="\n")
    print(f"A full disk is {'a small tmpfs' if faults.may_mount() else 'RLIMIT_FSIZE'}.")
    sys.exit(not results or any(verdict.problems for _, verdict in results))


def describe(plan):
    return f"{plan.source}{', all tables' * plan.is_of_all_tables} -> {plan.sink}, {plan.fault}"


def stay_on_loopback(home):
    unwanted = dict.fromkeys(name for name in os.environ if name.startswith("PG"))
    for name, value in (unwanted | loopback.environment(home)).items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


main()
