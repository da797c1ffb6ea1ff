"""What the sink of a folder needs from the place where the folder is."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, BinaryIO

from rowmill.connectors.files.earlier_output import EarlierFile
from rowmill.model.protocols import Context


class FolderStore(ABC):
    """Keeps new files from readers until the commit. Its members mean what a sink's of the same name do.

    It is made from the folder's location, its name for messages, and a part. Without a part, the commit
    replaces the whole folder. With one, it adds files, and replaces only those of the same names.
    """

    path: str | None = None
    temporary: str | None = None
    max_writers = 1
    """How many threads may `create` files at once."""
    is_part_random = False
    """No later run has the same part, and so none would clear what a kill leaves under its name."""

    @abstractmethod
    def open(self, context: Context) -> None:
        """Fail unless the folder can be written, and may be replaced."""

    @abstractmethod
    def earlier_files(self, format_of: Callable[[str], str | None]) -> Iterator[EarlierFile]:
        """Yield the files that the folder has now, of those whose names `format_of` gives a format for."""

    @abstractmethod
    def files_called(self, names: Sequence[str], format: str) -> list[EarlierFile]:
        """Return those of these files that the folder has now."""

    @abstractmethod
    def create(self, folder: str, file_name: Callable[[int], str]) -> AbstractContextManager[BinaryIO]:
        """Open a new file in a subfolder. `file_name` is given the first number that is free there."""

    def prepare_commit(self) -> None:  # noqa: B027
        """Wait until every new file is durable."""

    @abstractmethod
    def commit(self) -> None: ...

    @abstractmethod
    def abort(self) -> None: ...

    def clear(self, temporary: str | None) -> None:  # noqa: B027
        """Remove an earlier run's `temporary`. A store that has none has nothing to do."""

    def commit_token(self) -> Any:
        return None

    def has_committed(self, context: Context, token: Any) -> bool:
        return False
