"""Jobs and models in SQL: the same code on SQLite and PostgreSQL."""
