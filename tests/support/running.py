"""Running the command as users do, and making and reading its files."""

import json
import subprocess
import sys
from pathlib import Path

COMMAND = str(Path(sys.executable).with_name("rowmill"))


def rowmill(*arguments, input=None, **settings):
    """`stdout` is bytes; `stderr` is text."""
    settings.setdefault("stdout", subprocess.PIPE)
    if "stdin" not in settings:
        settings["input"] = input or b""
    result = subprocess.run([COMMAND, *map(str, arguments)], stderr=subprocess.PIPE, timeout=120, **settings)
    result.stderr = result.stderr.decode()
    assert "--debug" in arguments or "Traceback" not in result.stderr
    return result


def start(*arguments, **settings):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([COMMAND, *map(str, arguments)], **pipes | settings)


def record(number, padding=0):
    return b'{"DATA_SOURCE": "TEST", "RECORD_ID": "%d", "NOTE": "%s"}' % (number, b"x" * padding)


def records(count, padding=0):
    return [record(number, padding) for number in range(1, count + 1)]


def joined(lines):
    return b"".join(line + b"\n" for line in lines)


def write(name, content):
    """Bytes, text, or a list of lines."""
    if isinstance(content, str):
        content = content.encode()
    Path(name).write_bytes(content if isinstance(content, bytes) else joined(content))
    return name


def read_jsonl(name):
    return [json.loads(line) for line in Path(name).read_bytes().splitlines()]


def read_json(name):
    return json.loads(Path(name).read_bytes())


def files():
    """The names in the working folder, hidden ones too."""
    return sorted(path.name for path in Path().iterdir())


def balances(output):
    return (
        output.read + output.added == output.delivered + output.rejected + output.dropped + output.undelivered
    )


def make_sink(output, **options):
    from rowmill.engine.pipeline import make_route

    return make_route(output, **options).sink
