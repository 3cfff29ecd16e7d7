"""What a graph calls to wait for a time, a signal or other jobs, on no worker."""
