"""`rowmill shuttle import` and `rowmill shuttle ddl`."""

import click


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
@click.option("--overwrite", is_flag=True, help="Replace that file if it exists.")
def import_(
    workbook: str, output: str | None, revision: int, skip_unsupported: bool, overwrite: bool
) -> None:
    """Read a Sentinel workbook, of format 1 or 2, and write it as a YAML log schema."""
    from msgspec.structs import replace

    from rowmill.cli.console import answering, printable
    from rowmill.core.errors import UsageError, os_errors
    from rowmill.core.files import WholeFile
    from rowmill.shuttle.loading import is_workbook
    from rowmill.shuttle.schemas.workbook import read_workbook
    from rowmill.shuttle.schemas.writing import dump_log_schema

    with answering():
        if output and (is_workbook(output) or output.lower().endswith(".json")):
            raise UsageError(f"import writes YAML: give {output} the ending .yaml")
        imported = read_workbook(workbook, skip_unsupported)
        text = dump_log_schema(replace(imported.schema, revision=revision)).encode()
        whole = WholeFile(output, overwrite) if output and output != "-" else None
        try:
            with os_errors(f"write {output or 'stdout'}"):
                click.echo(text, whole.file if whole else None, nl=False)
            if whole:
                whole.commit()
        finally:
            if whole:
                whole.discard()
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
    from rowmill.core.errors import os_errors
    from rowmill.shuttle.ddl import hive_ddl

    with answering():
        text = hive_ddl(schema, table, location, lambda note: click.echo(printable(note), err=True))
        with os_errors("write stdout"):
            click.echo(text.encode(errors="surrogateescape"), nl=False)
