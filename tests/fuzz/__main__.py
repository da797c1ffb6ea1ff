"""python -m tests.fuzz [TARGET...] [--seconds N] [--replay FILE]"""

import os
import random
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from tests.fuzz import TARGETS

MEMORY_MIB = 1024
SECONDS_AN_INPUT = 20


@click.command()
@click.argument("targets", nargs=-1, type=click.Choice(TARGETS))
@click.option("--seconds", default=60, show_default=True, help="For each target.")
@click.option("--folder", default="build/fuzz", show_default=True, help="Keeps each corpus and its findings.")
@click.option("--replay", type=click.Path(exists=True, resolve_path=True), help="Try only this finding.")
@click.option("--in-process", is_flag=True, hidden=True)
def main(targets, seconds, folder, replay, in_process):
    """Fuzz the parsers with atheris. Exit 1 if any fails, hangs or passes the memory cap."""
    if in_process:
        fuzz(*targets, seconds, Path(folder).resolve(), replay)
    failed = []
    for name in targets or TARGETS:
        # libFuzzer ends its process without clearing up, so its folder is removed here.
        with TemporaryDirectory(prefix="rowmill-fuzz-") as scratch:
            command = [sys.executable, "-m", "tests.fuzz", name, "--in-process", f"--seconds={seconds}"]
            command += [f"--folder={folder}", *[f"--replay={replay}"] * bool(replay)]
            failed += [name] * bool(subprocess.call(command, env=os.environ | {"TMPDIR": scratch}))
    sys.exit(f"findings in {folder}: {', '.join(failed)}" if failed else 0)


def fuzz(name, seconds, folder, replay):
    import atheris

    with atheris.instrument_imports(include=["rowmill"]):
        target = import_module(f"tests.fuzz.{name}")
    (corpus := folder / name).mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(target.SEEDS):
        (corpus / f"seed-{number}").write_bytes(seed)
    os.chdir(os.environ["TMPDIR"])
    Path("words").write_text("".join(f'"{_escaped(word)}"\n' for word in target.WORDS))
    flags = {
        "max_total_time": seconds,
        "rss_limit_mb": MEMORY_MIB,
        "timeout": SECONDS_AN_INPUT,
        "max_len": 8192,
        "len_control": 0,
        "dict": "words",
        "artifact_prefix": f"{corpus}-",
        "verbosity": 0,
        "print_final_stats": 1,
    }

    def mutated(data, most, seed):
        chance = random.Random(seed)
        way = chance.random()
        if way < 0.1:  # changing bytes never builds what is nested deep, or long
            start = chance.randint(0, len(data))
            return (
                data[:start]
                + data[start : start + chance.randint(1, 16)] * chance.randint(2, 600)
                + data[start:]
            )[:most]
        if way < 0.8 and hasattr(target, "mutated"):
            return target.mutated(data, chance)[:most]
        return atheris.Mutate(data, most)

    given = [f"-{flag}={value}" for flag, value in flags.items()]
    atheris.Setup([name, *given, replay or str(corpus)], target.check, custom_mutator=mutated)
    atheris.Fuzz()


def _escaped(word):
    return "".join(f"\\x{byte:02x}" for byte in word)


main()
