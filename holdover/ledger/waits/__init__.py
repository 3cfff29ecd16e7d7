"""What a parked operation waits for besides a person: a time, a signal, children or a task."""
