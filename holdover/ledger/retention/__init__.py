"""Deletes the content of old operations."""
