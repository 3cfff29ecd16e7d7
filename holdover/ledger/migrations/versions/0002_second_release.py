"""All that the schema has gained since 0.1.0."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import postgresql

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    _add_the_status_waiting()
    _add_waits()
    _add_server_tasks()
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
    _add_streams()
    _add_labels()
    _add_forks()
    _add_runs()
    _add_thread_searches()
    _add_assistants()
    _add_crons()
    for name in ("stream", "has_unrecorded_calls"):
        op.add_column("holdover_inputs", sa.Column(name, sa.Boolean()))
    op.create_table(
        "holdover_leaked_secrets",
        sa.Column("thread_id", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("thread_id", "digest"),
    )
    op.create_table(
        "holdover_pieces",
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("thread_id", sa.Text(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("digest"),
    )
    op.create_index("holdover_pieces_of", "holdover_pieces", ["thread_id"])


def _add_runs() -> None:
    op.add_column("holdover_operations", sa.Column("open_runs", sa.Text()))
    op.add_column("holdover_inputs", sa.Column("run_settings", sa.Text()))
    op.create_table(
        "holdover_api_threads",
        sa.Column("thread", sa.Text(), nullable=False),
        sa.Column("thread_id", sa.Text()),
        sa.Column("metadata", sa.Text(), nullable=False),
        sa.Column("resting_status", sa.Text(), nullable=False),
        sa.Column("is_temporary", sa.Boolean(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("updated_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("state_updated_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("ttl_minutes", sa.Float()),
        sa.Column("ttl_strategy", sa.Text()),
        sa.Column("check_at", sa.DateTime(timezone=True)),
        sa.ForeignKeyConstraint(["thread"], ["holdover_threads.thread"]),
        sa.PrimaryKeyConstraint("thread"),
        sa.UniqueConstraint("thread_id"),
    )
    op.create_table(
        "holdover_runs",
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("thread", sa.Text(), nullable=False),
        sa.Column("operation_id", sa.Text(), nullable=False),
        sa.Column("assistant_id", sa.Text(), nullable=False),
        sa.Column("metadata", sa.Text(), nullable=False),
        sa.Column("kwargs", sa.Text(), nullable=False),
        sa.Column("multitask_strategy", sa.Text(), nullable=False),
        sa.Column("after_event", sa.Integer(), nullable=False),
        sa.Column("after_token", sa.Integer(), nullable=False),
        sa.Column("after_checkpoint", sa.BigInteger().with_variant(sa.Integer(), "sqlite")),
        sa.Column("last_event", sa.Integer()),
        sa.Column("final_status", sa.Text()),
        sa.Column("question_keys", sa.Text()),
        sa.Column("cancel_reason", sa.Text()),
        sa.Column("is_hidden", sa.Boolean(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("updated_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(["thread"], ["holdover_api_threads.thread"]),
        sa.ForeignKeyConstraint(["operation_id"], ["holdover_operations.operation_id"]),
        sa.PrimaryKeyConstraint("run_id"),
    )
    op.create_index("holdover_runs_on", "holdover_runs", ["thread", "created_at"])
    op.create_index("holdover_runs_of", "holdover_runs", ["operation_id", "after_event"])


def _add_thread_searches() -> None:
    op.create_table(
        "holdover_terms",
        sa.Column("term", sa.Text(), nullable=False),
        sa.Column("owner", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("term", "owner"),
        sqlite_with_rowid=False,
    )
    listed = "thread_id IS NOT NULL AND NOT is_temporary"
    for name, columns, where in (
        ("holdover_threads_by_creation", ["created_at", "thread"], listed),
        ("holdover_threads_by_change", ["updated_at", "thread"], listed),
        ("holdover_threads_by_state", ["state_updated_at", "thread"], listed),
        ("holdover_threads_stopped", ["resting_status"], "resting_status <> 'idle'"),
        ("holdover_threads_to_check", ["check_at"], "check_at IS NOT NULL"),
    ):
        _partial_index(name, "holdover_api_threads", columns, where)


def _add_assistants() -> None:
    def settings() -> list[sa.Column[str]]:
        names = ("graph_id", "name", "description", "config", "context", "metadata")
        return [sa.Column(name, sa.Text(), nullable=name == "description") for name in names]

    op.create_table(
        "holdover_assistants",
        sa.Column("assistant_id", sa.Text(), nullable=False),
        *settings(),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("user", sa.Text()),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("updated_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("assistant_id"),
    )
    op.create_index(
        "holdover_assistants_by_creation", "holdover_assistants", ["created_at", "assistant_id"]
    )
    op.create_table(
        "holdover_assistant_versions",
        sa.Column("assistant_id", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        *settings(),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(["assistant_id"], ["holdover_assistants.assistant_id"]),
        sa.PrimaryKeyConstraint("assistant_id", "version"),
    )


def _add_crons() -> None:
    moment = sa.DateTime(timezone=True)
    op.create_table(
        "holdover_crons",
        sa.Column("cron_id", sa.Text(), nullable=False),
        sa.Column("assistant_id", sa.Text(), nullable=False),
        sa.Column("thread_id", sa.Text()),
        sa.Column("user", sa.Text()),
        sa.Column("schedule", sa.Text(), nullable=False),
        sa.Column("timezone", sa.Text()),
        sa.Column("end_time", moment),
        sa.Column("enabled", sa.Boolean(), nullable=False),
        sa.Column("on_run_completed", sa.Text()),
        sa.Column("metadata", sa.Text(), nullable=False),
        sa.Column("payload", sa.Text(), nullable=False),
        sa.Column("request", sa.Text(), nullable=False),
        sa.Column("is_confidential", sa.Boolean(), nullable=False),
        sa.Column("next_run_date", moment),
        sa.Column("created_at", moment, nullable=False),
        sa.Column("updated_at", moment, nullable=False),
        sa.PrimaryKeyConstraint("cron_id"),
    )
    op.create_index("holdover_crons_by_creation", "holdover_crons", ["created_at", "cron_id"])
    op.create_index("holdover_crons_of", "holdover_crons", ["assistant_id"])
    _partial_index("holdover_crons_on", "holdover_crons", ["thread_id"], "thread_id IS NOT NULL")
    _partial_index("holdover_crons_due", "holdover_crons", ["next_run_date"], "enabled")


def _partial_index(name: str, table: str, columns: list[str], where: str) -> None:
    op.create_index(
        name, table, columns, postgresql_where=sa.text(where), sqlite_where=sa.text(where)
    )


def _add_server_tasks() -> None:
    op.create_table(
        "holdover_server_tasks",
        sa.Column("call_id", sa.Text(), nullable=False),
        sa.Column("round", sa.Integer(), nullable=False),
        sa.Column("operation_id", sa.Text(), nullable=False),
        sa.Column("server", sa.Text(), nullable=False),
        sa.Column("task_id", sa.Text(), nullable=False),
        sa.Column("poll_seconds", sa.Float(), nullable=False),
        sa.Column("due_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("cancels", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("call_id", "round"),
    )
    op.create_index("holdover_server_tasks_due", "holdover_server_tasks", ["due_at"])
    op.create_index("holdover_server_tasks_of", "holdover_server_tasks", ["operation_id"])


def _add_streams() -> None:
    op.create_table(
        "holdover_streams",
        sa.Column("operation_id", sa.Text(), nullable=False),
        sa.Column("check_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(["operation_id"], ["holdover_operations.operation_id"]),
        sa.PrimaryKeyConstraint("operation_id"),
    )
    op.create_index("holdover_streams_to_check", "holdover_streams", ["check_at"])
    op.create_table(
        "holdover_stream_batches",
        sa.Column("operation_id", sa.Text(), nullable=False),
        sa.Column("attempt", sa.Integer(), nullable=False),
        sa.Column("last_part", sa.Integer(), nullable=False),
        sa.Column("after_event", sa.Integer(), nullable=False),
        sa.Column("parts", sa.Text(), nullable=False),
        sa.Column("notes", sa.Text()),
        sa.PrimaryKeyConstraint("operation_id", "attempt", "last_part"),
    )


def _add_the_status_waiting() -> None:
    """Two constraints and three indexes list the statuses."""
    if op.get_bind().dialect.name == "sqlite":
        _rebuild_operations()
        return
    unfinished = "('queued', 'running', 'waiting_for_input', 'waiting')"
    known = f"{unfinished[:-1]}, 'completed', 'failed', 'cancelled', 'expired')"
    for name, condition in {
        "holdover_known_status": f"status IN {known}",
        "holdover_pruned_is_finished": f"pruned_at IS NULL OR NOT status IN {unfinished}",
    }.items():
        op.drop_constraint(name, "holdover_operations")
        op.create_check_constraint(name, "holdover_operations", condition)
    for name, columns, where in (
        (
            "holdover_one_at_a_time",
            ["thread"],
            "thread IS NOT NULL AND status IN ('running', 'waiting_for_input', 'waiting')",
        ),
        (
            "holdover_unfinished_on_thread",
            ["thread", "number"],
            f"thread IS NOT NULL AND status IN {unfinished}",
        ),
        (
            "holdover_prunable",
            ["updated_at", "number"],
            f"status NOT IN {unfinished} AND pruned_at IS NULL AND pruning_waits_for IS NULL",
        ),
    ):
        op.drop_index(name)
        op.create_index(
            name,
            "holdover_operations",
            columns,
            unique=columns == ["thread"],
            postgresql_where=sa.text(where),
        )


def _rebuild_operations() -> None:
    """SQLite cannot change a constraint. Rows that refer to the table find theirs again in time."""
    run = op.get_bind().exec_driver_sql
    definitions = (
        "SELECT sql FROM sqlite_master WHERE tbl_name = 'holdover_operations' AND sql NOT NULL"
    )
    table, *indexes = (
        sql.replace("'waiting_for_input'", "'waiting_for_input', 'waiting'")
        for sql in run(f"{definitions} ORDER BY type DESC").scalars().all()
    )
    run("PRAGMA defer_foreign_keys = ON")
    run("CREATE TABLE holdover_copy AS SELECT * FROM holdover_operations")
    run("DROP TABLE holdover_operations")
    run(table)
    run("INSERT INTO holdover_operations SELECT * FROM holdover_copy")
    run("DROP TABLE holdover_copy")
    for index in indexes:
        run(index)


def _add_waits() -> None:
    moment, owner = sa.DateTime(timezone=True), ["holdover_operations.operation_id"]
    for name, kind in (
        ("waiting_for", sa.Text()),
        ("wake_at", moment),
        ("parent", sa.Text()),
        ("depth", sa.Integer()),
        ("child_count", sa.Integer()),
        ("ended_with_parent", sa.Boolean()),
    ):
        op.add_column("holdover_operations", sa.Column(name, kind))
    op.create_table(
        "holdover_waits",
        sa.Column("operation_id", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("until", moment),
        sa.Column("outcome", sa.Text()),
        sa.ForeignKeyConstraint(["operation_id"], owner),
        sa.PrimaryKeyConstraint("operation_id", "key"),
    )
    op.create_table(
        "holdover_awaited_children",
        sa.Column("operation_id", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("child_id", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["operation_id"], owner),
        sa.PrimaryKeyConstraint("operation_id", "key", "child_id"),
    )
    op.create_index(
        "holdover_awaited_child", "holdover_awaited_children", ["child_id", "operation_id"]
    )
    op.create_table(
        "holdover_wakeups",
        sa.Column("number", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("parent", sa.Text(), nullable=False),
        sa.Column("child_id", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("number"),
    )
    op.create_table(
        "holdover_signals",
        sa.Column("operation_id", sa.Text(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("data", sa.Text(), nullable=False),
        sa.Column("sent_at", moment, nullable=False),
        sa.Column("taken_in", sa.Text()),
        sa.ForeignKeyConstraint(["operation_id"], owner),
        sa.PrimaryKeyConstraint("operation_id", "number"),
    )
    op.create_index(
        "holdover_signal_keys", "holdover_signals", ["operation_id", "key"], unique=True
    )
    for name, table, columns, where in (
        ("holdover_waking", "holdover_operations", ["wake_at"], "wake_at IS NOT NULL"),
        ("holdover_children", "holdover_operations", ["parent", "number"], "parent IS NOT NULL"),
        (
            "holdover_kept_signals",
            "holdover_signals",
            ["operation_id", "name", "number"],
            "taken_in IS NULL",
        ),
    ):
        op.create_index(
            name, table, columns, postgresql_where=sa.text(where), sqlite_where=sa.text(where)
        )


def _add_labels() -> None:
    op.create_table(
        "holdover_labels",
        sa.Column("label", sa.Text(), nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(["number"], ["holdover_operations.number"]),
        sa.PrimaryKeyConstraint("label", "number"),
    )
    op.create_index("holdover_labels_of", "holdover_labels", ["number"])


def _add_forks() -> None:
    op.create_table(
        "holdover_forks",
        sa.Column("operation_id", sa.Text(), nullable=False),
        sa.Column("thread_id", sa.Text(), nullable=False),
        sa.Column("forked_from", sa.Text(), nullable=False),
        sa.Column("source_id", sa.Text(), nullable=False),
        sa.Column("step", sa.Integer(), nullable=False),
        sa.Column("reaches_back_to", sa.BigInteger(), nullable=False),
        sa.Column("checkpoint_id", sa.Text()),
        sa.Column("copy_id", sa.Text()),
        sa.Column("takes_input", sa.Boolean(), nullable=False),
        sa.Column("fresh_reads", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["operation_id"], ["holdover_operations.operation_id"]),
        sa.PrimaryKeyConstraint("operation_id"),
    )
    op.create_index("holdover_forks_on", "holdover_forks", ["thread_id"])
    for name in ("origin_operation_id", "origin_call_id"):
        op.add_column("holdover_calls", sa.Column(name, sa.Text()))
    inherited = sa.text("origin_call_id IS NOT NULL")
    op.create_index(
        "holdover_inherited",
        "holdover_calls",
        ["origin_call_id"],
        postgresql_where=inherited,
        sqlite_where=inherited,
    )


def _add_to_the_store() -> None:
    """Only a worker can read a value, and adds its terms when it needs them."""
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
