"""`rowmill schema infer` and `rowmill schema diff`."""

from typing import Any

import click

from rowmill.cli import flags
from rowmill.formats.base import ReadOptions


@click.group(short_help="Infer a schema, or compare two.", epilog="Example: rowmill schema infer orders.csv")
def schema() -> None:
    """Work with Frictionless Table Schema files. diff also compares log schemas."""


@schema.command(epilog="Example: rowmill schema infer orders.csv --output orders.schema.yaml")
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
@click.option("-o", "--output", metavar="FILE", help="A .yaml or .json file. Default: YAML on stdout.")
@flags.limit
@flags.overwrite
@flags.debug
@flags.of(ReadOptions)
def infer(inputs: tuple[str, ...], output: str | None, overwrite: bool, debug: bool, **reading: Any) -> int:
    """Read the whole input, or up to --limit, and write a schema to edit.

    Exit: 0 done; 3 done, but some lines could not be read; 1 failed; 2 usage.
    """
    from rowmill.cli.console import Console, answering
    from rowmill.cli.text_output import text_output
    from rowmill.engine.infer import Inference
    from rowmill.schema.table_schema import dump_schema

    with answering(debug), text_output(output, overwrite) as write:
        inference = Inference(inputs, **flags.given(reading))
        code = Console(quiet=not reading["limit"], debug=debug, summary="check").run(
            lambda: inference.pipeline
        )
        if code in (0, 3):
            write(dump_schema(inference.schema(), as_json=str(output).lower().endswith(".json")))
    return code


@schema.command(epilog="Example: rowmill schema diff released.yaml orders.schema.yaml")
@click.argument("old")
@click.argument("new")
def diff(old: str, new: str) -> int:
    """List the changes from OLD to NEW, as breaking or safe. Both are Table Schemas, or both log schemas.

    Exit: 0 nothing breaks; 1 something does; 2 a schema cannot be read.
    """
    from rowmill.cli.console import answering, printable
    from rowmill.shuttle.diff import diff_schemas

    with answering():
        changes = diff_schemas(old, new)
    for change in changes:
        field = f"{change.field}: " if change.field else ""
        click.echo(printable(f"{'breaking' if change.breaking else 'safe':8}  {field}{change.what}"))
    if not changes:
        click.echo("no changes")
    return int(any(change.breaking for change in changes))
