"""What DaCHS takes from its server: the inputs tree, the authority and the database."""

from __future__ import annotations

import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from rowmill.descriptors.dbapi.script_session import ScriptSession, script_session
from rowmill.model.errors import RowmillError
from rowmill.support.location import readable

if TYPE_CHECKING:
    from rowmill.model.tables import Session


class Site:
    descriptor: Callable[[str], Any]
    """The descriptor with an id such as `dir/q` or `//products`, as its code would see it in `rd`."""

    def __init__(self, inputs: str, authority: str = "example.org") -> None:
        self.inputs = os.path.abspath(inputs)
        self.authority = authority
        self.sessions: list[Session] = []
        """The sessions of the run's database sinks."""
        self._mounted: tuple[str, str] | None = None

    @classmethod
    def around(cls, folder: str, resdir: str, authority: str) -> Site:
        """A tree in which `folder` is called `resdir`. If it has another name, a link stands for it."""
        folder = os.path.abspath(folder)
        if folder.endswith(f"/{resdir}"):
            return cls(folder.removesuffix(resdir), authority)
        root = tempfile.mkdtemp(prefix="rowmill-")
        site = cls(os.path.join(root, "inputs"), authority)
        weakref.finalize(site, shutil.rmtree, root, ignore_errors=True)
        link = os.path.join(site.inputs, resdir)
        os.makedirs(os.path.dirname(link))
        os.symlink(folder, link)
        site._mounted = link, folder
        return site

    def relative(self, path: str) -> str:
        """The inputs-relative path."""
        path = os.fspath(path)
        if not f"{path}/".startswith(top := os.path.join(self.inputs, "")):
            raise ValueError(f"{self.shown(path)} is not below the inputs folder")
        return path[len(top) :].lstrip("/")

    def real(self, text: str) -> str:
        """With the folder in place of the link that stands for it."""
        return text.replace(*self._mounted) if self._mounted else text

    def shown(self, path: str) -> str:
        """For messages: from the working folder, if it is below that."""
        return readable(self.real(path).removeprefix(os.path.join(os.getcwd(), "")))

    def session(self, what: str) -> ScriptSession:
        """`what` names the thing that needs it."""
        if not self.sessions:
            raise NeedsDatabase(
                f"{what} needs a database: give a SQLite or PostgreSQL URL as the destination"
            )
        return script_session(self.sessions[0])


class Unsupported(RowmillError):
    """Users' code asked for what rowmill does not have. That ends the run: it is no record's fault."""

    _met = threading.local()

    def __init__(self, text: str) -> None:
        super().__init__(text)
        if not isinstance(self, ImportError):
            self._met.last = self

    @classmethod
    def take(cls) -> Unsupported | None:
        """The last one made in this thread. Code that catches every exception must not hide it."""
        found: Unsupported | None = vars(cls._met).pop("last", None)
        return found


class NeedsDatabase(Unsupported):
    pass
