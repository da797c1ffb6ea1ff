"""`execute` elements: jobs that run on a timer, when a descriptor is loaded, or when asked."""

from __future__ import annotations

import re
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rowmill.config import registry
from rowmill.descriptors import vocabulary
from rowmill.descriptors.document import DescriptorError, Node
from rowmill.descriptors.element import Element, Resource
from rowmill.descriptors.failures import failure
from rowmill.descriptors.procedures import Procedure
from rowmill.model.errors import RowmillError, UsageError, os_errors, suggestion
from rowmill.model.protocols import Context
from rowmill.support.location import Location

_TIME = re.compile(r"(?:w([1-7])\s+|m(2[0-8]|1\d|0?[1-9])\s+)?(2[0-3]|[01]?\d):([0-5]?\d)")


class Job(Element):
    """An <execute> element. The job's code has it as `execDef`."""

    def __init__(self, node: Node, rd: Resource) -> None:
        vocabulary.check(node)
        super().__init__(node, rd)
        self.title = node.get("title") or self.id or f"the job at {node.place}"
        self.every = node.number("every", 0)
        self.at = [self._time(each) for each in node.listed("at")]
        self.on = node.get("on")
        if self.on not in (None, "loaded"):
            raise node.error(f'on="{self.on}" is not supported: the one event is loaded')
        if sum(map(bool, (self.every, self.at, self.on))) != 1:
            raise node.error("<execute> needs exactly one of every, at and on")
        if (job := node.one("job")) is None:
            raise node.error("<execute> needs a <job>")
        self.procedure = Procedure(job, rd, rd.macros)
        self._function: Callable[..., Any] | None = None

    def _time(self, text: str) -> dict[str, int]:
        """As cron's fields, in which Monday is 0."""
        if not (found := _TIME.fullmatch(text)):
            raise self.node.error(f"at takes times such as 3:30, w3 15:02 or m22 7:30; not {text!r}")
        weekday, day, hour, minute = found.groups()
        when = {"day_of_week": int(weekday) - 1} if weekday else {"day": int(day)} if day else {}
        return when | {"hour": int(hour), "minute": int(minute)}

    def set_up(self) -> Callable[..., Any]:
        self._function = self._function or self.procedure.start(self)
        return self._function

    def run(self) -> None:
        function = self.set_up()
        try:
            function(self.rd, self)
        except (Exception, SystemExit) as error:
            if not isinstance(error, SystemExit) or error.code:
                raise failure(error, self.node.place, self.title) from error

    def spawn(self, cliList: Sequence[str]) -> None:
        """Runs a program in the resource folder, and waits for it."""
        command = cliList if isinstance(cliList, str) else " ".join(map(str, cliList))
        with os_errors(f"run {command}"):
            done = subprocess.run(cliList, cwd=self.rd.resdir, stdin=subprocess.DEVNULL, check=False)
        if done.returncode:
            raise RowmillError(f"{command} ended with status {done.returncode}")

    def spawnPython(self, pythonFile: str) -> None:
        self.spawn([sys.executable, self.rd.getAbsPath(pythonFile)])


def of(rd: Resource) -> list[Job]:
    return [Job(node, rd) for node in rd.node.all("execute")]


def of_loading(rd: Resource) -> list[Callable[[], object]]:
    """What may leave something on `rd` for other code: jobs on="loaded", and setups that name `rd`."""
    found: list[Callable[[], object]] = []
    for node in rd.node.all("execute"):
        if node.get("on"):
            found.append(Job(node, rd).run)
            continue
        try:
            job = Job(node, rd)
        except DescriptorError:  # an import does not need a timed job; `rd check` tells of its mistakes
            continue
        found += [job.set_up] if "rd" in job.procedure.setup_names else []
    return found


def execute(rd: Resource, name: str, database: str | None = None) -> None:
    """Runs the job with this id, or else this title, after those that run on loading."""
    named = {node.get(key): node for key in ("title", "id") for node in rd.node.all("execute")}
    if name not in named:
        known = [node.get("id") or node.get("title", "") for node in rd.node.all("execute")]
        raise UsageError(f"{rd.node.place.file} has no execute {name}: {suggestion(name, known)}")
    job = Job(named[name], rd)
    with transaction(rd, database):
        for node in rd.node.all("execute"):
            if node.get("on") and node is not job.node:
                Job(node, rd).run()
        job.run()


@contextmanager
def transaction(rd: Resource, database: str | None) -> Iterator[None]:
    """The descriptor's code can use this database, which keeps nothing unless all goes well."""
    if database is None:
        yield
        return
    location = Location(database)
    if location.scheme not in registry.DIALECTS:
        raise UsageError("--to takes sqlite:///FILE or postgresql://HOST/DATABASE", "to")
    sink = registry.find("sink", location.scheme)(location, tables="built")
    context = Context(lambda _text: None, lambda _topic, _items: None, tables=())
    try:
        sink.open(context)
        rd.site.sessions = context.sessions
        yield
        sink.prepare_commit()
        sink.commit()
    except BaseException:
        sink.abort()
        raise
    finally:
        rd.site.sessions = []
