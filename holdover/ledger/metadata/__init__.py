"""Matches the metadata of assistants, threads and crons, and keeps the index of it."""
