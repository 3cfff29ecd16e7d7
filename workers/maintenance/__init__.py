"""The periodic work that a worker does besides running attempts."""
