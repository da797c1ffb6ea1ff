"""`rowmill shuttle keygen`."""

import click


@click.command(
    short_help="Make a key file, or add a key to one.", epilog="Example: rowmill shuttle keygen shop.key"
)
@click.argument("file", metavar="FILE")
@click.option("--rotate", is_flag=True, help="Add a key to FILE. Its older keys are kept, for reading.")
def keygen(file: str, rotate: bool) -> None:
    """Write a new key to FILE, which only its owner can read. No key is ever replaced."""
    from rowmill.cli.console import answering, printable
    from rowmill.support.keys import generate_key

    with answering():
        *older, newest = generate_key(file, rotate=rotate).ids
    if older:
        advice = f"Its tokens do not join with those of {', '.join(older)}, kept for reading"
    else:
        advice = "Keep a copy: nothing can be decrypted without it"
    click.echo(printable(f"key {newest} -> {file}. {advice}"), err=True)
