"""Finds calls and subgraphs again when a node runs anew."""
