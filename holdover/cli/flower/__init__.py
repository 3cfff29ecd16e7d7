"""`holdover flower`: Flower on Holdover's broker, with safe defaults."""
