"""`rowmill shuttle import` and `rowmill shuttle ddl`."""

import click

from rowmill.cli import flags


@click.command(
    "import",
    short_help="Turn a Sentinel workbook into a YAML log schema.",
    epilog="Example: rowmill shuttle import Shop.xlsx --output shop.yaml",
)
@click.argument("workbook")
@click.option("-o", "--output", metavar="FILE", help="A .yaml file. Default: stdout.")
@click.option(
    "--revision",
    type=click.IntRange(0, 10**18 - 1),
    default=0,
    metavar="N",
    help="The schema's revision, which a workbook does not hold. Default: 0.",
)
@click.option("--skip-unsupported", is_flag=True, help="Leave out Groovy rules that cannot be translated.")
@flags.overwrite
def import_(
    workbook: str, output: str | None, revision: int, skip_unsupported: bool, overwrite: bool
) -> None:
    """Read a Sentinel workbook, of format 1 or 2, and write it as a YAML log schema."""
    from msgspec.structs import replace

    from rowmill.cli.console import answering, printable
    from rowmill.cli.text_output import text_output
    from rowmill.model.errors import UsageError
    from rowmill.shuttle.loading import is_workbook
    from rowmill.shuttle.schemas.workbook import read_workbook
    from rowmill.shuttle.schemas.writing import dump_log_schema

    with answering():
        if output and (is_workbook(output) or output.lower().endswith(".json")):
            raise UsageError(f"import writes YAML: give {output} the ending .yaml")
        imported = read_workbook(workbook, skip_unsupported)
        with text_output(output, overwrite) as write:
            write(dump_log_schema(replace(imported.schema, revision=revision)).encode())
    for note in imported.notes:
        click.echo(printable(note), err=True)


@click.command(
    short_help="Print the Hive table for a log schema.",
    epilog="Example: rowmill shuttle ddl shop.yaml --table logs.shop --location hdfs:///logs/shop",
)
@click.argument("schema")
@click.option("--table", metavar="NAME", help="NAME or DATABASE.NAME. Default: from the schema's id.")
@click.option("--location", metavar="URL", help="The folder that holds the logs.")
def ddl(schema: str, table: str | None, location: str | None) -> None:
    """Print the Hive table over the TSV that `convert` writes, and a table of the codes if there are any."""
    from rowmill.cli.console import answering, printable
    from rowmill.cli.text_output import text_output
    from rowmill.shuttle.ddl import hive_ddl

    with answering(), text_output() as write:
        text = hive_ddl(schema, table, location, lambda note: click.echo(printable(note), err=True))
        write(text.encode(errors="surrogateescape"))
