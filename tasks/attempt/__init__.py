"""An attempt, which is one stretch of an operation on a worker, and the worker's services."""
