"""Alembic migrations. A revision is a four-digit number, which also begins the name of its file."""

from collections.abc import Iterator
from pathlib import Path

from sqlalchemy import Connection, MetaData, column, inspect, select, table, text

from voxscreen.errors import VoxscreenError

_FOLDER = Path(__file__).parent
_FOREIGN_KEY_CHECK = """
    SELECT broken."table", broken.rowid, link."from"
    FROM pragma_foreign_key_check AS broken
    JOIN pragma_foreign_key_list(broken."table") AS link ON link.id = broken.fkid
"""


class SchemaMismatch(VoxscreenError):
    """The database is missing, or is that of another release."""


def is_current(connection: Connection) -> bool:
    """Answers without importing Alembic, since every start asks."""
    if not inspect(connection).has_table("alembic_version"):
        return False
    known = [path.name[:4] for path in _FOLDER.glob("versions/[0-9]*.py")]
    revision = connection.scalar(text("SELECT version_num FROM alembic_version"))
    if revision not in known:
        raise SchemaMismatch("The database was written by a later release of voxscreen. Install that release.")
    return revision == max(known)


def upgrade(connection: Connection, metadata: MetaData) -> None:
    """Apply the missing revisions inside the caller's transaction. `metadata` says how constraints are named.

    On SQLite, foreign keys must be off, or rebuilding a table would delete the rows that refer to it. They are checked
    at the end instead: https://www.sqlite.org/lang_altertable.html#otheralter. ON DELETE CASCADE is off with them, so a
    revision that deletes rows must delete their dependants too.
    """
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection, "target_metadata": metadata})
    config.set_main_option("script_location", str(_FOLDER).replace("%", "%%"))
    already_missing = {key for _, key in _broken_references(connection)}
    command.upgrade(config, "head")
    if broken := {place for place, key in _broken_references(connection) if key not in already_missing}:
        raise VoxscreenError(
            f"The upgrade would leave {', '.join(sorted(broken))} referring to rows that do not exist, so the database "
            "was left as it was. Go back to the earlier release, and report this."
        )


def _broken_references(connection: Connection) -> Iterator[tuple[str, object]]:
    """Yield `table.column` and the missing key. Unlike a rowid, the key stays the same when a table is rebuilt."""
    if connection.dialect.name == "sqlite":  # PostgreSQL enforces foreign keys throughout
        for child, rowid, name in connection.exec_driver_sql(_FOREIGN_KEY_CHECK).all():
            row = select(table(child, column(name))).where(column("rowid") == rowid)
            yield f"{child}.{name}", connection.scalar(row)
