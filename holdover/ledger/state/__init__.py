"""What graphs store: their checkpoints, and their long-term memory."""
