"""`rowmill run`: a pipeline file."""

from typing import Any

import click

from rowmill.cli import flags
from rowmill.connectors.sql.options import SqlOptions
from rowmill.engine.follow_options import FollowOptions


def _print_json_schema(context: click.Context, _option: click.Parameter, wanted: bool) -> None:
    if wanted:
        import json

        from rowmill.cli.console import answering
        from rowmill.engine.pipeline_file import json_schema

        with answering():
            click.echo(json.dumps(json_schema(), indent=2))
        context.exit()


@click.command(
    short_help="Run a pipeline file.", epilog="Example: rowmill run examples/orders.yaml --dry-run"
)
@click.argument("file", metavar="PIPELINE.yaml")
@click.option(
    "--source", metavar="INPUT", help="Read this in place of the file's source, as with mended rejects."
)
@click.option(
    "--sink", metavar="OUTPUT", multiple=True, help="Write this in place of the file's sinks. Repeatable."
)
@click.option("--dry-run", is_flag=True, help="Show the first records after each step, and deliver nothing.")
@click.option(
    "--json-schema",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_print_json_schema,
    help="Print the JSON Schema of pipeline files, for an editor.",
)
@flags.for_spreadsheet
@flags.part
@flags.detect_types
@flags.delivering
@flags.of(FollowOptions)
@flags.of(SqlOptions, "reload", "skip_loaded", "allow_shrink", "new_columns")
@flags.source_column
@flags.cluster
@flags.running
@click.pass_context
def run(
    context: click.Context, /, file: str, dry_run: bool, quiet: bool, debug: bool, **settings: Any
) -> int:
    """Run the source, steps and sinks of a YAML file. A flag beats the file's own setting.

    The file is a program: run only one that you trust.

    Exit: 0 all delivered; 3 finished, with rejects; 1 failed; 2 usage, or a mistake in the file.
    """
    from rowmill.cli.console import Console, printable
    from rowmill.engine import dry_run as trial
    from rowmill.engine.pipeline import Pipeline
    from rowmill.engine.pipeline_file import read_pipeline

    typed = click.core.ParameterSource.COMMANDLINE
    overrides = {
        name: value for name, value in settings.items() if context.get_parameter_source(name) is typed
    }
    if not dry_run:
        return Console(quiet=quiet, debug=debug, report=settings["report"]).run(
            lambda: read_pipeline(file, **{"resume": False} | overrides)
        )
    peeks: list[trial.Peek] = []

    def build() -> Pipeline:
        pipeline, made = trial.dry_run(read_pipeline(file, **overrides))
        peeks.extend(made)
        return pipeline

    code = Console(quiet=quiet, debug=debug, summary="notes").run(build)
    for peek in peeks:
        if peek.lines or code == 0:
            click.echo(
                "\n".join(
                    map(
                        printable,
                        [f"{peek.label} ({peek.count:,} records)", *(f"  {line}" for line in peek.lines)],
                    )
                )
            )
    return code
