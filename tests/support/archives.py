"""Archives that Python's own modules write, from a mapping or pairs of names and contents."""

import io
import tarfile
import warnings
import zipfile


def _pairs(members):
    pairs = members.items() if isinstance(members, dict) else members
    return [(name, content.encode() if isinstance(content, str) else content) for name, content in pairs]


def zipped(members, method=zipfile.ZIP_DEFLATED):
    with warnings.catch_warnings(), zipfile.ZipFile(out := io.BytesIO(), "w", method) as archive:
        warnings.simplefilter("ignore")  # of a repeated name
        for name, content in _pairs(members):
            archive.writestr(name, content)
    return out.getvalue()


def tarred(members, compression="", format=tarfile.GNU_FORMAT):
    """A content that is a dict gives the attributes of an entry that has no data, such as a link."""
    with tarfile.open(fileobj=(out := io.BytesIO()), mode=f"w:{compression}", format=format) as archive:
        for name, content in _pairs(members):
            entry = tarfile.TarInfo(name)
            if isinstance(content, dict):
                for attribute, value in content.items():
                    setattr(entry, attribute, value)
                archive.addfile(entry)
            else:
                entry.size = len(content)
                archive.addfile(entry, io.BytesIO(content))
    return out.getvalue()
