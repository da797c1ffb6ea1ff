"""Plans runs from a seed, carries them out side by side, and adds them up."""

import random
from concurrent.futures import ThreadPoolExecutor
from itertools import product

from tests.faults import transfers
from tests.faults.audit import Verdict, audit
from tests.faults.faults import FAULTS
from tests.faults.sinks import SEVERAL, SINKS
from tests.faults.sources import SOURCES
from tests.faults.trial import Plan, Trial

_REPLACED = {"jsonl", "json", "gzip", "zstd", "csv", "parquet", "s3", "lookup", "folder drift"}


def plans(seed, count):
    """Every pair of a sink and a fault comes once before any comes again. More runs keep the first ones."""
    chance, made = random.Random(seed), []
    choices = {
        (sink, fault): sources
        for sink, fault in product([*SINKS, *SEVERAL], FAULTS)
        if (sources := [source for source in SOURCES if _suit(source, sink, fault)])
    }
    while len(made) < count:
        for sink, fault in chance.sample(list(choices), len(choices)):
            made.append(Plan(seed, len(made) + 1, chance.choice(choices[sink, fault]), sink, fault))
    return made[:count]


def plans_of_all_tables(seed, first_number):
    """Return a copy of all tables for each of its sources, sinks and faults."""
    kinds = product(transfers.SOURCES, transfers.SINKS, transfers.FAULTS)
    return [Plan(seed, number, *kind, True) for number, kind in enumerate(kinds, first_number)]


def carry_out(plan, servers, folder):
    with (transfers.TransfersTrial if plan.is_of_all_tables else Trial)(plan, servers, folder) as trial:
        try:
            trial.run()
            verdict = trial.audit() if plan.is_of_all_tables else audit(trial)
        except Exception as error:
            verdict = Verdict(trial.struck, problems=[repr(error)])
    if verdict.problems:
        verdict.problems += [f"attempt {n}: {text.strip()}" for n, text in enumerate(trial.said, 1)]
    return verdict


def verdicts(chosen, servers, folder, at_once):
    for plan in chosen:  # before the machine is busy
        trial = Trial(plan, servers, folder)
        for name in filter(None, (part.server for part in (trial.source, *trial.sinks))):
            trial.server(name)
    with ThreadPoolExecutor(at_once) as pool:
        yield from zip(chosen, pool.map(lambda plan: carry_out(plan, servers, folder), chosen), strict=True)


def table(results, by):
    """`by` is a field of a plan."""
    groups = {}
    for plan, verdict in sorted(results, key=lambda result: getattr(result[0], by)):
        groups.setdefault(getattr(plan, by), []).append(verdict)
    groups["all"] = [verdict for _, verdict in results]
    counted = ("struck", "records", "lost", "repeated", "redelivered")
    rows = [[by, "runs", *counted, "failed"]]
    for name, group in groups.items():
        sums = [sum(getattr(verdict, key) for verdict in group) for key in counted]
        rows.append([name, len(group), *sums, sum(bool(verdict.problems) for verdict in group)])
    return "".join(f"{name:24}{''.join(f'{cell:>12}' for cell in cells)}\n" for name, *cells in rows)


def _suit(source_name, sink_names, fault_name):
    source, fault = SOURCES[source_name], FAULTS[fault_name]
    sinks = [SINKS[name] for name in sink_names.split("+")]
    if sinks[0].is_spread and not (source_name == "files" and fault.suits_cluster):
        return False
    if source.is_queue and not all(sink.adds for sink in sinks):
        return False
    if source.cursor and not _REPLACED.isdisjoint(sink_names.split("+")):
        return False  # a second run would replace what the first has delivered, and is refused
    if fault.servers and not any(sink.server in fault.servers for sink in sinks):
        # Breaking a broker is slow, so one kind of file stands for all that have no server.
        return sink_names == "jsonl" and source.server in fault.servers
    return fault.source in (None, source_name)
