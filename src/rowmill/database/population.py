"""How far each finished file has followed the population, which is itself kept in the store's folder."""

from datetime import date
from uuid import UUID

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from rowmill.database.base import Base
from rowmill.database.datasets import DatasetFile


class Chain(Base):
    """It moves on in the transaction that lists a night's files, so a night is all there or not at all."""

    __tablename__ = "chains"

    file_id: Mapped[UUID] = mapped_column(ForeignKey(DatasetFile.id, ondelete="CASCADE"), primary_key=True)
    day: Mapped[date | None]
    """Of its last night."""
    people: Mapped[str]
    """The edition of the population that its downloads add up to."""
    events: Mapped[str | None]
    """The edition of the events that its last night saw."""
    answers: Mapped[str]
    """The name of the file that holds its match against `people`."""
    sent: Mapped[str | None]
    """The name of the file that says which events each contact has had."""
    guard_version: Mapped[int]
    """The version of the formula guard that its downloads add up to."""
