"""What one attempt does: the Celery tasks, the agent's graph, checkpoints and tool calls."""
