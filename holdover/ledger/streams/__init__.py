"""What streaming jobs write, and how the readers of one process learn of it."""
