"""The schema. Names are prefixed so that the ledger can share an application's database."""

import json
import struct
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import (
    ARRAY,
    JSON,
    REAL,
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    DateTime,
    Dialect,
    Float,
    ForeignKey,
    ForeignKeyConstraint,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    text,
)
from sqlalchemy.dialects.postgresql import JSONB

from holdover.records import Status

_ENCODER = json.JSONEncoder(separators=(",", ":"))


def json_text(value: Any) -> str | None:
    """A value as a `Json` column stores it."""
    return None if value is None else _ENCODER.encode(value)


class Json(TypeDecorator[Any]):
    """JSON as ASCII text. PostgreSQL's own type refuses NUL, NaN and lone surrogates."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        return json_text(value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        return None if value is None else json.loads(value)


class Moment(TypeDecorator[datetime]):
    """A time in UTC. SQLite forgets the zone, and PostgreSQL answers in the session's."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        if value is None:
            return None
        return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)


class Floats(TypeDecorator[list[float]]):
    """A list of 32-bit floats.

    On PostgreSQL it is an array, which works with or without pgvector.
    """

    impl = LargeBinary
    cache_ok = True

    def load_dialect_impl(self, dialect: Dialect) -> Any:
        return dialect.type_descriptor(LargeBinary() if dialect.name == "sqlite" else ARRAY(REAL))

    def process_bind_param(self, value: list[float] | None, dialect: Dialect) -> Any:
        if value is None or dialect.name != "sqlite":
            return value
        return struct.pack(f"<{len(value)}f", *value)

    def process_result_value(self, value: Any, dialect: Dialect) -> list[float] | None:
        if isinstance(value, bytes):
            return [number for (number,) in struct.iter_unpack("<f", value)]
        return None if value is None else list(value)


# SQLite numbers rows by itself only in a column of type INTEGER.
Serial = BigInteger().with_variant(Integer, "sqlite")

metadata = MetaData()

# SQLite uses a partial index only for a query that repeats its condition word for word.
_UNFINISHED = "('queued', 'running', 'waiting_for_input', 'waiting')"
UNFINISHED_SQL = f"status IN {_UNFINISHED}"
PRUNABLE_SQL = f"status NOT IN {_UNFINISHED} AND pruned_at IS NULL AND pruning_waits_for IS NULL"


def partial_index(name: str, *columns: str, where: str, unique: bool = False) -> Index:
    return Index(
        name, *columns, unique=unique, postgresql_where=text(where), sqlite_where=text(where)
    )


def _operation_id(*, primary_key: bool = False) -> Column[str]:
    return Column(
        "operation_id",
        Text,
        ForeignKey("holdover_operations.operation_id"),
        primary_key=primary_key,
        nullable=False,
    )


threads = Table(
    "holdover_threads",
    metadata,
    Column("thread", Text, primary_key=True),
    Column("agent", Text, nullable=False),
    Column("user", Text),
)

# Threads whose conversations were pruned. They take no new operation.
pruned_threads = Table(
    "holdover_pruned_threads",
    metadata,
    Column("thread", Text, ForeignKey(threads.c.thread), primary_key=True),
)

# A thread on which an operation ended while a submit held the thread's lock. A sweep lets the next
# operation go.
handovers = Table(
    "holdover_handovers",
    metadata,
    Column("number", Serial, primary_key=True),
    Column("thread", Text, nullable=False),
)

operations = Table(
    "holdover_operations",
    metadata,
    Column("number", Serial, primary_key=True),
    Column("operation_id", Text, nullable=False, unique=True),
    Column("agent", Text, nullable=False),
    Column("user", Text),
    Column("thread", Text, ForeignKey(threads.c.thread)),
    # What the checkpoints are filed under: the thread, or else a random name.
    Column("thread_id", Text, nullable=False),
    Column("digest", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("queue", Text, nullable=False),
    # Null unless the operation is queued, first on its thread, and in no line.
    Column("due_at", Moment),
    Column("published_at", Moment),
    Column("start_at", Moment),
    # Null once the operation has finished.
    Column("deadline", Moment),
    # For each line in which it has a ticket, whether it has been admitted.
    Column("tickets", Json),
    Column("token", Integer, nullable=False),
    # The token when a person last answered or retried.
    Column("resumed_token", Integer, nullable=False),
    Column("worker_id", Text),
    Column("event_count", Integer, nullable=False),
    # These three count since the operation last made progress.
    Column("deaths", Integer, nullable=False),
    Column("failures", Integer, nullable=False),
    Column("failing_since", Moment),
    Column("model_calls", Integer, nullable=False),
    Column("input_tokens", BigInteger, nullable=False),
    Column("output_tokens", BigInteger, nullable=False),
    Column("result", Json),
    Column("error", Json),
    Column("created_at", Moment, nullable=False),
    Column("updated_at", Moment, nullable=False),
    Column("pruned_at", Moment),
    # A `Hold`, which keeps pruners away from the operation. Whoever removes the cause clears it.
    Column("pruning_waits_for", Text),
    # While it is parked, what it waits for besides people, and when the first of that is due.
    Column("waiting_for", Json),
    Column("wake_at", Moment),
    # The operation that started it, how many are above it, and how many it has started itself.
    Column("parent", Text),
    Column("depth", Integer),
    Column("child_count", Integer),
    # True if it was cancelled only because its parent was, or expired.
    Column("ended_with_parent", Boolean),
    # Its unfinished runs, each with whether it has a webhook. Null unless a run began it.
    Column("open_runs", Json),
    CheckConstraint(
        f"status IN ({', '.join(repr(status.value) for status in Status)})", "holdover_known_status"
    ),
    CheckConstraint("(status = 'running') = (worker_id IS NOT NULL)", "holdover_running_is_leased"),
    CheckConstraint("status = 'queued' OR due_at IS NULL", "holdover_due_is_queued"),
    CheckConstraint(f"pruned_at IS NULL OR NOT {UNFINISHED_SQL}", "holdover_pruned_is_finished"),
    partial_index("holdover_due", "queue", "published_at", "due_at", where="due_at IS NOT NULL"),
    partial_index("holdover_deadlines", "deadline", where="deadline IS NOT NULL"),
    partial_index("holdover_waking", "wake_at", where="wake_at IS NOT NULL"),
    partial_index("holdover_children", "parent", "number", where="parent IS NOT NULL"),
    partial_index("holdover_leased", "worker_id", where="worker_id IS NOT NULL"),
    partial_index("holdover_on_thread", "thread", "number", where="thread IS NOT NULL"),
    partial_index(
        "holdover_one_at_a_time",
        "thread",
        where="thread IS NOT NULL AND status IN ('running', 'waiting_for_input', 'waiting')",
        unique=True,
    ),
    partial_index(
        "holdover_unfinished_on_thread",
        "thread",
        "number",
        where=f"thread IS NOT NULL AND {UNFINISHED_SQL}",
    ),
    partial_index("holdover_by_user", "user", "status", "number", where='"user" IS NOT NULL'),
    Index("holdover_by_agent", "agent", "status", "number"),
    Index("holdover_by_status", "status", "number"),
    Index("holdover_by_change", "updated_at"),
    partial_index("holdover_prunable", "updated_at", "number", where=PRUNABLE_SQL),
    partial_index(
        "holdover_pruning_waits",
        "pruning_waits_for",
        "thread",
        where="pruning_waits_for IS NOT NULL",
    ),
    partial_index(
        "holdover_unpruned_on_thread",
        "thread",
        "created_at",
        where="thread IS NOT NULL AND pruned_at IS NULL",
    ),
)

# A job's input is kept apart from its operation's row, which is rewritten at every step.
inputs = Table(
    "holdover_inputs",
    metadata,
    _operation_id(primary_key=True),
    Column("input", Json, nullable=False),
    Column("context", Json),
    # The W3C trace context of the submit.
    Column("traceparent", Text),
    # True if the job also stores what its graph streams. Null if 0.1.0 took it.
    Column("stream", Boolean),
    # True once a tool with effects may have run for the job where no call can be recorded.
    Column("has_unrecorded_calls", Boolean),
    # A `RunSettings`, if the job came through the Agent Server's API.
    Column("run_settings", Json),
)

labels = Table(
    "holdover_labels",
    metadata,
    # NAME=VALUE. With the operation's number, so that a page of a list is one range of the index.
    Column("label", Text, primary_key=True),
    Column("number", BigInteger, ForeignKey(operations.c.number), primary_key=True),
    Index("holdover_labels_of", "number"),
)

# An operation that began at a step of another. The row outlives the pruning of both.
forks = Table(
    "holdover_forks",
    metadata,
    _operation_id(primary_key=True),
    Column("thread_id", Text, nullable=False),
    # The operation that was named, and the one that the step belongs to. They differ where the
    # first is itself a fork, from a later step.
    Column("forked_from", Text, nullable=False),
    Column("source_id", Text, nullable=False),
    Column("step", Integer, nullable=False),
    # The number of the first operation whose steps it may have abandoned.
    Column("reaches_back_to", BigInteger, nullable=False),
    # The checkpoint that the step began at, and the fork's own copy of it. Null at step 0.
    Column("checkpoint_id", Text),
    Column("copy_id", Text),
    Column("takes_input", Boolean, nullable=False),
    Column("fresh_reads", Boolean, nullable=False),
    Index("holdover_forks_on", "thread_id"),
)

# A sleep, a wait for a signal, or a join that the graph has reached.
waits = Table(
    "holdover_waits",
    metadata,
    _operation_id(primary_key=True),
    Column("key", Text, primary_key=True),
    Column("until", Moment),
    Column("outcome", Json),
)

# The children that a parked operation's joins still wait for.
awaited_children = Table(
    "holdover_awaited_children",
    metadata,
    _operation_id(primary_key=True),
    Column("key", Text, primary_key=True),
    Column("child_id", Text, primary_key=True),
    Index("holdover_awaited_child", "child_id", "operation_id"),
)

# A child that ended while another transaction held its parent's lock. A sweep tells the parent.
wakeups = Table(
    "holdover_wakeups",
    metadata,
    Column("number", Serial, primary_key=True),
    Column("parent", Text, nullable=False),
    Column("child_id", Text, nullable=False),
)

signals = Table(
    "holdover_signals",
    metadata,
    _operation_id(primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("key", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("data", Json, nullable=False),
    Column("sent_at", Moment, nullable=False),
    # The root graph's checkpoint at whose step a wait took it.
    Column("taken_in", Text),
    Index("holdover_signal_keys", "operation_id", "key", unique=True),
    partial_index(
        "holdover_kept_signals", "operation_id", "name", "number", where="taken_in IS NULL"
    ),
)

# A value from `${...}` that has got into a job's state or calls, so that any reader can hide it.
leaked_secrets = Table(
    "holdover_leaked_secrets",
    metadata,
    Column("thread_id", Text, primary_key=True),
    Column("digest", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("value", Json, nullable=False),
)

# A job or a call that a limit has admitted, or that waits in its line.
tickets = Table(
    "holdover_tickets",
    metadata,
    Column("number", Serial, primary_key=True),
    Column("line", Text, nullable=False),
    Column("name", Text, nullable=False, unique=True),
    # A job's ticket has an operation ID, and a call's has a worker ID.
    Column("operation_id", Text),
    Column("worker_id", Text),
    Column("rank", Integer, nullable=False),
    Index("holdover_line", "line", "rank", "number"),
    partial_index("holdover_waiting_in", "line", "rank", "number", where="rank > 0"),
    partial_index("holdover_tickets_of", "worker_id", where="worker_id IS NOT NULL"),
)

events = Table(
    "holdover_events",
    metadata,
    _operation_id(primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("at", Moment, nullable=False),
    Column("kind", Text, nullable=False),
    Column("data", Json, nullable=False),
)

# An operation that has batches, and the soonest time at which they can be due for deletion.
streams = Table(
    "holdover_streams",
    metadata,
    _operation_id(primary_key=True),
    Column("check_at", Moment, nullable=False),
    Index("holdover_streams_to_check", "check_at"),
)

stream_batches = Table(
    "holdover_stream_batches",
    metadata,
    # There is no foreign key: a batch is written under its operation's lock, and the check would
    # cost as much as the write.
    Column("operation_id", Text, primary_key=True),
    Column("attempt", Integer, primary_key=True),
    Column("last_part", Integer, primary_key=True),
    # The number of the event that it follows.
    Column("after_event", Integer, nullable=False),
    Column("parts", Json, nullable=False),
    Column("notes", Json),
)

workers = Table(
    "holdover_workers",
    metadata,
    Column("worker_id", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("host", Text, nullable=False),
    Column("pid", Integer, nullable=False),
    Column("agents", Json, nullable=False),
    Column("concurrency", Integer, nullable=False),
    Column("status", Text, nullable=False),
    Column("holds_lock", Boolean, nullable=False),
    Column("started_at", Moment, nullable=False),
    Column("seen_at", Moment, nullable=False),
    # The end of every lease that the worker holds, so that one write renews them all.
    Column("lease_ends_at", Moment, nullable=False),
    partial_index("holdover_alive", "worker_id", where="status = 'alive'"),
)

attempts = Table(
    "holdover_attempts",
    metadata,
    _operation_id(primary_key=True),
    Column("token", Integer, primary_key=True),
    Column("task_id", Text),
    Column("started_at", Moment, nullable=False),
)

calls = Table(
    "holdover_calls",
    metadata,
    Column("call_id", Text, primary_key=True),
    _operation_id(),
    Column("place", Json, nullable=False),
    Column("name", Text, nullable=False),
    Column("arguments", Json, nullable=False),
    Column("safety", Json, nullable=False),
    Column("result", Json),
    # For a call that a fork has inherited, the operation and the call that first sent it.
    Column("origin_operation_id", Text),
    Column("origin_call_id", Text),
    Index("holdover_calls_of", "operation_id"),
    partial_index("holdover_inherited", "origin_call_id", where="origin_call_id IS NOT NULL"),
)

rounds = Table(
    "holdover_rounds",
    metadata,
    Column("call_id", Text, ForeignKey(calls.c.call_id), primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("token", Integer, nullable=False),
    Column("sent_at", Moment, nullable=False),
    Column("deadline", Moment, nullable=False),
    Column("request", Json, nullable=False),
    Column("outcome", Text),
    Column("response", Json),
)

# A task that a server runs for a round, until it has ended or been cancelled.
server_tasks = Table(
    "holdover_server_tasks",
    metadata,
    Column("call_id", Text, primary_key=True),
    Column("round", Integer, primary_key=True),
    Column("operation_id", Text, nullable=False),
    Column("server", Text, nullable=False),
    Column("task_id", Json, nullable=False),
    Column("poll_seconds", Float, nullable=False),
    Column("due_at", Moment, nullable=False),
    # How often a worker has set out to cancel it.
    Column("cancels", Integer, nullable=False),
    Index("holdover_server_tasks_due", "due_at"),
    Index("holdover_server_tasks_of", "operation_id"),
)

# A model's reply that a later call or question depends on.
replies = Table(
    "holdover_replies",
    metadata,
    _operation_id(primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("body", LargeBinary, nullable=False),
)

questions = Table(
    "holdover_questions",
    metadata,
    Column("question_id", Text, primary_key=True),
    _operation_id(),
    Column("number", Integer, nullable=False),
    Column("key", Text, nullable=False),
    Column("request_type", Text, nullable=False),
    Column("ask", Json, nullable=False),
    Column("checkpoint_id", Text),
    Column("status", Text, nullable=False),
    Column("times_asked", Integer, nullable=False),
    Column("ttl_seconds", Float),
    Column("asked_at", Moment, nullable=False),
    Column("expires_at", Moment),
    CheckConstraint(
        "status IN ('open', 'answered', 'expired', 'closed')", "holdover_known_question_status"
    ),
    Index("holdover_questions_of", "operation_id", "number"),
    partial_index(
        "holdover_asked_once", "operation_id", "key", where="status = 'open'", unique=True
    ),
    partial_index("holdover_expiring", "expires_at", where="status = 'open'"),
    partial_index("holdover_open", "asked_at", "number", "question_id", where="status = 'open'"),
)

# A row for each user who may answer a question, for as long as it is open.
inboxes = Table(
    "holdover_inboxes",
    metadata,
    Column("question_id", Text, ForeignKey(questions.c.question_id), primary_key=True),
    Column("user", Text, primary_key=True),
    # These are copied from the question, so that a page is one range of the index.
    Column("asked_at", Moment, nullable=False),
    Column("number", Integer, nullable=False),
    Index("holdover_inbox", "user", "asked_at", "number", "question_id"),
)

answers = Table(
    "holdover_answers",
    metadata,
    Column("question_id", Text, ForeignKey(questions.c.question_id), primary_key=True),
    Column("action", Text, nullable=False),
    Column("content", Json, nullable=False),
    Column("user", Text),
    # Who gave it, if that is known: the holder of a key or a login, or the operator.
    Column("by", Text),
    Column("answered_at", Moment, nullable=False),
)

checkpoints = Table(
    "holdover_checkpoints",
    metadata,
    # The ledger's own order: a checkpoint's ID comes from the clock of the worker that made it.
    Column("number", Serial, primary_key=True),
    Column("thread_id", Text, nullable=False),
    Column("namespace", Text, nullable=False),
    Column("checkpoint_id", Text, nullable=False),
    Column("parent_id", Text),
    # The nearest ancestor that is stored whole. Those after it hold only what changed.
    Column("base_id", Text, nullable=False),
    Column("operation_id", Text, nullable=False),
    Column("body", LargeBinary, nullable=False),
    Index("holdover_checkpoint", "thread_id", "namespace", "checkpoint_id", unique=True),
    Index("holdover_checkpoint_order", "thread_id", "namespace", "number"),
)

task_writes = Table(
    "holdover_task_writes",
    metadata,
    Column("thread_id", Text, primary_key=True),
    Column("namespace", Text, primary_key=True),
    Column("checkpoint_id", Text, primary_key=True),
    Column("task_id", Text, primary_key=True),
    Column("task_path", Text, nullable=False),
    Column("body", LargeBinary, nullable=False),
)

# The content of a thread's large checkpoints and writes, whose own rows list the digests.
pieces = Table(
    "holdover_pieces",
    metadata,
    # The digest covers the thread and the data, so that no two threads share a piece.
    Column("digest", Text, primary_key=True),
    Column("thread_id", Text, nullable=False),
    Column("data", LargeBinary, nullable=False),
    Index("holdover_pieces_of", "thread_id"),
)

# One row for each cron and time zone that a schedule has had, as workers' configs may differ.
schedules = Table(
    "holdover_schedules",
    metadata,
    Column("name", Text, primary_key=True),
    Column("timing", Text, primary_key=True),
    Column("since", Moment, nullable=False),
    Column("last_tick", Moment),
)

# A row for each time that the ledger came back from a backup. Only the last one counts.
restores = Table(
    "holdover_restores",
    metadata,
    Column("number", Serial, primary_key=True),
    Column("restore_id", Text, nullable=False),
    Column("at", Moment, nullable=False),
    Column("last_operation", BigInteger, nullable=False),
    Column("resubmits_until", Moment),
)

# Namespaces sort by their bytes, so that all that lies below one is a single range.
_NAMESPACE = Text().with_variant(Text(collation="C"), "postgresql")

# LangGraph's long-term store.
store_items = Table(
    "holdover_store_items",
    metadata,
    Column("namespace", _NAMESPACE, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("value", LargeBinary, nullable=False),
    Column("created_at", Moment, nullable=False),
    Column("updated_at", Moment, nullable=False),
    # What filters read. Null in an item from the schema 0001, until a filter first needs it.
    Column("terms", JSON().with_variant(JSONB(), "postgresql")),
    # The `index` that it was put with.
    Column("indexed", Json),
    # True until a job writes the item.
    Column("is_seed", Boolean),
    Column("ttl_seconds", Float),
    Column("expires_at", Moment),
    partial_index("holdover_store_expiring", "expires_at", where="expires_at IS NOT NULL"),
    partial_index("holdover_store_without_terms", "namespace", where="terms IS NULL"),
)

store_vectors = Table(
    "holdover_store_vectors",
    metadata,
    Column("namespace", _NAMESPACE, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("index_name", Text, primary_key=True),
    Column("number", Integer, primary_key=True),
    # Null if the index found nothing to embed in the item.
    Column("embedding", Floats),
    ForeignKeyConstraint(["namespace", "key"], list(store_items.primary_key), ondelete="CASCADE"),
)

# The items that graphs' own stores have brought. A row outlives its item.
store_seeds = Table(
    "holdover_store_seeds",
    metadata,
    Column("namespace", _NAMESPACE, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("digest", Text, nullable=False),
)

keys = Table(
    "holdover_keys",
    metadata,
    Column("key_id", Text, primary_key=True),
    Column("hash", Text, nullable=False, unique=True),
    Column("role", Text, nullable=False),
    Column("user", Text),
    Column("name", Text, nullable=False),
    Column("created_at", Moment, nullable=False),
    Column("revoked_at", Moment),
    CheckConstraint("role <> 'user' OR \"user\" IS NOT NULL", "holdover_key_has_its_user"),
)

sessions = Table(
    "holdover_sessions",
    metadata,
    Column("hash", Text, primary_key=True),
    # A "session", or the "link" that begins one.
    Column("kind", Text, nullable=False),
    Column("role", Text, nullable=False),
    Column("user", Text),
    Column("name", Text, nullable=False),
    Column("key_id", Text, ForeignKey(keys.c.key_id)),
    Column("expires_at", Moment, nullable=False, index=True),
    CheckConstraint("role <> 'user' OR \"user\" IS NOT NULL", "holdover_session_has_its_user"),
)

# An event that a webhook has yet to hear of.
outbox = Table(
    "holdover_outbox",
    metadata,
    Column("delivery_id", Text, primary_key=True),
    Column("webhook", Text, nullable=False),
    _operation_id(),
    # The number of the event to deliver.
    Column("number", Integer, nullable=False),
    Column("tries", Integer, nullable=False),
    Column("due_at", Moment, nullable=False),
    Index("holdover_to_deliver", "webhook", "due_at"),
    Index("holdover_outbox_of", "operation_id"),
)

# What MCP's OAuth client stores: users' tokens, and the flows that they have begun.
tokens = Table(
    "holdover_tokens",
    metadata,
    Column("name", Text, primary_key=True),
    Column("user", Text),
    Column("sealed", LargeBinary, nullable=False),
    Column("expires_at", Moment, index=True),
)

consents = Table(
    "holdover_consents",
    metadata,
    Column("user", Text, primary_key=True),
    Column("server", Text, primary_key=True),
    Column("given_at", Moment),
)
