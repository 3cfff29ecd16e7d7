"""Processes and folders that a command sets up for itself, and leaves nothing of."""
