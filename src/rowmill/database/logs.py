"""The log schemas that the collector takes logs for, and where those go."""

from datetime import datetime

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column, relationship

from rowmill.database.base import Base, Created, Id


class Publication(Base):
    __tablename__ = "publications"

    id: Mapped[Id]
    schema_id: Mapped[str] = mapped_column(unique=True)
    token: Mapped[str] = mapped_column(unique=True)
    """In clear: every app holds it, and publishing prints it again."""
    output: Mapped[str]
    output_format: Mapped[str | None]
    key_file: Mapped[str | None]
    every: Mapped[float] = mapped_column(default=10)
    """Seconds for which logs gather before they are delivered."""
    max_waiting_mib: Mapped[int] = mapped_column(default=1024)
    max_rejects_mib: Mapped[int] = mapped_column(default=1024)
    keep_rejects_days: Mapped[int] = mapped_column(default=30)
    """Days for which a reject file is kept after its last write. With 0, no file expires."""
    delivered: Mapped[int] = mapped_column(default=0)
    rejected: Mapped[int] = mapped_column(default=0)
    rejects_discarded: Mapped[int] = mapped_column(default=0)
    """How many of the rejected logs have expired, or did not fit in `max_rejects_mib`."""
    last_segment: Mapped[str | None]
    """The last one that is in those counts."""
    error: Mapped[str | None]
    error_time: Mapped[datetime | None]
    revisions: Mapped[list["Revision"]] = relationship(order_by="Revision.number", lazy="selectin")


class Revision(Base):
    __tablename__ = "revisions"

    schema_id: Mapped[str] = mapped_column(ForeignKey(Publication.schema_id), primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    text: Mapped[str]
    """The schema, as YAML."""
    created: Mapped[Created]
