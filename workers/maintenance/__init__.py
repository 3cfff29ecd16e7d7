"""What a worker does again and again, besides running attempts."""
