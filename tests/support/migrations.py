"""Revisions that a later release might add, and what a database holds before and after them."""

import shutil
from contextlib import contextmanager
from pathlib import Path
from textwrap import dedent, indent

from sqlalchemy import MetaData, inspect, select

from voxscreen import migrations
from voxscreen.settings import Settings
from voxscreen.store.database import connect

_TRIGGERS = {
    "sqlite": "SELECT sql FROM sqlite_master WHERE type = 'trigger'",
    "postgresql": "SELECT pg_get_triggerdef(oid) FROM pg_trigger WHERE NOT tgisinternal AND tgenabled = 'O'",
}


def add_revision(monkeypatch, scratch, *steps):
    """Make this process a later release, whose one further revision runs `steps`. Return that revision."""
    current = Path(migrations._FOLDER)
    last = max(path.name[:4] for path in current.glob("versions/[0-9]*.py"))
    revision = f"{int(last) + 1:04}"
    folder = shutil.copytree(current, scratch / f"migrations-{revision}")
    (folder / "versions" / f"{revision}_later.py").write_text(
        "import sqlalchemy as sa\nfrom alembic import op\n"
        f"revision, down_revision = {revision!r}, {last!r}\n"
        "def upgrade():\n" + indent("\n".join(map(dedent, steps)), "    ")
    )
    monkeypatch.setattr(migrations, "_FOLDER", folder)
    return revision


@contextmanager
def connection_to(location):
    """A transaction on the database as it is, whereas opening a `Store` would migrate it."""
    engine = connect(Settings(**location))
    try:
        with engine.begin() as connection:
            yield connection
    finally:
        engine.dispose()


def schema_of(connection):
    inspector = inspect(connection)
    parts = {
        "columns": inspector.get_columns,
        "primary key": lambda table: [inspector.get_pk_constraint(table)],
        "foreign keys": inspector.get_foreign_keys,
        "unique": inspector.get_unique_constraints,
        "checks": inspector.get_check_constraints,
        "indexes": inspector.get_indexes,
    }
    found = {
        f"{table}: {part}": sorted(map(repr, read(table)))
        for table in inspector.get_table_names()
        for part, read in parts.items()
    }
    return found | {"triggers": sorted(connection.exec_driver_sql(_TRIGGERS[connection.dialect.name]).scalars())}


def contents(location):
    """The whole schema, and every row."""
    with connection_to(location) as connection:
        metadata = MetaData()
        metadata.reflect(connection)
        return schema_of(connection) | {
            name: connection.execute(select(table).order_by(*table.primary_key)).all()
            for name, table in metadata.tables.items()
        }
