"""`holdover up`: workers, the inbox and Flower under one supervisor."""
