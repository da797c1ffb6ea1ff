"""What a worker is sent once for a run, and how it takes that in."""

import importlib
import os
import pickle
import sys
from collections.abc import Sequence
from copy import copy

import cloudpickle
from msgspec import Struct, structs

from rowmill.engine.executors.dask.part_writer import PartsTarget
from rowmill.model.errors import RowmillError
from rowmill.model.message import Message, Public
from rowmill.model.protocols import Context, Step
from rowmill.model.protocols.capabilities import Portable
from rowmill.support.files import version_of
from rowmill.support.location import readable
from rowmill.version import PACKAGE_FOLDER

_borrowed: set[str] = set()
"""The folders that runs have added to this process's `sys.path`."""


class JobSpec(Struct):
    """All that a worker needs for a run, apart from its shards. Each step is pickled by itself."""

    steps: Sequence[bytes]
    targets: Sequence[PartsTarget | None]
    """Where each sink's parts go, or None for a sink that keeps nothing."""
    context: Context
    max_rejects: float
    """The number of rejects past which the run is bound to fail."""
    files: dict[str, object]
    """The files that the steps will read, with their versions."""
    folders: list[str]
    """The folders that hold the user's own modules."""

    def unpack(self) -> list[Step]:
        """Return the steps, on a worker. Raises if it lacks their files or their modules."""
        for path, version in self.files.items():
            if version_of(path) != version:
                raise RowmillError.public(
                    f"a worker cannot see {readable(path)} as it is here: put it on storage that all share"
                )
        _borrow(self.folders)
        try:
            return list(map(pickle.loads, self.steps))
        except (ImportError, AttributeError) as error:
            raise RowmillError(
                Message("a worker cannot load a step ({}): install it on every worker", error)
            ) from error


def pack(
    steps: Sequence[Step], targets: Sequence[PartsTarget | None], context: Context, max_rejects: float
) -> bytes:
    """Return the pickled `JobSpec` of a run."""
    steps = list(map(_portable, steps))
    files: dict[str, object] = {path: version_of(path) for step in steps for path in step.spec.paths}
    if missing := [path for path, version in files.items() if version is None]:
        raise RowmillError.public(f"cannot read {readable(missing[0])}: there is no such file")
    context = structs.replace(
        context, log=_ignore, warn=_ignore, add_finding=_ignore, add_change=_ignore, describe=_ignore
    )
    return pickle.dumps(
        JobSpec(list(map(_pickled, steps)), targets, context, max_rejects, files, _own_folders())
    )


def _portable(step: Step) -> Step:
    """Return a copy for another machine. Unless it says otherwise, it reads no file there."""
    if isinstance(step, Portable):
        return step.portable()
    twin = copy(step)
    twin.spec = structs.replace(step.spec, paths=())
    return twin


def _pickled(step: Step) -> bytes:
    try:
        return bytes(cloudpickle.dumps(step))
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise RowmillError(
            Message(
                "the step {} cannot be sent to workers ({}): make that in its setup",
                Public(step.label),
                error,
            )
        ) from error


def _ignore(*_: object) -> None:
    pass


def _own_folders() -> list[str]:
    installed = (sys.prefix, sys.base_prefix)
    return [
        folder
        for folder in map(os.path.abspath, sys.path)
        if not (
            folder.startswith(tuple(f"{each}{os.sep}" for each in installed)) or folder.endswith("-packages")
        )
        and folder != os.path.dirname(PACKAGE_FOLDER)
    ]


def _borrow(folders: list[str]) -> None:
    """Put the user's folders on `sys.path`, and forget the modules that earlier runs took from theirs.

    A worker outlives a run, and must not answer the next with a module that has been edited since.
    """
    for name, module in list(sys.modules.items()):
        file, top = getattr(module, "__dict__", {}).get("__file__") or "", name.partition(".")[0]
        stems = [os.path.join(folder, top) for folder in _borrowed]
        if file.endswith(".py") and any(file.startswith((f"{stem}.", f"{stem}{os.sep}")) for stem in stems):
            del sys.modules[name]
    folders = [folder for folder in folders if folder in _borrowed or folder not in sys.path]
    _borrowed.update(folders)
    sys.path[:] = dict.fromkeys([*folders, *sys.path])
    importlib.invalidate_caches()
