"""How an attempt ends, and what an exception or an output means for that."""
