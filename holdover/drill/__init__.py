"""`holdover drill`: a user's own agent, with its worker killed at each boundary."""
