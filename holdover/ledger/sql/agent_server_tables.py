"""What the Agent Server's API adds to the schema."""

from sqlalchemy import Boolean, Column, ForeignKey, Index, Integer, Table, Text

from holdover.ledger.sql.tables import Json, Moment, metadata, threads

api_threads = Table(
    "holdover_api_threads",
    metadata,
    Column("thread", Text, ForeignKey(threads.c.thread), primary_key=True),
    # What clients call it. Null once it is deleted, so that the ID can begin a new thread.
    Column("thread_id", Text, unique=True),
    Column("metadata", Json, nullable=False),
    # Its status for as long as none of its operations is unfinished.
    Column("resting_status", Text, nullable=False),
    # It was made for a run without a thread, and no search finds it.
    Column("is_temporary", Boolean, nullable=False),
    Column("created_at", Moment, nullable=False),
    Column("updated_at", Moment, nullable=False),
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
    # The event that ended it, and its status since. Null while it is pending or running.
    Column("last_event", Integer),
    Column("final_status", Text),
    # It was deleted or rolled back. Its operation stays.
    Column("is_hidden", Boolean, nullable=False),
    Column("created_at", Moment, nullable=False),
    Column("updated_at", Moment, nullable=False),
    Index("holdover_runs_on", "thread", "created_at"),
    Index("holdover_runs_of", "operation_id", "after_event"),
)
