"""An upload's reading options and notes, the formula guard's version, and limits on rejected logs."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("dataset_files", sa.Column("reading", sa.JSON(), nullable=False, server_default="{}"))
    op.add_column("dataset_files", sa.Column("notes", sa.JSON(), nullable=False, server_default="[]"))
    _add_integer("chains", "guard_version", 1)
    _add_integer("publications", "max_rejects_mib", 1024)
    # An upgrade must not delete old rejects, so a schema that is published already has no retention period.
    _add_integer("publications", "keep_rejects_days", 0)
    _add_integer("publications", "rejects_discarded", 0)


def _add_integer(table: str, name: str, value: int) -> None:
    """Adds a column that has `value` in the existing rows."""
    op.add_column(table, sa.Column(name, sa.BigInteger(), nullable=False, server_default=str(value)))
