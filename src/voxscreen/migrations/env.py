"""Alembic's entry point. The connection and the tables' metadata come from `upgrade`."""

from typing import Any

from alembic import context
from alembic.ddl.sqlite import SQLiteImpl
from sqlalchemy import Table, text

connection = context.config.attributes["connection"]
dropped_triggers: dict[str, list[str]] = {}  # the CREATE statements, by table


class KeepsTriggers(SQLiteImpl):
    """`batch_alter_table` copies a table, drops it and renames the copy. Alembic restores indexes, but not triggers."""

    __dialect__ = "sqlite"  # makes Alembic use this class

    def drop_table(self, table: Table, **options: Any) -> None:
        triggers = text("SELECT sql FROM sqlite_master WHERE type = 'trigger' AND tbl_name = :name COLLATE NOCASE")
        dropped_triggers[table.name] = connection.scalars(triggers, {"name": table.name}).all()
        super().drop_table(table, **options)

    def rename_table(self, old_table_name: str, new_table_name: str, schema: str | None = None) -> None:
        super().rename_table(old_table_name, new_table_name, schema)
        for statement in dropped_triggers.pop(new_table_name, []):
            connection.exec_driver_sql(statement)


context.configure(**context.config.attributes)
context.run_migrations()
