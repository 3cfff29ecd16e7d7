"""One stretch of an operation on a worker, and what the worker lends it."""
