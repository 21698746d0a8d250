"""Alembic migrations. A revision is a four-digit number, which also begins the name of its file."""

from pathlib import Path

from sqlalchemy import Connection, MetaData, inspect, text

from voxscreen.errors import VoxscreenError

_FOLDER = Path(__file__).parent


def is_current(connection: Connection) -> bool:
    """Answers without importing Alembic, since every start asks."""
    if not inspect(connection).has_table("alembic_version"):
        return False
    known = [path.name[:4] for path in _FOLDER.glob("versions/[0-9]*.py")]
    revision = connection.scalar(text("SELECT version_num FROM alembic_version"))
    if revision not in known:
        raise VoxscreenError("The database was written by a later release of voxscreen. Install that release.")
    return revision == max(known)


def upgrade(connection: Connection, metadata: MetaData) -> None:
    """Apply the missing revisions inside the caller's transaction. `metadata` says how constraints are named."""
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection, "target_metadata": metadata})
    config.set_main_option("script_location", str(_FOLDER).replace("%", "%%"))
    command.upgrade(config, "head")
