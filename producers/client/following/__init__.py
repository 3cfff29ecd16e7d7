"""Implements `stream` and `wait` as async code, which `blocking` runs for the sync `Client`."""
