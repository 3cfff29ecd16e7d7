"""Processes and folders that a command sets up for itself, and removes when it ends."""
