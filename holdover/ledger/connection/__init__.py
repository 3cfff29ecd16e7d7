"""Opens the database, runs transactions on it, and keeps its schema current."""
