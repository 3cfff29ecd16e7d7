"""How long a worker may stall. This is a module so that a supervisor need not load the worker."""

UNREADY_STALL_SECONDS = 5
UNHEALTHY_STALL_SECONDS = 60
