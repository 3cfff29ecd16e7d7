"""The long-term `Store` that a job's graph gets."""
