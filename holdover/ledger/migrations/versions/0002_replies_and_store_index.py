"""Models' replies, threads' handovers, restores, and the long-term store's index."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import postgresql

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
    op.create_table(
        "holdover_handovers",
        sa.Column("number", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("thread", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("number"),
    )
    op.create_table(
        "holdover_restores",
        sa.Column("number", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("restore_id", sa.Text(), nullable=False),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("last_operation", sa.BigInteger(), nullable=False),
        sa.Column("resubmits_until", sa.DateTime(timezone=True)),
        sa.PrimaryKeyConstraint("number"),
    )
    _add_to_the_store()


def _add_to_the_store() -> None:
    """No row is rewritten: only a worker can read a value, and adds its terms when it needs them."""
    namespace = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
    for column in (
        sa.Column("terms", sa.JSON().with_variant(postgresql.JSONB(), "postgresql")),
        sa.Column("indexed", sa.Text()),
        sa.Column("is_seed", sa.Boolean()),
        sa.Column("ttl_seconds", sa.Float()),
        sa.Column("expires_at", sa.DateTime(timezone=True)),
    ):
        op.add_column("holdover_store_items", column)
    for name, column_name, where in (
        ("holdover_store_expiring", "expires_at", "expires_at IS NOT NULL"),
        ("holdover_store_without_terms", "namespace", "terms IS NULL"),
    ):
        op.create_index(
            name,
            "holdover_store_items",
            [column_name],
            postgresql_where=sa.text(where),
            sqlite_where=sa.text(where),
        )
    op.create_table(
        "holdover_store_vectors",
        sa.Column("namespace", namespace, nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("index_name", sa.Text(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("embedding", sa.LargeBinary().with_variant(sa.ARRAY(sa.REAL()), "postgresql")),
        sa.ForeignKeyConstraint(
            ["namespace", "key"],
            ["holdover_store_items.namespace", "holdover_store_items.key"],
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("namespace", "key", "index_name", "number"),
    )
    op.create_table(
        "holdover_store_seeds",
        sa.Column("namespace", namespace, nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("namespace", "key"),
    )
