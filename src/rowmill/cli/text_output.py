"""Where a command's one piece of text goes: to `--output`, or else to stdout."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

from rowmill.model.errors import os_errors
from rowmill.support.files import AtomicFile


@contextmanager
def text_output(path: str | None = None, overwrite: bool = False) -> Iterator[Callable[[bytes], None]]:
    """Gives a function to call once with the text. A file that cannot be written is refused beforehand."""
    whole = AtomicFile(path, overwrite) if path and path != "-" else None

    def write(text: bytes) -> None:
        with os_errors(f"write {path if whole else 'stdout'}"):
            click.echo(text, whole.file if whole else None, nl=False)
        if whole:
            whole.commit()

    try:
        yield write
    finally:
        if whole:
            whole.discard()
