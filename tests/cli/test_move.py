import gzip
import json
import os
import re
import time
from pathlib import Path

import pytest

from rowmill import __version__
from tests.support.running import files, joined, read_json, read_jsonl, record, records, rowmill, start, write
from tests.support.web import http_server

ROOT = Path(__file__).parents[2]


def move(*arguments, **settings):
    return rowmill("move", *arguments, **settings)


def with_variables(**variables):
    return os.environ | {f"SENZING_TOOLS_{name}": value for name, value in variables.items()}


def test_the_truth_set_goes_from_http_to_rabbitmq_and_to_sqs(reference_data, broker, moto, queue):
    data = (reference_data / "senzing-truth-set/customers.jsonl").read_bytes()
    sqs_url = moto.create(queue)
    with http_server(lambda request: request.reply(data)) as server:
        for output in (
            f"{broker.url}?exchange=x{queue}&queue-name={queue}",
            f"sqs://lookup?queue-name={queue}",
        ):
            assert (
                move("--input-url", f"{server.url}/customers.jsonl", "--output-url", output).returncode == 0
            )
    assert len(data.splitlines()) == 120
    assert broker.bodies(queue) == data.splitlines()
    assert sorted(moto.bodies(sqs_url)) == sorted(data.splitlines())


def test_senzings_bad_sample_gives_twelve_records_and_four_rejects(reference_data):
    result = move("--input-url", (reference_data / "move/validation/bad.jsonl").resolve().as_uri())
    assert (result.returncode, len(result.stdout.splitlines())) == (0, 12)
    found = [(each["line"], each["code"]) for each in read_jsonl("bad.rejects.jsonl")]
    assert found == [(2, 3002), (3, 3001), (8, 3000), (14, 3000)]


def test_rejects_are_logged_and_the_exit_code_is_0():
    result = move(input=joined([record(1), b"{}"]))
    assert (result.returncode, result.stdout) == (0, joined(records(1)))
    assert "move: Error validating line 2 a DATA_SOURCE field is required\n" in result.stderr


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize(
    ("first", "last"), [(3, 5), (0, 2), (39_998, 0), (9000, 30_000), (50_000, 0), (-1, -1)]
)
def test_record_min_and_max_are_physical_lines(first, last, workers):
    lines = records(40_000)
    lines[3], lines[8997], lines[20_000] = b"", b"\xff", b"\xff"
    arguments = [f"--record-min={first}", f"--record-max={last}", "--workers", workers]
    result = move("--input-url", write("in.jsonl", lines), *arguments)
    wanted = list(enumerate(lines, 1))[max(first - 1, 0) : last if last > 0 else None]
    assert result.stdout == joined(line for _, line in wanted if line.startswith(b"{"))
    assert re.findall(r"validating line (\d+)", result.stderr) == [
        str(n) for n, line in wanted if line == b"\xff"
    ]


def test_record_max_ends_an_endless_input():
    process = start("move", "--record-max", 2)
    process.stdin.write(joined(records(5)))
    process.stdin.flush()
    assert (process.wait(20), process.stdout.read()) == (0, joined(records(2)))


@pytest.mark.parametrize(
    ("name", "file_type", "packed", "works"),
    [
        ("injsonl", "", False, True),
        ("ingz", "", True, True),
        ("in.json", "", False, False),
        ("in.JSONL", "", False, False),
        ("in.json", "jsonl", False, True),
        ("in.dat", "Gz", True, True),
        ("in.dat", "GZ", False, False),
        ("in.jsonl", "GZ", False, True),
        ("in.jsonl", "CSV", False, True),
        ("in.gz", "", False, False),
        ("in.gz", "JSONL", False, True),
    ],
)
def test_the_file_type_rule(name, file_type, packed, works):
    data = joined(records(2))
    result = move(
        "--input-url", write(name, gzip.compress(data) if packed else data), "--input-file-type", file_type
    )
    assert (result.returncode, result.stdout) == ((0, data) if works else (1, b""))


def test_an_output_name_that_says_nothing_needs_the_type():
    assert move("--output-url", "out.json", input=record(1)).returncode == 1
    assert move("--output-url", "out.json", "--input-file-type", "JSONL", input=record(1)).returncode == 0
    assert Path("out.json").read_bytes() == joined(records(1))


def test_a_flag_beats_a_variable_which_beats_the_first_configuration_file(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    write("move.yaml", f"input-url: {write('in.jsonl', records(9))}\nrecord-max: 4\n")
    assert move().stdout == joined(records(4))
    Path(".senzing-tools").mkdir()
    write(".senzing-tools/move.yaml", "input-url: in.jsonl\nrecord-max: 3\njson-output: false\nother: 1\n")
    result = move()
    assert result.stdout == joined(records(3))
    assert f"Applying configuration file: {tmp_path}/.senzing-tools/move.yaml" in result.stderr
    assert "unknown key other" in result.stderr
    assert move(env=with_variables(RECORD_MAX="2")).stdout == joined(records(2))
    assert move("--record-max=1", env=with_variables(RECORD_MAX="2")).stdout == joined(records(1))


def test_a_broken_configuration_file_is_not_quoted(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    write("move.yaml", "record-max: 1\noutput-url: amqp://ann:secret@localhost: x\n")
    result = move()
    assert result.returncode == 1 and "not YAML at line 2" in result.stderr and "secret" not in result.stderr


def test_every_setting_has_its_variable():
    values = {
        "INPUT_URL": write("in.dat", records(5)),
        "INPUT_FILE_TYPE": "JSONL",
        "OUTPUT_URL": "out.jsonl",
        "RECORD_MIN": "2",
        "RECORD_MAX": "4",
        "RECORD_MONITOR": "3",
        "MONITORING_PERIOD_IN_SECONDS": "7",
        "DELAY_IN_SECONDS": "1",
        "LOG_LEVEL": "DEBUG",
        "CORE_INSTANCE_NAME": "mine",
    }
    started = time.monotonic()
    result = move(env=with_variables(**values, JSON_OUTPUT="T"))
    assert time.monotonic() - started >= 1
    shown = json.loads(result.stderr.splitlines()[0])["details"]
    assert {name: str(shown[name.lower().replace("_", "-")]) for name in values} == values
    assert Path("out.jsonl").read_bytes() == joined(records(4)[1:])


@pytest.mark.parametrize(
    ("flag", "is_json"),
    [("--json-output", True), ("--json-output=true", True), ("--json-output=false", False)],
)
def test_json_output_is_a_switch_that_also_takes_a_value(flag, is_json):
    assert move(flag, "--record-max", 1, input=record(1)).stderr.startswith("{") == is_json


def test_a_json_log_is_one_object_a_line():
    result = move("--json-output", "--record-monitor=2", "--max-rejects=0%", input=joined([record(1), b"{}"]))
    entries = [json.loads(line) for line in result.stderr.splitlines()]
    assert all(list(entry) == ["time", "level", "text", "id", "details"] for entry in entries)
    assert [(entry["id"], entry["level"]) for entry in entries] == [
        ("SZTL62022900", "INFO"),
        ("SZTL62022002", "INFO"),
        ("SZTL62023010", "WARN"),
        ("SZTL62022001", "INFO"),
        ("SZTL62023903", "WARN"),
        ("SZTL62025900", "FATAL"),
    ]
    assert entries[2]["details"].items() >= {"line": 2, "code": 3001}.items()


def test_statistics_come_each_period():
    result = move("--monitoring-period-in-seconds=1", "--rate=10", input=joined(records(15)))
    assert result.stderr.count("Runtime statistics") >= 2


@pytest.mark.parametrize(
    ("arguments", "variables", "code", "message"),
    [
        (["--no-such-flag"], {}, 1, "No such option"),
        (["--record-min", "x"], {}, 1, "--record-min"),
        (["amqp://ann:secret@localhost"], {}, 1, "takes no arguments"),
        (["--output-url", "nats://localhost"], {}, 1, "no sink called nats"),
        (["--input-url", "file:///absent.jsonl"], {}, 1, "No such file"),
        (["--output-url", "absent/out.jsonl"], {}, 1, "no folder absent"),
        ([], {"RECORD_MIN": "x"}, 2, "SENZING_TOOLS_RECORD_MIN"),
        ([], {"JSON_OUTPUT": "perhaps"}, 2, "SENZING_TOOLS_JSON_OUTPUT"),
        (["--log-level", "LOUD"], {}, 2, "--log-level"),
    ],
)
def test_exit_codes_are_the_originals(arguments, variables, code, message):
    result = move(*arguments, env=with_variables(**variables))
    assert result.returncode == code and message in result.stderr and "secret" not in result.stderr


def test_version_completion_and_docs():
    version = f"move: Move records from one location to another. - version {__version__}\n"
    assert move("--version").stdout.decode() == version
    assert b"_ROWMILL_COMPLETE" in move("completion", "zsh").stdout
    assert move("docs", "-d", ".").returncode == 0 and "--input-url" in Path("move.md").read_text()


def test_the_images_entry_point_takes_its_command_from_the_environment():
    assert 'ENTRYPOINT ["rowmill"]' in (ROOT / "Dockerfile").read_text()
    environment = with_variables(COMMAND="move", INPUT_URL=write("in.jsonl", records(3)))
    assert rowmill(env=environment).stdout == joined(records(3))
    assert rowmill("--record-max", 1, env=environment).stdout == joined(records(1))
    assert rowmill("check", "in.jsonl", env=environment).stdout == b""
    assert files() == ["in.jsonl"]


def test_the_report_has_the_exit_code_of_the_latest_run():
    assert move("--report", "r.json", input=joined([record(1), b"bad"])).returncode == 0
    assert read_json("r.json").items() >= {"status": "rejects", "exit_code": 0}.items()
    assert move("--report", "r.json", "--output-url", "out.xyz").returncode == 1
    assert read_json("r.json").items() >= {"status": "failed", "exit_code": 1}.items()


def test_an_exchange_alone_adds_no_queue(broker, queue):
    with broker.channel() as channel:
        channel.exchange_declare(f"x{queue}", "fanout")
        channel.queue_declare(queue)
        channel.queue_bind(queue, f"x{queue}")
    assert move("--output-url", f"{broker.url}?exchange=x{queue}", input=record(1)).returncode == 0
    assert (broker.depth(queue), broker.depth("senzing-rabbitmq-queue")) == (1, 0)


@pytest.mark.parametrize("content", ['[\n  {\n    "a": 1\n  }\n]\n', '[{"a": 1}]\n', '{\n  "a": 1\n}\n'])
def test_an_array_or_indented_json_is_named_with_the_way_to_convert_it(content):
    result = rowmill("move", "--input-url", write("in.jsonl", content))
    assert "an array or indented JSON; rowmill load INPUT OUTPUT.jsonl" in result.stderr
    assert {each["code"] for each in read_jsonl("in.rejects.jsonl")} == {3000}


def test_a_line_gains_nothing_from_the_name_of_its_folder():
    Path("day=1").mkdir()
    result = rowmill("move", "--input-url", write("day=1/in.jsonl", [record(1)]))
    assert result.stdout == record(1) + b"\n"


def test_an_empty_input_replaces_records_only_if_that_is_allowed():
    command = ["move", "--output-url", write("out.jsonl", [record(1)]), "--overwrite"]
    assert "--allow-shrink" in rowmill(*command).stderr and Path("out.jsonl").read_bytes()
    assert rowmill(*command, "--allow-shrink").returncode == 0 and not Path("out.jsonl").read_bytes()
