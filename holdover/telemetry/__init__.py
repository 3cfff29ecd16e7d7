"""Logs, traces, and the port for health and metrics."""
