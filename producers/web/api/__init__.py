"""The HTTP API: its routes, and its streams of events."""
