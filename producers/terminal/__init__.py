"""How Holdover looks in a terminal. The commands, the submit script and the demo share it."""
