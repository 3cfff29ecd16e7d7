"""What the two benchmarks of streams share."""
