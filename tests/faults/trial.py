"""One run of the campaign: a command, struck by a fault, and resumed until it ends."""

import json
import os
import random
import shutil
import subprocess
import time
from contextlib import ExitStack, suppress
from typing import NamedTuple
from urllib.parse import urlsplit

from tests.faults import records
from tests.faults.faults import FAULTS
from tests.faults.sinks import SINKS
from tests.faults.sources import SOURCES
from tests.support.running import COMMAND, read_json
from tests.support.s3 import MotoBucket
from tests.support.web import relay

SECONDS = 3
"""That a run would take, left alone."""
PATIENCE = 150
SLOW_STEP = {"apply": {"code": f"import time; time.sleep({2 * SECONDS} / 900)", "parallel": True}}
"""A cluster takes no --rate."""


class Plan(NamedTuple):
    seed: int
    number: int
    source: str
    sink: str
    fault: str
    is_of_all_tables: bool = False
    """See `transfers`."""


class Trial(ExitStack):
    def __init__(self, plan, servers, folder):
        super().__init__()
        self.plan, self._servers = plan, servers
        self.random = random.Random(f"{plan.seed} {plan.number}")
        self.name = f"run_{plan.seed}_{plan.number}_{os.urandom(3).hex()}"
        self.source, self.fault = SOURCES[plan.source], FAULTS[plan.fault]
        self.sinks = [SINKS[name] for name in plan.sink.split("+")]
        is_emulated = any(each.server == "moto" and each.is_queue for each in (self.source, *self.sinks))
        self.records = records.make(90 if is_emulated else 900, self.random)
        self.rate = len(self.records) * len(self.sinks) // SECONDS
        self.folder = folder / self.name
        self.disk = self.folder / "disk"
        self.out, self.home, self.scratch = (self.disk / name for name in ("out", "home", "tmp"))
        self.report = self.disk / "report.json"
        self.environment = os.environ | {"ROWMILL_HOME": str(self.home), "TMPDIR": str(self.scratch)}
        self.is_relayed, self.drops, self.download_cuts = False, [], []
        self.is_read_slowly = self.is_restarted = False
        self.struck, self.said, self.process = 0, [], None
        self.is_drained, self._bucket = lambda: True, None

    def server(self, name):
        return self._servers[f"{name} to break" if name == self.fault.breaks else name]

    def port(self, name):
        port = urlsplit(self.server(name).url).port

        def passing(way):
            def change(data):
                with suppress(ValueError):
                    return self.drops.remove(way)
                return data

            return change

        ways = {way: passing(way) for way in ("to_server", "to_client")}
        return self.enter_context(relay(port, **ways)) if self.is_relayed else port

    def use_aws(self):
        self.environment["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{self.port('moto')}"

    def bucket(self):
        if not self._bucket:
            self._bucket = MotoBucket(self.server("moto").url, self.name.replace("_", "-"))
            self.use_aws()
        return self._bucket

    def run(self):
        self._lay_out()
        for _ in range(self.random.randint(1, self.fault.most)):
            has_struck = self.fault.strike(self)
            self.struck += has_struck
            if self._has_ended():
                return
        # A queue may take some seconds to notice that a killed run has let go of its messages.
        for _ in range(8 if self.source.is_queue else 1):
            self.start()
            if self.wait() and self._must_restart():
                self.start()
            if self.wait() not in (0, 3):
                break
            if self._has_ended():
                return
        raise RuntimeError("the run did not end, though nothing struck it")

    def start(self, program=(COMMAND,), *flags):
        self.report.unlink(missing_ok=True)
        self._lists_before = self._lists()
        if self.source.is_queue:  # as its owner would, or the next run would refuse to replace it
            for path in self.out.glob("out.*"):
                if not path.suffix[1:].isdigit() and ".rejects" not in path.name:
                    path.rename(f"{path}.{len(self.said)}")
        restarts = self._must_restart()
        self.is_restarted |= restarts
        self.process = subprocess.Popen(
            [*program, *self._arguments, "--restart" if restarts else "--resume", *flags],
            cwd=self.out,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.callback(self.process.kill)
        return self.process

    def reach_some_moment(self, latest=1.0):
        """Whether it is still running. Time counts from its first sign of life, as starting can be slow."""
        while self.process.poll() is None and self._lists() <= self._lists_before:
            time.sleep(0.02)
        time.sleep(self.random.uniform(0, latest * SECONDS / (len(self.said) + 1)))
        return self.process.poll() is None

    def wait(self):
        if not self.process.stderr.closed:
            self.said.append(self.process.communicate(timeout=PATIENCE)[1])
        return self.process.returncode

    def _must_restart(self):
        """Whether `--resume` was rightly refused, for a view or several sinks, of which one is a queue."""
        if not (self.said and "the earlier run cannot be resumed" in self.said[-1]):
            return False
        database = self.plan.source.split()[0]
        is_view = database == "mysql" and self.is_read_slowly and not self.source.cursor
        is_mixed = database in ("postgresql", "sqlite", "mysql", "duckdb") and len(self.sinks) > 1
        return (is_view or is_mixed) and any(sink.is_queue for sink in self.sinks)

    def _lists(self):
        return set(self.home.glob("temp-files/*"))

    def _has_ended(self):
        """A run that is killed just before its exit has ended too, unless `--resume` can tell that it has."""
        if self.wait() in (0, 3):
            return self.is_drained()
        has_reported = self.report.exists() and read_json(self.report)["status"] != "failed"
        has_checkpoint = any(
            path.suffix in (".json", ".finished") for path in self.home.glob("checkpoints/*")
        )
        return has_reported and not has_checkpoint and self.is_drained()

    def _lay_out(self):
        self.disk.mkdir(parents=True)
        self.callback(shutil.rmtree, self.folder)
        if self.fault.breaks:
            self.enter_context(self._servers.turns[self.fault.breaks])
        self.fault.prepare(self)
        for folder in (self.out, self.home, self.scratch):
            folder.mkdir()
        self._arguments = [*self._command(), "--report", self.report]

    def _command(self):
        (schema := self.folder / "schema.json").write_text(json.dumps(records.SCHEMA))
        source, places = self.source.place(self), [sink.place(self) for sink in self.sinks]
        steps, pace = [{"check": str(schema)}], ["--rate", str(self.rate)]
        if self.sinks[0].is_spread:
            steps.append(SLOW_STEP)
            pace = ["--cluster", self.server("dask").url]
        if len(places) == len(steps) == 1:
            command = ["load", source, *places, "--schema", schema, *self.sinks[0].flags]
        else:
            (self.out / "pipeline.yaml").write_text(
                json.dumps({"source": source, "steps": steps, "sinks": places})
            )
            command = ["run", "pipeline.yaml"]
        return [*command, *pace]
