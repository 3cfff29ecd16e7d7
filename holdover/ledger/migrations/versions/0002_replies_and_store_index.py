"""Models' replies, and the long-term store's index."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "holdover_replies",
        sa.Column("operation_id", sa.Text(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["operation_id"], ["holdover_operations.operation_id"]),
        sa.PrimaryKeyConstraint("operation_id", "number"),
    )
