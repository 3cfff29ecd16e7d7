"""The worker as Celery sees it: its app, its pool and its consumer."""
