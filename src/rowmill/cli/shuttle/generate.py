"""`rowmill shuttle generate`."""

import click

LANGUAGES = ("python", "java", "android", "javascript", "objc", "swift")


@click.command(epilog="Example: rowmill shuttle generate shop.yaml --lang python --output shop/logs")
@click.argument("schema")
@click.option(
    "--lang",
    required=True,
    type=click.Choice(LANGUAGES, case_sensitive=False),
    help="java is for servers, and android for apps.",
)
@click.option(
    "-o", "--output", metavar="DIR", required=True, help="The folder to write to. It is made if need be."
)
@click.option("--package", metavar="NAME", help="For java and android: the package of the class.")
@click.option("--overwrite", is_flag=True, help="Replace even files that rowmill did not generate.")
def generate(schema: str, lang: str, output: str, package: str | None, overwrite: bool) -> int:
    """Write a typed logger for a log schema.

    Prints the path of each file. Exit: 0 done; 1 failed; 2 usage, or mistakes in the schema.
    """
    from rowmill.cli.console import answering, printable
    from rowmill.shuttle import generation

    with answering():
        paths = generation.generate_shuttle(schema, lang, output, package=package, overwrite=overwrite)
    for path in paths:
        click.echo(printable(str(path)))
    return 0
