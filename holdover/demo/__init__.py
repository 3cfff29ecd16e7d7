"""`holdover demo`: one job outlives its workers, and has its effect once."""
