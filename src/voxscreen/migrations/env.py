"""Alembic's entry point. The connection and the tables' metadata come from `upgrade`."""

from alembic import context

context.configure(**context.config.attributes)
context.run_migrations()
