"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "holdover_checkpoints",
        sa.Column("number", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("thread_id", sa.Text(), nullable=False),
        sa.Column("namespace", sa.Text(), nullable=False),
        sa.Column("checkpoint_id", sa.Text(), nullable=False),
        sa.Column("parent_id", sa.Text(), nullable=True),
        sa.Column("base_id", sa.Text(), nullable=False),
        sa.Column("operation_id", sa.Text(), nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("number"),
    )
    op.create_index(
        "holdover_checkpoint",
        "holdover_checkpoints",
        ["thread_id", "namespace", "checkpoint_id"],
        unique=True,
    )
    op.create_index(
        "holdover_checkpoint_order",
        "holdover_checkpoints",
        ["thread_id", "namespace", "number"],
        unique=False,
    )
    op.create_table(
        "holdover_consents",
        sa.Column("user", sa.Text(), nullable=False),
        sa.Column("server", sa.Text(), nullable=False),
        sa.Column("given_at", sa.DateTime(timezone=True), nullable=True),
        sa.PrimaryKeyConstraint("user", "server"),
    )
    op.create_table(
        "holdover_keys",
        sa.Column("key_id", sa.Text(), nullable=False),
        sa.Column("hash", sa.Text(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("user", sa.Text(), nullable=True),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("revoked_at", sa.DateTime(timezone=True), nullable=True),
        sa.CheckConstraint(
            "role <> 'user' OR \"user\" IS NOT NULL", name="holdover_key_has_its_user"
        ),
        sa.PrimaryKeyConstraint("key_id"),
        sa.UniqueConstraint("hash"),
    )
    op.create_table(
        "holdover_schedules",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("timing", sa.Text(), nullable=False),
        sa.Column("since", sa.DateTime(timezone=True), nullable=False),
        sa.Column("last_tick", sa.DateTime(timezone=True), nullable=True),
        sa.PrimaryKeyConstraint("name", "timing"),
    )
    op.create_table(
        "holdover_store_items",
        sa.Column(
            "namespace",
            sa.Text().with_variant(sa.Text(collation="C"), "postgresql"),
            nullable=False,
        ),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("value", sa.LargeBinary(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("updated_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("namespace", "key"),
    )
    op.create_table(
        "holdover_task_writes",
        sa.Column("thread_id", sa.Text(), nullable=False),
        sa.Column("namespace", sa.Text(), nullable=False),
        sa.Column("checkpoint_id", sa.Text(), nullable=False),
        sa.Column("task_id", sa.Text(), nullable=False),
        sa.Column("task_path", sa.Text(), nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("thread_id", "namespace", "checkpoint_id", "task_id"),
    )
    op.create_table(
        "holdover_threads",
        sa.Column("thread", sa.Text(), nullable=False),
        sa.Column("agent", sa.Text(), nullable=False),
        sa.Column("user", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("thread"),
    )
    op.create_table(
        "holdover_tickets",
        sa.Column("number", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("line", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("operation_id", sa.Text(), nullable=True),
        sa.Column("worker_id", sa.Text(), nullable=True),
        sa.Column("rank", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("number"),
        sa.UniqueConstraint("name"),
    )
    op.create_index("holdover_line", "holdover_tickets", ["line", "rank", "number"], unique=False)
    op.create_index(
        "holdover_tickets_of",
        "holdover_tickets",
        ["worker_id"],
        unique=False,
        postgresql_where=sa.text("worker_id IS NOT NULL"),
        sqlite_where=sa.text("worker_id IS NOT NULL"),
    )
    op.create_index(
        "holdover_waiting_in",
        "holdover_tickets",
        ["line", "rank", "number"],
        unique=False,
        postgresql_where=sa.text("rank > 0"),
        sqlite_where=sa.text("rank > 0"),
    )
    op.create_table(
        "holdover_tokens",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("user", sa.Text(), nullable=True),
        sa.Column("sealed", sa.LargeBinary(), nullable=False),
        sa.Column("expires_at", sa.DateTime(timezone=True), nullable=True),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_index(
        op.f("ix_holdover_tokens_expires_at"), "holdover_tokens", ["expires_at"], unique=False
    )
    op.create_table(
        "holdover_workers",
        sa.Column("worker_id", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("host", sa.Text(), nullable=False),
        sa.Column("pid", sa.Integer(), nullable=False),
        sa.Column("agents", sa.Text(), nullable=False),
        sa.Column("concurrency", sa.Integer(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("holds_lock", sa.Boolean(), nullable=False),
        sa.Column("started_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("seen_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("lease_ends_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("worker_id"),
    )
    op.create_index(
        "holdover_alive",
        "holdover_workers",
        ["worker_id"],
        unique=False,
        postgresql_where=sa.text("status = 'alive'"),
        sqlite_where=sa.text("status = 'alive'"),
    )
    op.create_table(
        "holdover_operations",
        sa.Column("number", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("operation_id", sa.Text(), nullable=False),
        sa.Column("agent", sa.Text(), nullable=False),
        sa.Column("user", sa.Text(), nullable=True),
        sa.Column("thread", sa.Text(), nullable=True),
        sa.Column("thread_id", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("queue", sa.Text(), nullable=False),
        sa.Column("due_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("published_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("start_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("deadline", sa.DateTime(timezone=True), nullable=True),
        sa.Column("tickets", sa.Text(), nullable=True),
        sa.Column("token", sa.Integer(), nullable=False),
        sa.Column("resumed_token", sa.Integer(), nullable=False),
        sa.Column("worker_id", sa.Text(), nullable=True),
        sa.Column("event_count", sa.Integer(), nullable=False),
        sa.Column("deaths", sa.Integer(), nullable=False),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("failing_since", sa.DateTime(timezone=True), nullable=True),
        sa.Column("model_calls", sa.Integer(), nullable=False),
        sa.Column("input_tokens", sa.BigInteger(), nullable=False),
        sa.Column("output_tokens", sa.BigInteger(), nullable=False),
        sa.Column("result", sa.Text(), nullable=True),
        sa.Column("error", sa.Text(), nullable=True),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("updated_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("pruned_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("pruning_waits_for", sa.Text(), nullable=True),
        sa.CheckConstraint(
            "(status = 'running') = (worker_id IS NOT NULL)", name="holdover_running_is_leased"
        ),
        sa.CheckConstraint(
            "pruned_at IS NULL OR NOT status IN ('queued', 'running', 'waiting_for_input')",
            name="holdover_pruned_is_finished",
        ),
        sa.CheckConstraint("status = 'queued' OR due_at IS NULL", name="holdover_due_is_queued"),
        sa.CheckConstraint(
            "status IN ('queued', 'running', 'waiting_for_input', 'completed', 'failed', 'cancelled', 'expired')",
            name="holdover_known_status",
        ),
        sa.ForeignKeyConstraint(
            ["thread"],
            ["holdover_threads.thread"],
        ),
        sa.PrimaryKeyConstraint("number"),
        sa.UniqueConstraint("operation_id"),
    )
    op.create_index(
        "holdover_by_agent", "holdover_operations", ["agent", "status", "number"], unique=False
    )
    op.create_index("holdover_by_change", "holdover_operations", ["updated_at"], unique=False)
    op.create_index("holdover_by_status", "holdover_operations", ["status", "number"], unique=False)
    op.create_index(
        "holdover_by_user",
        "holdover_operations",
        ["user", "status", "number"],
        unique=False,
        postgresql_where=sa.text('"user" IS NOT NULL'),
        sqlite_where=sa.text('"user" IS NOT NULL'),
    )
    op.create_index(
        "holdover_deadlines",
        "holdover_operations",
        ["deadline"],
        unique=False,
        postgresql_where=sa.text("deadline IS NOT NULL"),
        sqlite_where=sa.text("deadline IS NOT NULL"),
    )
    op.create_index(
        "holdover_due",
        "holdover_operations",
        ["queue", "published_at", "due_at"],
        unique=False,
        postgresql_where=sa.text("due_at IS NOT NULL"),
        sqlite_where=sa.text("due_at IS NOT NULL"),
    )
    op.create_index(
        "holdover_leased",
        "holdover_operations",
        ["worker_id"],
        unique=False,
        postgresql_where=sa.text("worker_id IS NOT NULL"),
        sqlite_where=sa.text("worker_id IS NOT NULL"),
    )
    op.create_index(
        "holdover_on_thread",
        "holdover_operations",
        ["thread", "number"],
        unique=False,
        postgresql_where=sa.text("thread IS NOT NULL"),
        sqlite_where=sa.text("thread IS NOT NULL"),
    )
    op.create_index(
        "holdover_one_at_a_time",
        "holdover_operations",
        ["thread"],
        unique=True,
        postgresql_where=sa.text(
            "thread IS NOT NULL AND status IN ('running', 'waiting_for_input')"
        ),
        sqlite_where=sa.text("thread IS NOT NULL AND status IN ('running', 'waiting_for_input')"),
    )
    op.create_index(
        "holdover_prunable",
        "holdover_operations",
        ["updated_at", "number"],
        unique=False,
        postgresql_where=sa.text(
            "status NOT IN ('queued', 'running', 'waiting_for_input') AND pruned_at IS NULL AND pruning_waits_for IS NULL"
        ),
        sqlite_where=sa.text(
            "status NOT IN ('queued', 'running', 'waiting_for_input') AND pruned_at IS NULL AND pruning_waits_for IS NULL"
        ),
    )
    op.create_index(
        "holdover_pruning_waits",
        "holdover_operations",
        ["pruning_waits_for", "thread"],
        unique=False,
        postgresql_where=sa.text("pruning_waits_for IS NOT NULL"),
        sqlite_where=sa.text("pruning_waits_for IS NOT NULL"),
    )
    op.create_index(
        "holdover_unfinished_on_thread",
        "holdover_operations",
        ["thread", "number"],
        unique=False,
        postgresql_where=sa.text(
            "thread IS NOT NULL AND status IN ('queued', 'running', 'waiting_for_input')"
        ),
        sqlite_where=sa.text(
            "thread IS NOT NULL AND status IN ('queued', 'running', 'waiting_for_input')"
        ),
    )
    op.create_index(
        "holdover_unpruned_on_thread",
        "holdover_operations",
        ["thread", "created_at"],
        unique=False,
        postgresql_where=sa.text("thread IS NOT NULL AND pruned_at IS NULL"),
        sqlite_where=sa.text("thread IS NOT NULL AND pruned_at IS NULL"),
    )
    op.create_table(
        "holdover_pruned_threads",
        sa.Column("thread", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["thread"],
            ["holdover_threads.thread"],
        ),
        sa.PrimaryKeyConstraint("thread"),
    )
    op.create_table(
        "holdover_sessions",
        sa.Column("hash", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("user", sa.Text(), nullable=True),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("key_id", sa.Text(), nullable=True),
        sa.Column("expires_at", sa.DateTime(timezone=True), nullable=False),
        sa.CheckConstraint(
            "role <> 'user' OR \"user\" IS NOT NULL", name="holdover_session_has_its_user"
        ),
        sa.ForeignKeyConstraint(
            ["key_id"],
            ["holdover_keys.key_id"],
        ),
        sa.PrimaryKeyConstraint("hash"),
    )
    op.create_index(
        op.f("ix_holdover_sessions_expires_at"), "holdover_sessions", ["expires_at"], unique=False
    )
    op.create_table(
        "holdover_attempts",
        sa.Column("operation_id", sa.Text(), nullable=False),
        sa.Column("token", sa.Integer(), nullable=False),
        sa.Column("task_id", sa.Text(), nullable=True),
        sa.Column("started_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(
            ["operation_id"],
            ["holdover_operations.operation_id"],
        ),
        sa.PrimaryKeyConstraint("operation_id", "token"),
    )
    op.create_table(
        "holdover_calls",
        sa.Column("call_id", sa.Text(), nullable=False),
        sa.Column("operation_id", sa.Text(), nullable=False),
        sa.Column("place", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("arguments", sa.Text(), nullable=False),
        sa.Column("safety", sa.Text(), nullable=False),
        sa.Column("result", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["operation_id"],
            ["holdover_operations.operation_id"],
        ),
        sa.PrimaryKeyConstraint("call_id"),
    )
    op.create_index("holdover_calls_of", "holdover_calls", ["operation_id"], unique=False)
    op.create_table(
        "holdover_events",
        sa.Column("operation_id", sa.Text(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("data", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["operation_id"],
            ["holdover_operations.operation_id"],
        ),
        sa.PrimaryKeyConstraint("operation_id", "number"),
    )
    op.create_table(
        "holdover_inputs",
        sa.Column("operation_id", sa.Text(), nullable=False),
        sa.Column("input", sa.Text(), nullable=False),
        sa.Column("context", sa.Text(), nullable=True),
        sa.Column("traceparent", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["operation_id"],
            ["holdover_operations.operation_id"],
        ),
        sa.PrimaryKeyConstraint("operation_id"),
    )
    op.create_table(
        "holdover_outbox",
        sa.Column("delivery_id", sa.Text(), nullable=False),
        sa.Column("webhook", sa.Text(), nullable=False),
        sa.Column("operation_id", sa.Text(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("tries", sa.Integer(), nullable=False),
        sa.Column("due_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(
            ["operation_id"],
            ["holdover_operations.operation_id"],
        ),
        sa.PrimaryKeyConstraint("delivery_id"),
    )
    op.create_index("holdover_outbox_of", "holdover_outbox", ["operation_id"], unique=False)
    op.create_index("holdover_to_deliver", "holdover_outbox", ["webhook", "due_at"], unique=False)
    op.create_table(
        "holdover_questions",
        sa.Column("question_id", sa.Text(), nullable=False),
        sa.Column("operation_id", sa.Text(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("request_type", sa.Text(), nullable=False),
        sa.Column("ask", sa.Text(), nullable=False),
        sa.Column("checkpoint_id", sa.Text(), nullable=True),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("times_asked", sa.Integer(), nullable=False),
        sa.Column("ttl_seconds", sa.Float(), nullable=True),
        sa.Column("asked_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("expires_at", sa.DateTime(timezone=True), nullable=True),
        sa.CheckConstraint(
            "status IN ('open', 'answered', 'expired', 'closed')",
            name="holdover_known_question_status",
        ),
        sa.ForeignKeyConstraint(
            ["operation_id"],
            ["holdover_operations.operation_id"],
        ),
        sa.PrimaryKeyConstraint("question_id"),
    )
    op.create_index(
        "holdover_asked_once",
        "holdover_questions",
        ["operation_id", "key"],
        unique=True,
        postgresql_where=sa.text("status = 'open'"),
        sqlite_where=sa.text("status = 'open'"),
    )
    op.create_index(
        "holdover_expiring",
        "holdover_questions",
        ["expires_at"],
        unique=False,
        postgresql_where=sa.text("status = 'open'"),
        sqlite_where=sa.text("status = 'open'"),
    )
    op.create_index(
        "holdover_open",
        "holdover_questions",
        ["asked_at", "number", "question_id"],
        unique=False,
        postgresql_where=sa.text("status = 'open'"),
        sqlite_where=sa.text("status = 'open'"),
    )
    op.create_index(
        "holdover_questions_of", "holdover_questions", ["operation_id", "number"], unique=False
    )
    op.create_table(
        "holdover_answers",
        sa.Column("question_id", sa.Text(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("content", sa.Text(), nullable=False),
        sa.Column("user", sa.Text(), nullable=True),
        sa.Column("by", sa.Text(), nullable=True),
        sa.Column("answered_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(
            ["question_id"],
            ["holdover_questions.question_id"],
        ),
        sa.PrimaryKeyConstraint("question_id"),
    )
    op.create_table(
        "holdover_inboxes",
        sa.Column("question_id", sa.Text(), nullable=False),
        sa.Column("user", sa.Text(), nullable=False),
        sa.Column("asked_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(
            ["question_id"],
            ["holdover_questions.question_id"],
        ),
        sa.PrimaryKeyConstraint("question_id", "user"),
    )
    op.create_index(
        "holdover_inbox",
        "holdover_inboxes",
        ["user", "asked_at", "number", "question_id"],
        unique=False,
    )
    op.create_table(
        "holdover_rounds",
        sa.Column("call_id", sa.Text(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("token", sa.Integer(), nullable=False),
        sa.Column("sent_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("deadline", sa.DateTime(timezone=True), nullable=False),
        sa.Column("request", sa.Text(), nullable=False),
        sa.Column("outcome", sa.Text(), nullable=True),
        sa.Column("response", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["call_id"],
            ["holdover_calls.call_id"],
        ),
        sa.PrimaryKeyConstraint("call_id", "number"),
    )
