"""The first tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "accounts",
        sa.Column("id", sa.Uuid(), nullable=False),
        sa.Column("email", sa.Text(), nullable=False),
        sa.Column("password_hash", sa.Text(), nullable=False),
        sa.Column("created", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("accounts_key")),
        sa.UniqueConstraint("email", name=op.f("accounts_email_unique")),
    )
    op.create_table(
        "publications",
        sa.Column("id", sa.Uuid(), nullable=False),
        sa.Column("schema_id", sa.Text(), nullable=False),
        sa.Column("token", sa.Text(), nullable=False),
        sa.Column("output", sa.Text(), nullable=False),
        sa.Column("output_format", sa.Text(), nullable=True),
        sa.Column("key_file", sa.Text(), nullable=True),
        sa.Column("every", sa.Double(), nullable=False),
        sa.Column("max_waiting_mib", sa.BigInteger(), nullable=False),
        sa.Column("delivered", sa.BigInteger(), nullable=False),
        sa.Column("rejected", sa.BigInteger(), nullable=False),
        sa.Column("last_segment", sa.Text(), nullable=True),
        sa.Column("error", sa.Text(), nullable=True),
        sa.Column("error_time", sa.DateTime(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("publications_key")),
        sa.UniqueConstraint("schema_id", name=op.f("publications_schema_id_unique")),
        sa.UniqueConstraint("token", name=op.f("publications_token_unique")),
    )
    op.create_table(
        "datasets",
        sa.Column("id", sa.Uuid(), nullable=False),
        sa.Column("account_id", sa.Uuid(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("created", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(
            ["account_id"], ["accounts.id"], name=op.f("datasets_account_id_link"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("datasets_key")),
        sa.UniqueConstraint("account_id", "name", name=op.f("datasets_account_id_name_unique")),
    )
    op.create_table(
        "logins",
        sa.Column("token_digest", sa.Text(), nullable=False),
        sa.Column("account_id", sa.Uuid(), nullable=False),
        sa.Column("expires", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(
            ["account_id"], ["accounts.id"], name=op.f("logins_account_id_link"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("token_digest", name=op.f("logins_key")),
    )
    op.create_index(op.f("logins_account_id_index"), "logins", ["account_id"], unique=False)
    op.create_table(
        "revisions",
        sa.Column("schema_id", sa.Text(), nullable=False),
        sa.Column("number", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("created", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(
            ["schema_id"], ["publications.schema_id"], name=op.f("revisions_schema_id_link")
        ),
        sa.PrimaryKeyConstraint("schema_id", "number", name=op.f("revisions_key")),
    )
    op.create_table(
        "dataset_files",
        sa.Column("id", sa.Uuid(), nullable=False),
        sa.Column("dataset_id", sa.Uuid(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("match_logic", sa.Text(), nullable=False),
        sa.Column("include_households", sa.Boolean(), nullable=False),
        sa.Column(
            "status",
            sa.Enum(
                "UPLOAD_NOT_STARTED",
                "UPLOAD_IN_PROGRESS",
                "VALIDATION_IN_PROGRESS",
                "VALIDATION_ERROR",
                "MATCHING_IN_PROGRESS",
                "MATCHING_ERROR",
                "MATCHING_FINISHED",
                name="status",
                native_enum=False,
                length=40,
            ),
            nullable=False,
        ),
        sa.Column("error_message", sa.Text(), nullable=True),
        sa.Column("format", sa.Text(), nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("summary", sa.JSON(), nullable=True),
        sa.Column("created", sa.DateTime(), nullable=False),
        sa.Column("modified", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(
            ["dataset_id"], ["datasets.id"], name=op.f("dataset_files_dataset_id_link"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("dataset_files_key")),
        sa.UniqueConstraint("dataset_id", "name", name=op.f("dataset_files_dataset_id_name_unique")),
    )
    op.create_index(op.f("dataset_files_status_index"), "dataset_files", ["status"], unique=False)
    op.create_table(
        "chains",
        sa.Column("file_id", sa.Uuid(), nullable=False),
        sa.Column("day", sa.Date(), nullable=True),
        sa.Column("people", sa.Text(), nullable=False),
        sa.Column("events", sa.Text(), nullable=True),
        sa.Column("answers", sa.Text(), nullable=False),
        sa.Column("sent", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["file_id"], ["dataset_files.id"], name=op.f("chains_file_id_link"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("file_id", name=op.f("chains_key")),
    )
    op.create_table(
        "nightly_files",
        sa.Column("id", sa.Uuid(), nullable=False),
        sa.Column("file_id", sa.Uuid(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("day", sa.Date(), nullable=False),
        sa.Column("rows", sa.BigInteger(), nullable=False),
        sa.Column("created", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(
            ["file_id"], ["dataset_files.id"], name=op.f("nightly_files_file_id_link"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("nightly_files_key")),
        sa.UniqueConstraint("file_id", "kind", "day", name=op.f("nightly_files_file_id_kind_day_unique")),
    )
    op.create_table(
        "parts",
        sa.Column("id", sa.Uuid(), nullable=False),
        sa.Column("file_id", sa.Uuid(), nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.Column("md5", sa.Text(), nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("received", sa.Boolean(), nullable=False),
        sa.Column("confirmed", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(
            ["file_id"], ["dataset_files.id"], name=op.f("parts_file_id_link"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("parts_key")),
        sa.UniqueConstraint("file_id", "number", name=op.f("parts_file_id_number_unique")),
    )
