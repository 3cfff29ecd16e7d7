"""Holdover beside tuned Celery, DBOS and Aegra, which are installed in .cache/peers."""
