"""How chunks reach training processes: the dispatcher, Celery and its one task."""
