"""What the Agent Server's API adds to the schema."""

from typing import Any

from sqlalchemy import Boolean, Column, Float, ForeignKey, Index, Integer, Table, Text

from holdover.ledger.sql.tables import Json, Moment, Serial, metadata, partial_index, threads

# SQLite uses a partial index only for a query that repeats its condition word for word.
LISTED_SQL = "thread_id IS NOT NULL AND NOT is_temporary"
STOPPED_SQL = "resting_status <> 'idle'"

api_threads = Table(
    "holdover_api_threads",
    metadata,
    Column("thread", Text, ForeignKey(threads.c.thread), primary_key=True),
    # The ID that clients use. It is null once the thread is deleted, so that the ID can be reused.
    Column("thread_id", Text, unique=True),
    Column("metadata", Json, nullable=False),
    # Its status for as long as none of its operations is unfinished.
    Column("resting_status", Text, nullable=False),
    # True if the thread was made for a run that had none. No search finds such a thread.
    Column("is_temporary", Boolean, nullable=False),
    Column("created_at", Moment, nullable=False),
    Column("updated_at", Moment, nullable=False),
    Column("state_updated_at", Moment, nullable=False),
    # The thread is pruned after this long without use, and no sooner than `check_at`. A deleted
    # thread has a `check_at` for as long as some of its content is left.
    Column("ttl_minutes", Float),
    Column("ttl_strategy", Text),
    Column("check_at", Moment),
    partial_index("holdover_threads_by_creation", "created_at", "thread", where=LISTED_SQL),
    partial_index("holdover_threads_by_change", "updated_at", "thread", where=LISTED_SQL),
    partial_index("holdover_threads_by_state", "state_updated_at", "thread", where=LISTED_SQL),
    partial_index("holdover_threads_stopped", "resting_status", where=STOPPED_SQL),
    partial_index("holdover_threads_to_check", "check_at", where="check_at IS NOT NULL"),
)

# A stretch of an operation: from a submit, an answer or a retry until it ends or asks.
runs = Table(
    "holdover_runs",
    metadata,
    Column("run_id", Text, primary_key=True),
    Column("thread", Text, ForeignKey(api_threads.c.thread), nullable=False),
    Column("operation_id", Text, ForeignKey("holdover_operations.operation_id"), nullable=False),
    Column("assistant_id", Text, nullable=False),
    Column("metadata", Json, nullable=False),
    # The request as clients get it back, but for its input, which is the operation's.
    Column("kwargs", Json, nullable=False),
    Column("multitask_strategy", Text, nullable=False),
    # The operation's count of events and its lease token when the run began.
    Column("after_event", Integer, nullable=False),
    Column("after_token", Integer, nullable=False),
    # For a run that continues an operation, the number of the latest checkpoint when it began.
    Column("after_checkpoint", Serial),
    # The event that ended it, and its status since. Null while it is pending or running.
    Column("last_event", Integer),
    Column("final_status", Text),
    # If it ended at a park: the keys of the questions that were open then.
    Column("question_keys", Json),
    Column("cancel_reason", Text),
    # True if the run was deleted or rolled back. Its operation stays.
    Column("is_hidden", Boolean, nullable=False),
    Column("created_at", Moment, nullable=False),
    Column("updated_at", Moment, nullable=False),
    Index("holdover_runs_on", "thread", "created_at"),
    Index("holdover_runs_of", "operation_id", "after_event"),
)

# A row for each value in the metadata of a thread, an assistant or a cron, and one for its user.
terms = Table(
    "holdover_terms",
    metadata,
    Column("term", Text, primary_key=True),
    Column("owner", Text, primary_key=True),
    sqlite_with_rowid=False,
)


def _settings() -> list[Column[Any]]:
    return [
        Column("graph_id", Text, nullable=False),
        Column("name", Text, nullable=False),
        Column("description", Json),
        Column("config", Json, nullable=False),
        Column("context", Json, nullable=False),
        Column("metadata", Json, nullable=False),
    ]


# An assistant's row has a copy of its current version.
assistants = Table(
    "holdover_assistants",
    metadata,
    Column("assistant_id", Text, primary_key=True),
    *_settings(),
    Column("version", Integer, nullable=False),
    Column("user", Text),
    Column("created_at", Moment, nullable=False),
    Column("updated_at", Moment, nullable=False),
    Index("holdover_assistants_by_creation", "created_at", "assistant_id"),
)

assistant_versions = Table(
    "holdover_assistant_versions",
    metadata,
    Column("assistant_id", Text, ForeignKey(assistants.c.assistant_id), primary_key=True),
    Column("version", Integer, primary_key=True),
    *_settings(),
    Column("created_at", Moment, nullable=False),
)

crons = Table(
    "holdover_crons",
    metadata,
    Column("cron_id", Text, primary_key=True),
    Column("assistant_id", Text, nullable=False),
    # Null if each run gets a thread of its own.
    Column("thread_id", Text),
    Column("user", Text),
    Column("schedule", Text, nullable=False),
    Column("timezone", Text),
    Column("end_time", Moment),
    Column("enabled", Boolean, nullable=False),
    Column("on_run_completed", Text),
    Column("metadata", Json, nullable=False),
    # The run as clients get it back, and as the `RunRequest` that each tick starts.
    Column("payload", Json, nullable=False),
    Column("request", Json, nullable=False),
    # True if an operator or a service set the payload. It may hold a token, so a user's key is not
    # shown it.
    Column("is_confidential", Boolean, nullable=False),
    # Null once it is past its end.
    Column("next_run_date", Moment),
    Column("created_at", Moment, nullable=False),
    Column("updated_at", Moment, nullable=False),
    Index("holdover_crons_by_creation", "created_at", "cron_id"),
    Index("holdover_crons_of", "assistant_id"),
    partial_index("holdover_crons_on", "thread_id", where="thread_id IS NOT NULL"),
    partial_index("holdover_crons_due", "next_run_date", where="enabled"),
)
