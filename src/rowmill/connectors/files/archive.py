"""A zip or tar archive, read like a folder: which members are read, and how."""

import io
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator

from msgspec import Struct, structs

from rowmill.config import registry
from rowmill.connectors.files.globs import matches_glob
from rowmill.connectors.files.hive import partitions_of
from rowmill.connectors.files.names import ATTEMPTS, MANIFEST, REJECT_FILE, SUCCESS, UNDELIVERED_FILE
from rowmill.connectors.files.same_table import SameTable
from rowmill.connectors.files.small_files import FileSplits, NoMembers, joined_splits
from rowmill.formats.base import ReadOptions, format_of, reader_format
from rowmill.formats.option_use import require_use
from rowmill.model.errors import RowmillError, UsageError
from rowmill.model.message import Public
from rowmill.model.protocols import Context, Split
from rowmill.storage.archives import kinds
from rowmill.storage.archives.member import ArchiveFile, Member, normal_path, shown
from rowmill.support.block_file import BlockFile

MAX_NAMED = 5

_CLUTTER = re.compile(
    rf"(^|/)(__MACOSX/|\._|~\$|(\.DS_Store|(eh)?Thumbs\.db|desktop\.ini|Icon\r|\.[^/]*\.crc|{SUCCESS}|{MANIFEST})\Z)",
    re.IGNORECASE,
)
"""What operating systems and other programs put beside files. It never holds records."""
_DOCUMENT = re.compile(
    r"(^|/)(read[ _-]?me|licen[cs]e|copying|notice|change[ _-]?log)(\.txt|\.text)?\Z"
    r"|\.(pdf|md|rst|rtf|html?|docx?|odt|pptx?|png|jpe?g|gif|svg|mf)\Z",
    re.IGNORECASE,
)
"""Files for people to read, which `--format` is not meant for."""
_OFFICE_PARTS = ("xl/workbook.xml", "xl/workbook.bin", "word/document.xml", "META-INF/manifest.xml")


class IsDocument(RowmillError):
    """A zip is a workbook or another document, and so no archive."""


class Chosen(Struct, frozen=True):
    """A member that is to be read."""

    name: str
    member: Member
    options: ReadOptions

    def open(self) -> io.RawIOBase:
        return BlockFile(self.member.blocks())


def splits(
    archive: ArchiveFile,
    kind: kinds.Kind,
    options: ReadOptions,
    context: Context,
    splits_of: Callable[[Chosen, Context], Iterator[Split | None]],
    *,
    hive: bool,
) -> Iterator[Split | None]:
    """Yield the splits of the members that hold records, in the order of their names."""
    members = _members(archive, kind)
    context.describe("archive", kind)
    chosen = _choose(archive, members, options, context)
    context.describe("members", _listed([each.member for each in chosen]))
    if context.one_input:  # or else an option may be meant for another input
        require_use(options, (_format(each, context) for each in chosen))
    context = structs.replace(context, one_input=context.one_input and len(chosen) == 1)
    paths = [each.member.path for each in chosen]
    partitions = partitions_of("**", paths, context) if hive else [{} for _ in paths]
    table = SameTable(archive.name, context, is_chosen=bool(options.members))

    def files() -> Iterator[FileSplits]:
        for each, partition in zip(chosen, partitions, strict=True):
            own = splits_of(each, context)
            if len(chosen) > 1 and not context.text_format:
                own = table.checked(shown(each.member.path), own)
            yield FileSplits(own, each.member.size, partition)

    return joined_splits(files(), len(chosen), context)


def _format(chosen: Chosen, context: Context) -> str | None:
    """Return the format of a member, or None if it is an archive or its name does not tell."""
    path, options = chosen.member.path, chosen.options
    is_known = options.format or (format_of(path) and not options.members)
    return reader_format(path, options, context.text_format) if is_known else None


def _members(archive: ArchiveFile, kind: kinds.Kind) -> list[Member]:
    if kind == "zip":
        from rowmill.storage.archives.zip import members_of
    else:
        from rowmill.storage.archives.tar import members_of

    members = members_of(archive)
    if kind == "zip" and any(member.path in _OFFICE_PARTS for member in members):
        raise IsDocument.public(
            f"{archive.name} is not text, but a workbook or another document: "
            "give a workbook its own ending, such as .xlsx, or pass --format xlsx"
        )
    return sorted((each for each in members if not _CLUTTER.search(each.path)), key=lambda each: each.path)


def _choose(
    archive: ArchiveFile, members: list[Member], options: ReadOptions, context: Context
) -> list[Chosen]:
    """Return the members to read, at least one, and name in the summary those that are passed over."""
    if not members:
        raise NoMembers.public(f"{archive.name} holds no files")
    if not (matched := _matching(archive, members, options)):
        raise NoMembers.public(
            f"nothing in {archive.name} matches {shown(options.members or '')}: it holds {_listed(members)}"
        )
    files = [each for each in matched if each.member.is_file]
    chosen = _with_records(files, options, context)
    if not chosen:
        raise _nothing_to_read(archive.name, [each.member for each in matched], options)
    counts = Counter(each.name for each in chosen)
    for each in chosen:
        if counts[each.name] > 1:
            raise RowmillError.public(
                f"{archive.name} has {counts[each.name]} members named {shown(each.member.path)}, and one "
                "may be meant to replace another: unpack it, or make it anew"
            )
        if each.member.refusal:
            raise RowmillError.public(f"{each.name} {each.member.refusal}")
    links = [each.name for each in matched if not each.member.is_file]
    context.warn(Public("links and devices that were not followed"), links)
    context.warn(
        Public("members that were not read"), [each.name for each in files if each.name not in counts]
    )
    return chosen


def _matching(archive: ArchiveFile, members: list[Member], options: ReadOptions) -> list[Chosen]:
    """Return the members that `options.members` names. It may lead into an archive that is a member."""
    pattern = _composed(normal_path(options.members or "**"))
    ways = [(pattern, None), *kinds.ways_in(pattern)]
    matched = []
    for outer, inside in ways:
        own_options = structs.replace(options, members=inside)
        found = [each for each in members if _composed(each.path) == outer]
        parts = outer.split("/")
        found = found or [
            each for each in members if matches_glob(parts, _composed(each.path).split("/"), hidden=True)
        ]
        matched += [Chosen(archive.name_of(each.path), each, own_options) for each in found]
    return sorted(matched, key=lambda each: each.member.path)


def _composed(text: str) -> str:
    """Return text with its accents as a keyboard gives them. macOS stores them apart from their letters."""
    return unicodedata.normalize("NFC", text)


def _with_records(files: list[Chosen], options: ReadOptions, context: Context) -> list[Chosen]:
    """Return the members whose names say that they hold the records, or else any that might."""
    takes_any_name = bool(options.format or context.text_format)

    def fits(path: str) -> bool:
        if _DOCUMENT.search(path):
            return False
        if named := format_of(path):
            return options.format in (None, named) or {options.format, named} == {"json", "jsonl"}
        return bool(kinds.by_ending(path)) or takes_any_name

    def can_be_read(path: str) -> bool:
        return bool(format_of(path) or takes_any_name or context.inspect_input)

    in_view = [each for each in files if _is_in_view(each.member.path)]
    if fitting := [each for each in in_view if fits(each.member.path)]:
        return fitting
    others = (
        files if options.members else [each for each in in_view if not _DOCUMENT.search(each.member.path)]
    )
    return [each for each in others if can_be_read(each.member.path)]


def _is_in_view(path: str) -> bool:
    """Whether a glob over a folder would take the file: it is not hidden, unfinished or rowmill's own."""
    is_hidden = any(name.startswith(".") and name != ".." for name in path.split("/"))
    return not (
        is_hidden or ATTEMPTS in f"/{path}" or REJECT_FILE.fullmatch(path) or UNDELIVERED_FILE.fullmatch(path)
    )


def _nothing_to_read(name: str, members: list[Member], options: ReadOptions) -> RowmillError:
    unknown = [each for each in members if each.is_file and not format_of(each.path)]
    if not options.format and any(options.members or not _DOCUMENT.search(each.path) for each in unknown):
        known = ", ".join(registry.built_in("reader"))
        return UsageError.public(
            f"no name in {name} tells a format ({_listed(members)}): pass --format ({known})"
        )
    return RowmillError.public(
        f"{name} has only documents, hidden files or links ({_listed(members)}): name a file with --members"
    )


def _listed(members: list[Member]) -> str:
    names = ", ".join(shown(each.path) for each in members[:MAX_NAMED])
    return names if len(members) <= MAX_NAMED else f"{names} and {len(members) - MAX_NAMED:,} more"
