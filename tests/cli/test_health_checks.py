import socket
from datetime import timedelta

import httpx
import pytest
from typer.testing import CliRunner

from tests.support.deployment import Deployment
from tests.support.migrations import add_revision, contents
from tests.support.service import both_databases
from voxscreen.cli import app
from voxscreen.doctor import examine
from voxscreen.store.tables import Heartbeat, new_id

NEW_TABLE = "op.create_table('new', sa.Column('id', sa.Integer))"

both_checks = pytest.mark.parametrize("check", ["doctor", "worker --check"])


@pytest.fixture
def voxscreen(location, tmp_path, monkeypatch):
    """Returns a command's exit code, and all that it said."""
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")  # doctor sets it for the whole process

    def run(command, **settings):
        result = CliRunner().invoke(app, command, env=Deployment(tmp_path, **location).environment(**settings))
        return result.exit_code, f"{result.output}{result.exception or ''}"

    return run


@both_databases
@both_checks
def test_a_check_makes_no_installation(voxscreen, check, location, database):
    code, said = voxscreen(check)
    assert code == 1
    assert "There is no installation" in said
    assert "Run `voxscreen migrate`" in said
    assert not location["data_dir"].exists()
    assert not location["key_dir"].exists()
    if database == "postgresql":
        assert contents(location) == {"triggers": []}


@both_checks
@pytest.mark.parametrize("files", [{}, {"voxscreen.db": b""}, {"voxscreen.db": b"not a database" * 100}])
def test_a_check_leaves_a_data_folder_without_a_database_as_it_is(voxscreen, check, location, files):
    location["data_dir"].mkdir()
    for name, content in files.items():
        (location["data_dir"] / name).write_bytes(content)
    assert voxscreen(check)[0] == 1
    assert {path.name: path.read_bytes() for path in location["data_dir"].iterdir()} == files
    assert not location["key_dir"].exists()


@pytest.mark.parametrize("database", ["postgresql"])
def test_a_check_names_an_empty_database_without_its_password(voxscreen, location):
    url = location["database_url"].replace("test@", "test:hunter2@") + "?password=hunter2"
    _, said = voxscreen("doctor", database_url=url)
    assert "There is no installation in postgresql" in said
    assert "hunter2" not in said


@both_databases
@both_checks
def test_a_check_leaves_an_earlier_schema_to_migrate(voxscreen, check, store, location, monkeypatch, tmp_path):
    with store.write() as tx:
        tx.add(
            Heartbeat(worker_id=new_id(), host=socket.gethostname(), alive_until=tx.now() + timedelta(1), bundle="b")
        )
    before = contents(location)
    add_revision(monkeypatch, tmp_path, NEW_TABLE)
    code, said = voxscreen(check)
    assert code == 1
    assert "earlier release" in said
    assert "run `voxscreen migrate`" in said
    assert contents(location) == before
    assert voxscreen("migrate")[0] == voxscreen("worker --check")[0] == 0
    assert next(examine(store.settings)).verdict == "ok"


@both_databases
@pytest.mark.parametrize("path", ["/healthz", "/readyz", "/metrics"])
def test_a_probe_changes_nothing_in_an_earlier_schema(api, path, location, monkeypatch, tmp_path):
    before = contents(location)
    add_revision(monkeypatch, tmp_path, NEW_TABLE)
    assert httpx.get(api.url + path).status_code == (503 if path == "/readyz" else 200)
    assert contents(location) == before
