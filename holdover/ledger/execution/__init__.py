"""What workers write as they run operations, and what sweeps recover."""
