"""`rowmill completion`."""

import click

VARIABLE = "_ROWMILL_COMPLETE"
_PLACES = ("--to", "--input-url", "--output-url")


@click.command(epilog='Example: eval "$(rowmill completion bash)"')
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print a completion script for a shell.

    \b
    In ~/.bashrc:                   eval "$(rowmill completion bash)"
    In ~/.zshrc, after compinit:    eval "$(rowmill completion zsh)"
    In ~/.config/fish/config.fish:  rowmill completion fish | source
    """
    from click.shell_completion import shell_complete

    shell_complete(context.find_root().command, {}, "rowmill", VARIABLE, f"{shell}_source")


def offer_files(command: click.Command) -> None:
    """With Click's script, a shell completes file names only for a `click.Path`. Ours may also be URLs."""
    for each in command.params:
        if isinstance(each, click.Argument):
            takes_file = each.name not in ("name", "key", "email", "data")
        else:
            takes_file = each.metavar in ("FILE", "DIR") or each.opts[-1] in _PLACES
        if takes_file and each.type is click.STRING:
            each.type = click.Path(readable=False)
    for inner in getattr(command, "commands", {}).values():
        offer_files(inner)
