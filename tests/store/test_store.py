import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import delete, exc, text, update

from tests.support.deployment import Deployment
from tests.support.rows import enqueue, row_of
from tests.support.service import both_databases
from voxscreen.errors import BadInput, VoxscreenError
from voxscreen.store import screenings
from voxscreen.store.audit import Actor
from voxscreen.store.crypto import Key
from voxscreen.store.errors import KeyUnavailable, Unavailable
from voxscreen.store.rotation import rotate
from voxscreen.store.tables import AuditEntry, Base


def audio_of(store, screening_id):
    with store.read() as tx:
        recording = screenings.recording_of(tx, row_of(store, screening_id))
    with recording.open(store.blobs) as reader:
        return reader.part(recording.layout.parts[0]).read()


@both_databases
def test_the_migrations_make_exactly_the_tables_that_the_code_expects(store):
    with store.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []


@both_databases
def test_processes_that_start_together_make_one_schema_and_one_key(location, tmp_path):
    deployment = Deployment(tmp_path, **location)

    def start(number):
        own_disk = {"data_dir": tmp_path / str(number)} if "database_url" in location else {}
        return deployment.run("keys", "create", "--clinic", "same", **own_disk)

    with ThreadPoolExecutor() as pool:
        assert {*[run.stderr for run in pool.map(start, range(3))]} == {"", "'same' is a new clinic.\n"}
    assert len(list(location["key_dir"].iterdir())) == 1


def test_a_database_from_a_later_release_is_refused(open_store):
    with open_store().write() as tx:
        tx.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(VoxscreenError, match="later release"):
        open_store()


@both_databases
@pytest.mark.parametrize("change", [update(AuditEntry).values(actor="another"), delete(AuditEntry)])
def test_the_audit_trail_cannot_be_changed(store, change):
    enqueue(store)
    with pytest.raises((exc.IntegrityError, Unavailable), match="append-only"), store.write() as tx:
        tx.execute(change)


def test_a_data_folder_that_others_can_enter_shows_them_no_database_or_model(open_store, location):
    (location["data_dir"] / "unpacked").mkdir(mode=0o755, parents=True)
    enqueue(open_store())
    private = [path for path in location["data_dir"].iterdir() if path.suffix != ".lock"]
    assert {"voxscreen.db", "voxscreen.db-wal", "unpacked", "vault"} <= {path.name for path in private}
    assert not any(path.stat().st_mode & 0o007 for path in private)


def test_the_master_key_is_private_and_never_made_again(open_store, location):
    open_store()
    (path,) = location["key_dir"].iterdir()
    assert path.stat().st_mode & 0o777 == 0o600
    for wrong in (Key.generate().secret.hex().encode(), b"", b"\xff\xfe"):
        path.write_bytes(wrong)
        with pytest.raises(KeyUnavailable, match="wrong master key"):
            open_store()
    path.unlink()
    with pytest.raises(KeyUnavailable, match=f"{path} is missing"):
        open_store()
    assert not list(location["key_dir"].iterdir())


def test_installations_that_share_a_key_folder_do_not_disturb_each_other(open_store, location, tmp_path):
    screening = enqueue(open_store())
    shutil.copytree(location["data_dir"], tmp_path / "copy")
    for other in ("copy", "new"):
        rotate(open_store(data_dir=tmp_path / other), Actor("test"))
    assert audio_of(open_store(), screening) == audio_of(open_store(data_dir=tmp_path / "copy"), screening) == b"audio"


@both_databases
def test_after_a_rotation_nothing_needs_the_old_key(open_store, location):
    running = open_store()
    (old,) = location["key_dir"].iterdir()
    before = enqueue(running, audio=b"before")
    with ThreadPoolExecutor() as pool:
        during = pool.submit(lambda: [enqueue(running, audio=b"during") for _ in range(10)])
        rotate(open_store(), Actor("test"))
    old.unlink()
    restarted = open_store()
    assert audio_of(restarted, before) == b"before"
    assert {audio_of(restarted, screening) for screening in during.result()} == {b"during"}
    assert audio_of(restarted, enqueue(restarted, patient_ref="needs the clinic's key")) == b"audio"


@pytest.mark.parametrize("database", ["postgresql"])
def test_a_worker_with_a_vault_of_its_own_is_refused(open_store, tmp_path):
    open_store().check_vault()
    with pytest.raises(Unavailable, match="not the vault"):
        open_store(data_dir=tmp_path / "other disk").check_vault()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"database_url": "mysql://user:hunter2@127.0.0.1/x"}, "DATABASE_URL"),
        ({"database_url": "hunter2"}, "DATABASE_URL"),
        ({"database_url": "sqlite://"}, "DATABASE_URL"),
        ({"s3_bucket": "recordings", "s3_secret_key": "s"}, "S3_ACCESS_KEY"),
        ({"max_files": "hunter2"}, "MAX_FILES"),
    ],
)
def test_a_bad_setting_is_named_without_its_value(open_store, settings, cause):
    with pytest.raises(BadInput, match=f"VOXSCREEN_{cause}") as refusal:
        open_store(**settings)
    assert "hunter2" not in str(refusal.value)


def test_the_key_may_not_be_kept_with_the_data(open_store, location):
    with pytest.raises(BadInput, match="inside the data folder"):
        open_store(key_dir=location["data_dir"] / "keys")
