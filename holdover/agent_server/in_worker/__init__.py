"""The API inside a worker, for the requests that its jobs make."""
