"""Builds an agent's graph, and what the graph is given: input, context and store."""
