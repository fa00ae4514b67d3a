"""Alembic migrations. A file in versions/ is named after its revision, and never changes once released."""
