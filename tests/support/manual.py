"""Follows a page of the manual as a reader would, with servers on loopback for those that it names."""

import os
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from tests.shuttle.generation.harness import tool
from tests.support.dask import Dask
from tests.support.loopback import accepts, free_port, wait_until
from tests.support.running import COMMAND

NOT_RUN = ("make ", "pip ", "docker ", ".ci/run")
SHUTTLE_FILES = {"java": "*.java", "objc": "*.h", "swift": "*.swift"}


def blocks(text):
    """Each block's language and code, and whether it comes directly after another block."""
    for found in re.finditer(r"^```(\w*)\n(.*?)^```$", text, re.DOTALL | re.MULTILINE):
        yield found[1], found[2], text[: found.start()].rstrip().endswith("```")


def shell_commands(code):
    return code.replace("\\\n", "").splitlines()


def hosts(text):
    return set(re.findall(r"://(?:[^/@\s]*@)?([^/?'\"\s]+)", text))


class Reader(ExitStack):
    def __init__(self, fixture):
        super().__init__()
        self._fixture, self._port, self._printed = fixture, free_port(), ""
        self._unused, self._waiting = set(), []
        self._variables = {
            "PATH": f"{Path(COMMAND).parent}{os.pathsep}{os.environ['PATH']}",
            "AIDENTIFIED_URL": f"http://127.0.0.1:{self._port}",
        }
        # A server starts only when a page names it, and only once.
        self._stand_ins = {
            "amqp://localhost": lambda: fixture("broker").url,
            "postgresql://localhost/shop": lambda: fixture("postgres").url,
            "mysql://localhost/shop": lambda: fixture("mysql").url,
            "s3://my-bucket/": lambda: fixture("bucket").url(""),
            "sqs://lookup?queue-name=networks": self._sqs,
            "kafka://localhost:9092/networks": lambda: fixture("kafka").create("networks"),
            "tcp://localhost:8786": lambda: self.enter_context(Dask(Path("dask").resolve(), workers=1)).url,
            "localhost:5140": lambda: f"127.0.0.1:{self._port}",
            "--port 5140": lambda: f"--port {self._port}",
            "127.0.0.1:8400": lambda: f"127.0.0.1:{self._port}",
            "rowmill serve": lambda: f"rowmill serve --port {self._port}",
        }
        self._started = {}

    def follow(self, text):
        for language, code, adjoins in blocks(text):
            assert language in ("sh", "text") or not hosts(code), f"only commands get stand-ins: {code}"
            if language == "sh":
                commands = [each for each in shell_commands(code) if not each.startswith(NOT_RUN)]
                self._printed = "".join(map(self._command, commands))
            elif language == "text":
                assert not adjoins or code in self._printed, self._printed
            elif language == "yaml":
                self._save(code)
            elif language == "python":
                self._run([sys.executable, "-c", code])
            elif language == "js":
                self._run([tool("node"), "--input-type=module", "--eval", code])
            elif language in SHUTTLE_FILES:
                generated = "".join(path.read_text() for path in Path().rglob(SHUTTLE_FILES[language]))
                called = set(re.findall(r"\b(\w+_\w*|to[A-Z]\w+)(?=[(:\]])", code))
                assert called and not called - set(re.findall(r"\w+", generated)), code
            else:
                assert language == "toml", f"nothing checks a block of {language!r}"
        assert not self._unused, "no command uses these files"
        for process in self._waiting:
            assert process.poll() is None, process.args

    def _sqs(self):
        self._fixture("moto").create("networks")
        return "sqs://lookup?queue-name=networks"

    def _save(self, code):
        named = re.match(r"# (\S+\.yaml)\n", code)
        assert named, f"this block needs a first line with its file's name:\n{code}"
        path, content = Path(named[1]), code[named.end() :]
        if path.exists():
            assert path.read_text() == content
        path.write_text(content)
        self._unused.add(named[1])

    def _command(self, command):
        self._unused -= set(shlex.split(command, comments=True))
        for named, stand_in in self._stand_ins.items():
            if named in command:
                if named not in self._started:
                    self._started[named] = stand_in()
                command = command.replace(named, self._started[named])
        ours = hosts(" ".join(self._started.values())) | {f"127.0.0.1:{self._port}"}
        assert hosts(command) <= ours, f"this would reach a server that the test did not start: {command}"
        if command.startswith("curl "):
            tool("curl")
        if command.endswith("# until Ctrl-C"):
            return self._start(command)
        if command.startswith("export "):
            printed = self._run(["bash", "-c", f"{command} && env -0 > .variables"])
            self._variables = dict(
                each.split("=", 1) for each in Path(".variables").read_text().split("\0")[:-1]
            )
            return printed
        exits = re.search(r"# exit (\d)$", command)
        return self._run(["bash", "-c", command], int(exits[1]) if exits else 0)

    def _run(self, arguments, exits=0):
        done = subprocess.run(
            arguments,
            stdin=subprocess.DEVNULL,
            env=os.environ | self._variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=120,
        )
        assert done.returncode == exits, f"{arguments[-1]}\n{done.stdout}"
        return done.stdout

    def _start(self, command):
        process = subprocess.Popen(["bash", "-c", f"exec {command}"], env=os.environ | self._variables)
        self._waiting.append(process)
        self.callback(process.wait, 60)
        self.callback(process.terminate)
        if "--port" in command:
            wait_until(lambda: accepts(self._port) or process.poll() is not None)
        else:
            queue = re.search(r"queue-name=(\w+)", command)[1]
            with self._fixture("broker").channel() as channel:
                wait_until(lambda: channel.queue_declare(queue, passive=True).method.consumer_count)
        return ""
