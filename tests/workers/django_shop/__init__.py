"""A small Django project with a Celery app of its own."""
