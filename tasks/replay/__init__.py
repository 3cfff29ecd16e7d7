"""Finds calls, subgraphs, replies and waits again when a node runs a second time."""
