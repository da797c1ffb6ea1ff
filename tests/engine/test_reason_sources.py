"""rowmill's own reasons, and its `Public` text, are shown in a run with secrets, so none may hold a value.

These tests read the source. Before you add to a list here, make sure that no record can supply the text.
Otherwise put it in the `Fault`'s detail, or make it a value of a `Message`.
"""

import ast
import re
from pathlib import Path

import pytest

import rowmill

ROOT = Path(rowmill.__file__).parent
TAKES_A_REASON = {
    "Fault",
    "Unreadable",
    "BadLog",
    "Problem",
    "placed",
    "_marking",
    "Unchangeable",
    "Undecryptable",
}

# The computed parts of reasons, by file: names, types, settings, counts and other reasons.
REASON_PARTS = {
    "collector/folding.py": {"_REASON.format(len(rejects))"},
    "connectors/files/folder_columns.py": {"dtype"},
    "connectors/queues/source.py": {"encoding"},
    "connectors/queues/sqs/sink.py": {"code", "limit", "refusal.code.rpartition('.')[2]"},
    "connectors/records.py": {"kind.__name__"},
    "connectors/sql/duckdb/constraints.py": {"check", "link.child.name", "link.parent.name"},
    "connectors/sql/mysql/insertion.py": {"kind"},
    "connectors/sql/postgres/connection.py": {"facts.constraint_name", "kind"},
    "datasets/events.py": {
        "fault.reason.replace('set format', 'pass --date-format').replace(' and time', '')"
    },
    "datasets/people.py": {"each.reason"},
    "descriptors/failures.py": {"cast[1]", "type(error).__name__"},
    "descriptors/grammars/embedded.py": {"wanted"},
    "descriptors/grammars/patterns.py": {"count"},
    "descriptors/grammars/text.py": {"getattr(error, 'reason', error)", "self.enc or 'UTF-8'"},
    "descriptors/grammars/votable.py": {"'s' * (len(cells) != 1)", "field.datatype"},
    "engine/nested_cells.py": {"values.NOT_FINITE"},
    "engine/redaction.py": {"reject.fault.reason"},
    "engine/reject_file.py": {"fault.reason"},
    "engine/reject_list.py": {"fault.reason"},
    "engine/repair.py": {"entry.reason"},
    "formats/csv_rows.py": {"count"},
    "formats/json_values.py": {"self._records_key"},
    "formats/jsonl.py": {"limit"},
    "formats/parquet_zones.py": {"_UNLIKE[zoned]"},
    "formats/sheet_table.py": {"cell.reason"},
    "lookups/columns.py": {"kind"},
    "formats/xml_split.py": {"not_well_formed(error)"},
    "model/json_check.py": {
        "fault.reason",
        "kind_of(line)",
        "reason.replace('Input data was truncated', 'the line ends too early')",
    },
    "model/records.py": {"problem"},
    "model/report.py": {"self.reason"},
    "model/zones.py": {"advice", "timezone"},
    "schema/caster.py": {"conventions.order_advice(gap)", "first"},
    "schema/casts.py": {
        "field.type",
        "hint",
        "plain.reason.partition(':')[0]",
        "str(error)",
        "str(error).partition(':')[0]",
    },
    "schema/notations.py": {"_POINT_FORMS[field.format]"},
    "schema/numbers.py": {"scale", "what"},
    "schema/rules.py": {
        "limits.exclusive_maximum",
        "limits.exclusive_minimum",
        "limits.maximum",
        "limits.minimum",
        "longest",
        "pattern",
        "shortest",
        "shown",
        "what",
    },
    "schema/times.py": {"field.format", "gap", "what"},
    "shuttle/logs/forms.py": {"fault.reason", "len(cells)", "len(schema.header)", "schema.id"},
    "shuttle/logs/types.py": {"field.spelt_type"},
    "shuttle/logs/verifier.py": {"check.reason", "names", "str(error)"},
    "steps/encryption.py": {"each.reason"},
    "steps/expressions.py": {"name"},
    "steps/python.py": {"own[-1]", "self.label", "type(error).__name__"},
    "steps/senzing.py": {"_KINDS[type(value)]", "fault.reason", "kind_of(line)", "name"},
    "steps/sql/expression.py": {"kind.reason", "self.text"},
    "steps/tokens.py": {"str(error)"},
    "steps/units.py": {"self._to"},
    "support/keys.py": {"start[4:-1]"},
}

# Where `Public` text has an exception's words, which are about a connection or a file there.
PUBLIC_ERRORS = {
    "connectors/queues/amqp/quorum.py",
    "connectors/queues/kafka/cluster.py",
    "connectors/queues/sqs/held.py",
    "connectors/sql/duckdb/connection.py",
    "connectors/sql/mysql/link.py",
    "connectors/sql/sqlite/connection.py",
    "descriptors/failures.py",
    "engine/executors/dask/scheduler.py",
    "formats/typed_frames.py",
    "model/errors.py",
    "storage/aws.py",
    "storage/http/download.py",
    "support/retry.py",
}


def called(node):
    return ast.unparse(node.func).rpartition(".")[2] if isinstance(node, ast.Call) and node.args else None


def computed_parts(node):
    """The parts of a text that are neither literals, constants nor formatted numbers."""
    match node:
        case ast.Constant():
            return set()
        case ast.JoinedStr(values=parts):
            return set().union(*map(computed_parts, parts))
        case ast.FormattedValue(value=value, format_spec=spec):
            return (
                set() if spec and re.fullmatch(r"f'[,.\dfg]+'", ast.unparse(spec)) else computed_parts(value)
            )
        case ast.IfExp(body=one, orelse=other) | ast.BinOp(left=one, op=ast.Add(), right=other):
            return computed_parts(one) | computed_parts(other)
    return set() if ast.unparse(node).isupper() else {ast.unparse(node)}


def reason_parts(tree):
    texts = []
    for node in ast.walk(tree):
        if called(node) in TAKES_A_REASON and "has_secret_reason" not in {each.arg for each in node.keywords}:
            texts.append(node.args[0])
        elif isinstance(node, ast.keyword) and node.arg == "reason":
            texts.append(node.value)
    parts = set().union(*map(computed_parts, texts))
    if "reason" in parts:
        for node in ast.walk(tree):
            if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "reason":
                parts |= computed_parts(node.value)
    return parts - {"reason"}


def public_parts(tree):
    texts = [node.args[0] for node in ast.walk(tree) if called(node) in ("Public", "public")]
    return set().union(*map(computed_parts, texts))


@pytest.fixture(scope="module")
def trees():
    return {path.relative_to(ROOT).as_posix(): ast.parse(path.read_bytes()) for path in ROOT.rglob("*.py")}


def test_reasons_are_made_only_of_known_parts(trees):
    assert {name: parts for name, tree in trees.items() if (parts := reason_parts(tree))} == REASON_PARTS


def test_public_text_has_no_value_and_no_unknown_exception(trees):
    parts = [(name, part) for name, tree in trees.items() for part in public_parts(tree)]
    assert [
        each for each in parts if re.search(r"\bquoted\(|\b(value|cell|record|row)s?(\[|$)", each[1])
    ] == []
    assert {name for name, part in parts if re.search(r"\berror(\)|$)", part)} == PUBLIC_ERRORS


@pytest.mark.parametrize(
    "code",
    [
        'Fault(f"{value} is odd")',
        'Fault("odd: " + value, name)',
        "Fault(reason=value)",
        'reason = f"{value} is odd"\nFault(reason)',
    ],
)
def test_a_value_in_a_reason_is_noticed(code):
    assert reason_parts(ast.parse(code)) == {"value"}
