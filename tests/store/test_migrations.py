import shutil
import sqlite3
from contextlib import ExitStack, closing
from uuid import uuid4

import pytest
from sqlalchemy import delete, exc, func, insert, select, text, update

from tests.support.migrations import add_revision, connection_to, contents, schema_of
from tests.support.releases import FIXTURES, RELEASES
from tests.support.service import both_databases
from voxscreen.errors import VoxscreenError
from voxscreen.migrations import upgrade
from voxscreen.store.errors import Unavailable
from voxscreen.store.tables import AuditEntry, Base, BrowserSession, Delivery, Screening, User, Webhook

# To change a column's type, SQLite needs the table copied, and PostgreSQL rewrites it.
REBUILD = """
    def storage(table):
        if op.get_bind().dialect.name == "sqlite":
            return op.get_bind().scalar(sa.text(f"SELECT rootpage FROM sqlite_master WHERE name = '{table}'"))
        return op.get_bind().scalar(sa.text(f"SELECT pg_relation_filenode('{table}')"))

    for table in set(sa.inspect(op.get_bind()).get_table_names()) - {"alembic_version"}:
        op.add_column(table, sa.Column("extra", sa.Integer))
        before = storage(table)
        with op.batch_alter_table(table) as batch:
            batch.alter_column("extra", type_=sa.BigInteger)
        assert storage(table) != before, f"{table} was not rebuilt"
        with op.batch_alter_table(table) as batch:
            batch.drop_column("extra")
"""


@pytest.fixture
def release():
    return RELEASES[-1]


@pytest.fixture
def installed(release, location, open_store, tmp_path):
    """A release's stored installation, given a pending delivery and a signed-in user, and brought up to date."""
    shutil.copytree(FIXTURES / release, tmp_path, dirs_exist_ok=True)
    with connection_to(location | {"database_url": None}) as connection:
        webhook, screening, user = (connection.scalar(select(table.id)) for table in (Webhook, Screening, User))
        connection.execute(insert(Delivery).values(webhook_id=webhook, screening_id=screening, event="screening.done"))
        connection.execute(insert(BrowserSession).values(user_id=user, digest=b"digest"))
    stored = open_store(database_url=None)
    if "database_url" in location:
        with stored.read() as tx, connection_to(location) as connection:
            upgrade(connection, Base.metadata)
            for table in Base.metadata.sorted_tables:
                for row in tx.execute(select(table)).mappings():
                    connection.execute(insert(table).values(**row))
    stored.engine.dispose()
    return location


@pytest.fixture
def later_revision(monkeypatch, tmp_path):
    return lambda *steps: add_revision(monkeypatch, tmp_path, *steps)


def assert_append_only(store):
    for change in (update(AuditEntry).values(actor="another"), delete(AuditEntry)):
        with pytest.raises((exc.IntegrityError, Unavailable), match="append-only"), store.write() as tx:
            tx.add(AuditEntry(actor="test", action="test"))
            tx.execute(change)


def orphan_a_delivery(location):
    """As the sqlite3 shell can, since it leaves foreign keys off. The gap in the rowids closes in a rebuild."""
    with closing(sqlite3.connect(location["data_dir"] / "voxscreen.db")) as shell, shell:
        shell.execute("UPDATE deliveries SET rowid = 7, webhook_id = ?", [uuid4().hex])


@both_databases
@pytest.mark.parametrize("release", RELEASES)
def test_rebuilding_every_table_keeps_each_row_index_constraint_and_trigger(installed, open_store, later_revision):
    before = contents(installed)
    assert all(before[part] for part in ("deliveries", "sessions", "audit", "triggers"))
    revision = later_revision(REBUILD)
    store = open_store()
    assert contents(installed) == before | {"alembic_version": [(revision,)]}
    assert_append_only(store)


@both_databases
def test_a_new_installation_keeps_the_triggers_that_the_same_upgrade_made(open_store, later_revision):
    later_revision(REBUILD)
    assert_append_only(open_store())


def test_a_trigger_that_a_revision_drops_on_purpose_stays_dropped(installed, open_store, later_revision):
    later_revision(REBUILD, "op.execute('DROP TRIGGER audit_no_update')", REBUILD)
    open_store()
    assert [trigger.split()[2] for trigger in contents(installed)["triggers"]] == ["audit_no_delete"]


@both_databases
def test_foreign_keys_hold_on_every_connection_after_an_upgrade(installed, open_store, later_revision):
    later_revision(REBUILD)
    store = open_store()
    with ExitStack() as held:
        for _ in range(store.engine.pool.size()):
            connection = held.enter_context(store.engine.connect())
            connection.execute(delete(Webhook))
            assert connection.scalar(select(func.count(Delivery.id))) == 0
            connection.rollback()


@both_databases
@pytest.mark.parametrize(
    ("fault", "error"),
    [
        ("raise RuntimeError", RuntimeError),
        ("raise KeyboardInterrupt", KeyboardInterrupt),
        ("op.execute('SELECT * FROM absent')", Unavailable),
        (
            "with op.batch_alter_table('audit') as batch: batch.alter_column('subject', nullable=False)",
            exc.IntegrityError,
        ),
        ("op.execute('DELETE FROM users')", (VoxscreenError, exc.IntegrityError)),
    ],
    ids=["bug", "interrupted", "bad SQL", "rows that do not fit", "broken reference"],
)
def test_an_upgrade_that_fails_midway_leaves_everything_as_it_was(installed, open_store, later_revision, fault, error):
    with connection_to(installed) as connection:
        connection.execute(insert(AuditEntry).values(actor="test", action="has no subject"))
    before = contents(installed)
    later_revision(REBUILD, "op.execute('DELETE FROM tallies')", "op.add_column('users', sa.Column('new', sa.Integer))")
    later_revision("op.create_table('new', sa.Column('id', sa.Integer))", fault)
    with pytest.raises(error):
        open_store()
    assert contents(installed) == before


def test_a_reference_that_was_already_broken_does_not_stop_an_upgrade(installed, open_store, later_revision):
    orphan_a_delivery(installed)
    before = contents(installed)
    later_revision(REBUILD, "op.rename_table('deliveries', 'outbox')")
    open_store()
    assert contents(installed)["outbox"] == before["deliveries"]


def test_a_reference_that_was_already_broken_does_not_excuse_another(installed, open_store, later_revision):
    orphan_a_delivery(installed)
    later_revision("op.execute('DELETE FROM deliveries')", "op.execute('DELETE FROM users')")
    with pytest.raises(VoxscreenError, match=r"would leave .*sessions\.user_id referring"):
        open_store()


@both_databases
def test_the_migrations_make_the_schema_that_the_tables_declare(store, location, tmp_path, request):
    """Alembic's own comparison overlooks primary keys, check constraints and the names of foreign keys."""
    empty = {"data_dir": tmp_path / "declared"}
    empty["data_dir"].mkdir()
    if "database_url" in location:
        empty["database_url"] = request.getfixturevalue("postgres").new_database()
    with connection_to(location) as migrated, connection_to(location | empty) as declared:
        migrated.execute(text("DROP TABLE alembic_version"))
        Base.metadata.create_all(declared)
        assert schema_of(migrated) | {"triggers": []} == schema_of(declared)


@pytest.mark.parametrize("release", RELEASES)
def test_an_upgraded_installation_has_the_schema_of_a_new_one(installed, open_store, tmp_path):
    with connection_to(installed) as upgraded, open_store(data_dir=tmp_path / "new").engine.connect() as new:
        assert schema_of(upgraded) == schema_of(new)


def test_a_restored_copy_is_switched_to_the_write_ahead_log(open_store, location):
    open_store().engine.dispose()
    with connection_to(location) as connection:
        connection.connection.rollback()
        assert connection.scalar(text("PRAGMA journal_mode=DELETE")) == "delete"
    with open_store().read() as tx:
        assert tx.scalar(text("PRAGMA journal_mode")) == "wal"
