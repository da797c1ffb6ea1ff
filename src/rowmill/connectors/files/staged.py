"""What the sinks of a local file and of a local folder share: they stage, and then rename."""

from typing import Any

from rowmill.model.protocols import Context
from rowmill.support import temp_files
from rowmill.support.files import identity_of


class StagedLocally:
    """A mixin with the members of `Staging` and `Recoverable`. What is renamed keeps its inode and time."""

    path: str | None
    """What `temporary` is renamed to."""
    temporary: str | None = None

    def clear(self, temporary: str | None) -> None:
        temp_files.remove(temporary)

    def commit_token(self) -> Any:
        return identity_of(self.temporary)

    def has_committed(self, context: Context, token: Any) -> bool:
        return bool(identity_of(self.path) == token)
