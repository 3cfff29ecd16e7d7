"""For how long a worker may stand still. Its supervisor reads this too, and loads no graph."""

UNREADY_STALL_SECONDS = 5
UNHEALTHY_STALL_SECONDS = 60
