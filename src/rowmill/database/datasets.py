"""Datasets, their files, and what belongs to a file. Deletes cascade."""

from datetime import date, datetime
from enum import StrEnum, auto
from typing import Any, Literal
from uuid import UUID

from sqlalchemy import Enum, ForeignKey, Text, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from rowmill.database.accounts import Account
from rowmill.database.base import Base, Created, Id, now

MatchLogic = Literal["OPPORTUNISTIC", "ADDRESS", "EMAIL"]


class Status(StrEnum):
    @staticmethod
    def _generate_next_value_(name: str, *_: Any) -> str:
        return name

    UPLOAD_NOT_STARTED = auto()
    UPLOAD_IN_PROGRESS = auto()
    VALIDATION_IN_PROGRESS = auto()
    VALIDATION_ERROR = auto()
    MATCHING_IN_PROGRESS = auto()
    MATCHING_ERROR = auto()
    MATCHING_FINISHED = auto()


class Dataset(Base):
    __tablename__ = "datasets"
    __table_args__ = (UniqueConstraint("account_id", "name"),)

    id: Mapped[Id]
    account_id: Mapped[UUID] = mapped_column(ForeignKey(Account.id, ondelete="CASCADE"))
    name: Mapped[str]
    created: Mapped[Created]


class DatasetFile(Base):
    __tablename__ = "dataset_files"
    __table_args__ = (UniqueConstraint("dataset_id", "name"),)

    id: Mapped[Id]
    dataset_id: Mapped[UUID] = mapped_column(ForeignKey(Dataset.id, ondelete="CASCADE"))
    name: Mapped[str]
    match_logic: Mapped[MatchLogic] = mapped_column(Text)
    include_households: Mapped[bool]
    status: Mapped[Status] = mapped_column(
        Enum(Status, native_enum=False, length=40), default=Status.UPLOAD_NOT_STARTED, index=True
    )
    error_message: Mapped[str | None]
    format: Mapped[str] = mapped_column(default="csv")
    """Of the upload. The API takes only CSV; a page takes whatever can be read."""
    reading: Mapped[dict[str, Any]] = mapped_column(default=dict)
    """The reading options that came with the upload, such as `sheet`."""
    notes: Mapped[list[str]] = mapped_column(default=list)
    """What the client and the server passed over or renamed while they read the upload."""
    size: Mapped[int] = mapped_column(default=0)
    """Bytes of the upload, once it is complete."""
    summary: Mapped[dict[str, Any] | None]
    """Of the first match: `contacts`, and the report's `charts` and `findings`."""
    created: Mapped[Created]
    modified: Mapped[datetime] = mapped_column(default=now)

    def become(self, status: Status, error_message: str | None = None) -> None:
        self.status, self.error_message, self.modified = status, error_message, now()


class Part(Base):
    __tablename__ = "parts"
    __table_args__ = (UniqueConstraint("file_id", "number"),)

    id: Mapped[Id]
    file_id: Mapped[UUID] = mapped_column(ForeignKey(DatasetFile.id, ondelete="CASCADE"))
    number: Mapped[int]
    md5: Mapped[str]
    """In hex."""
    size: Mapped[int] = mapped_column(default=0)
    """Set before its bytes arrive, so that they count toward the account's limit."""
    received: Mapped[bool] = mapped_column(default=False)
    confirmed: Mapped[bool] = mapped_column(default=False)


class NightlyFile(Base):
    __tablename__ = "nightly_files"
    __table_args__ = (UniqueConstraint("file_id", "kind", "day"),)

    id: Mapped[Id]
    file_id: Mapped[UUID] = mapped_column(ForeignKey(DatasetFile.id, ondelete="CASCADE"))
    kind: Mapped[str]
    """`delta` or `trigger`."""
    day: Mapped[date]
    rows: Mapped[int]
    created: Mapped[Created]
