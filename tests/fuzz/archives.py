"""Any bytes are refused with a message, or give members of their stated sizes that share no stored byte."""

import io
import tarfile
import zipfile
from contextlib import suppress
from itertools import pairwise

from rowmill.model.errors import RowmillError
from rowmill.storage.archives import tar, zip
from rowmill.storage.archives.member import ArchiveFile, shown
from tests.support.archives import tarred, zipped

_MEMBERS = {"a.csv": "id\n1\n" * 9, "é" * 60: "x", "d/": ""}
WORDS = [b"PK\3\4", b"PK\1\2", b"PK\5\6", b"PK\6\6", b"PK\6\7", b"PK\7\x08", b"\x09\0", b"\x5d\0", b"\x5f\0"]
WORDS += [b"\xff" * 4, b"12 size=-512\n", b"GNU.sparse.size=", b"GNU.sparse.map=", b"GNU.sparse.major=1"]
SEEDS = [
    zipped(_MEMBERS, method) for method in (0, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
]
SEEDS += [tarred(_MEMBERS, format=format)[:4096] for format in (tarfile.GNU_FORMAT, tarfile.PAX_FORMAT)]


def check(data):
    for kind in (zip, tar):
        with suppress(RowmillError):
            members = kind.members_of(ArchiveFile("in", io.BytesIO(data)))
            files = [each for each in members if each.is_file and not each.refusal]
            assert all(shown(each.path).isprintable() for each in members)
            assert all(one.stored.stop <= other.stored.start for one, other in pairwise(files))
            assert all(sum(map(len, each.blocks())) == each.size for each in files)
