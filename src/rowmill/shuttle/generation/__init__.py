"""Typed loggers from a log schema. A language is a module here with `files(schema)`, and its templates."""

from os import PathLike
from pathlib import Path
from pkgutil import resolve_name

from rowmill.model.errors import RowmillError, UsageError, os_errors, suggestion
from rowmill.shuttle.generation.templating import MARK
from rowmill.shuttle.loading import LogSchemaLike, load_log_schema
from rowmill.support.files import AtomicFile
from rowmill.support.location import readable

LANGUAGES = {
    "python": "python:files",
    "java": "java:files",
    "android": "java:android_files",
    "javascript": "javascript:files",
    "objc": "objc:files",
    "swift": "swift:files",
}
PACKAGED = ("java", "android")
"""Their functions also take `package`."""


def render(schema: LogSchemaLike, lang: str, package: str | None = None) -> dict[str, str]:
    """The text of each file of the shuttle, by its relative path."""
    if lang not in LANGUAGES:
        raise UsageError(f"there is no shuttle for {lang!r}: {suggestion(lang, LANGUAGES)}")
    if package is not None and lang not in PACKAGED:
        raise UsageError(f"--package is for {' and '.join(PACKAGED)}: a {lang} shuttle has none")
    settings = {} if package is None else {"package": package}
    files: dict[str, str] = resolve_name(f"{__name__}.{LANGUAGES[lang]}")(load_log_schema(schema), **settings)
    return files


def generate_shuttle(
    schema: LogSchemaLike,
    lang: str,
    out: str | PathLike[str],
    *,
    package: str | None = None,
    overwrite: bool = False,
) -> list[Path]:
    """Write the shuttle under the folder `out`. Files that rowmill generated earlier are replaced."""
    texts = {Path(out, name): text for name, text in render(schema, lang, package).items()}
    for path in texts:
        if not overwrite and _is_foreign(path):
            raise RowmillError(
                f"rowmill did not generate {readable(str(path))}: pass --overwrite to replace it"
            )
    wholes: list[AtomicFile] = []
    try:
        for path, text in texts.items():
            with os_errors(f"write {readable(str(path))}"):
                path.parent.mkdir(parents=True, exist_ok=True)
                wholes.append(AtomicFile(str(path), overwrite=True))
                wholes[-1].file.write(text.encode())
        for whole in wholes:
            whole.commit()
    finally:
        for whole in wholes:
            whole.discard()
    return list(texts)


def _is_foreign(path: Path) -> bool:
    with os_errors(f"read {readable(str(path))}"):
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return MARK.encode() not in file.read(4096)  # a formatter may have put a licence above it
