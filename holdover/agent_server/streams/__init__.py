"""The streams of runs and threads, as server-sent events."""
