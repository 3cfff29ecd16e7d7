"""Streams and waits. They are async code, which `blocking` runs for `Client`."""
