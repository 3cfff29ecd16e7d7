"""The limits that hold across workers: `max_running` and `max_calls`."""
