"""Finding tags and the ends of elements in XML text, which need not be well formed between them."""

import re
from collections.abc import Iterator
from functools import lru_cache

NAME = rb"[^\s<>/!?=\"']++"
TAG_REST = rb"""(?:[^<>"']++|"[^<"]*+"|'[^<']*+')*+>"""
"""Matches what follows the name in a tag."""
OPAQUE = rb"<!--.*?-->|<!\[CDATA\[.*?\]\]>|<\?.*?\?>"
"""Matches the markup inside which nothing is a tag."""

_QUOTED = rb""""[^"]*+"|'[^']*+'"""
_SUBSET = rb"""\[(?:[^\]<"']++|%s|%s|<(?!!--|\?))*+\]""" % (OPAQUE, _QUOTED)
DOCTYPE = rb"""<!DOCTYPE(?:[^\[>"']++|%s|%s)*+>""" % (_QUOTED, _SUBSET)

_TAG = re.compile(
    rb"<(?P<end>/?)(?P<name>%s)%s|%s|%s|(?P<open><[!?])" % (NAME, TAG_REST, OPAQUE, DOCTYPE), re.S
)


def tags(data: bytes) -> Iterator[tuple[bytes, int]]:
    """Yield each tag's name, and the change of depth that it makes.

    It stops at a comment or the like that is not closed.
    """
    for found in _TAG.finditer(data):
        if found["open"]:
            return
        if name := found["name"]:
            yield name, -1 if found["end"] else 0 if found[0].endswith(b"/>") else 1


def footer_of(header: str) -> bytes:
    """Return the end tags for the start tags in a text."""
    return b"".join(reversed([b"</%s>" % name for name, _ in tags(header.encode())]))


def end_of_element(data: bytes, start: int, name: bytes) -> int | None:
    """Return the offset past the element at `start`, or None if it does not end in `data`.

    Only tags of its own name are counted, so the end is found even if other markup is wrong.
    """
    own_tag = re.compile(rb"<(/?)%s(?=[\s/>])(%s)?|%s|<[!?]()" % (re.escape(name), TAG_REST, OPAQUE), re.S)
    depth = 0
    for found in own_tag.finditer(data, start):
        slash, rest, unclosed = found.groups()
        if rest is not None:
            depth += -1 if slash else 0 if rest.endswith(b"/>") else 1
            if not depth:
                return found.end()
        elif slash is not None or unclosed is not None:
            break
    return None


def run_of_elements(data: bytes, start: int, name: bytes) -> list[bytes]:
    """Return the elements called `name` that follow one another from `start`, with the space before each.

    They end where `end_of_element` says. The run stops before one that holds another of its name.
    """
    found = _run_pattern(name).findall(data, start)
    return found if found and found[-1] else found[:-1]


@lru_cache(maxsize=64)
def _run_pattern(name: bytes) -> re.Pattern[bytes]:
    own = re.escape(name) + rb"(?=[\s/>])"
    content = rb"[^<]*+(?:(?:<(?![!?]|/?%s)|%s)[^<]*+)*+" % (own, OPAQUE)
    element = rb"<%s%s(?:(?<=/>)|%s</%s[ \t\r\n]*+>)" % (own, TAG_REST, content, own)
    return re.compile(rb"([ \t\r\n]*+%s)|.+" % element, re.S)


def is_deeper(text: bytes, limit: int) -> bool:
    """Whether an element has elements inside it to more than `limit` levels."""
    if text.count(b"<") - text.count(b"</") <= limit:
        return False
    depth = 0
    for _, change in tags(text):
        if change >= 0 and depth > limit:
            return True
        depth += change
    return False
