"""Celery app, tasks, dispatcher, and the SQL store of jobs and models."""
