import json
import socket
import subprocess
import sys
from importlib.metadata import version
from uuid import UUID

import pytest
from typer.testing import CliRunner

from tests.support.bundles import clinical_copy
from tests.support.deployment import Deployment
from tests.support.portal import screened
from tests.support.rows import enqueue, member, row_of, spoil
from tests.support.servers import free_ports
from voxscreen import demo
from voxscreen.bundle import read_bundle
from voxscreen.cli import app
from voxscreen.doctor import examine
from voxscreen.errors import BadBundle, BadInput, VoxscreenError
from voxscreen.store import accounts, screenings
from voxscreen.store.errors import Conflict, KeyUnavailable, NotFound
from voxscreen.store.rollout import Rollout


@pytest.fixture
def deployment(tmp_path, location):
    return Deployment(tmp_path, **location)


@pytest.fixture
def voxscreen(deployment):
    def run(*arguments, **settings):
        environment = deployment.environment(**settings)
        return CliRunner().invoke(app, list(map(str, arguments)), env=environment, catch_exceptions=False).stdout

    return run


def active(store):
    with store.read() as tx:
        row = Rollout(tx).active[0].bundle
    return row and row.name


def test_a_key_is_printed_alone_listed_by_its_start_and_revoked(voxscreen, store):
    key = voxscreen("keys", "create", "--clinic", "Sant'Anna [north]", "--role", "reader").removesuffix("\n")
    with store.read() as tx:
        assert accounts.holder_of(tx, key).role == "reader"
    listing = voxscreen("keys", "list")
    assert f"{key[:12]}  Sant'Anna [north]  reader" in listing
    assert key not in listing
    voxscreen("keys", "revoke", key[:12])
    with store.read() as tx:
        assert accounts.holder_of(tx, key) is None
    trail = voxscreen("audit", "--clinic", "Sant'Anna [north]").splitlines()
    assert [json.loads(line)["action"] for line in trail] == ["key_revoked", "key_created"]
    with pytest.raises(NotFound):
        voxscreen("keys", "revoke", "vox_unknown")


def test_a_clinics_name_in_another_case_makes_no_second_clinic(voxscreen):
    voxscreen("keys", "create", "--clinic", "North clinic")
    with pytest.raises(BadInput, match="There is a clinic 'North clinic'"):
        voxscreen("keys", "create", "--clinic", "north  Clinic")


def test_a_bundle_at_chance_is_activated_only_by_force(voxscreen, store, tmp_path):
    weak, sound = clinical_copy(tmp_path / "weak", beats_chance=False), clinical_copy(tmp_path / "sound")
    assert "demo bundle serves" in voxscreen("models", "list")
    for folder in (demo.BUNDLE, sound, sound):
        voxscreen("models", "add", folder, "--activate")
    with pytest.raises(Conflict, match="--force"):
        voxscreen("models", "add", weak, "--activate")
    assert active(store) == read_bundle(sound).id
    voxscreen("models", "activate", read_bundle(weak).id, "--force")
    rows = voxscreen("models", "list").splitlines()[1:]
    assert len(rows) == 3
    assert rows[2].startswith(f"{active(store)}  active")
    assert rows[2].endswith("does not beat chance")


def test_a_damaged_bundle_is_refused_when_it_is_added(voxscreen, tmp_path):
    folder = clinical_copy(tmp_path / "bundle")
    weights = next(folder.glob("*.safetensors"))
    weights.write_bytes(weights.read_bytes()[:-1])
    with pytest.raises(BadBundle, match=weights.name):
        voxscreen("models", "add", folder)


def test_a_rotation_names_the_new_key_and_is_audited(voxscreen, location):
    voxscreen("migrate")
    (old,) = location["key_dir"].iterdir()
    printed = voxscreen("rotate-master-key")
    assert [str(path) in printed for path in location["key_dir"].iterdir() if path != old] == [True]
    assert json.loads(voxscreen("audit"))["action"] == "master_key_rotated"


def test_a_rotation_names_a_damaged_row_and_doctor_asks_for_its_key(store, voxscreen, location, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")  # doctor sets it for the whole process
    (old,) = location["key_dir"].iterdir()
    damaged, sound = enqueue(store), enqueue(store)
    spoil(store, damaged)
    with pytest.raises(VoxscreenError, match=f"which are damaged: screenings {damaged}\\."):
        voxscreen("rotate-master-key")
    assert row_of(store, sound).master_key_id != old.stem

    def key_finding():
        return next(finding for finding in examine(store.settings) if finding.part == "key")

    assert (key_finding().verdict, str(old) in key_finding().text) == ("warn", True)
    old.unlink()
    assert (key_finding().verdict, str(old) in key_finding().text) == ("FAIL", True)
    with pytest.raises(KeyUnavailable):
        voxscreen("rotate-master-key")
    assert len(list(location["key_dir"].iterdir())) == 1
    actor = member(store)
    with store.write() as tx:
        screenings.erase(tx, actor, damaged)
    assert key_finding().verdict == "ok"


@pytest.mark.parametrize("column", ["sealed_key", "submission", "answer"])
def test_doctor_finds_a_damaged_row_that_nobody_has_read(api, client, monkeypatch, column):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    sound, damaged = (screened(api, client)[-36:] for _ in range(2))

    def rows_finding():
        return next(finding for finding in examine(api.store.settings) if finding.part == "rows")

    assert rows_finding().verdict == "ok"
    spoil(api.store, UUID(damaged), column)
    found = rows_finding()
    assert (found.verdict, damaged in found.text, sound in found.text) == ("FAIL", True, False)


def test_a_process_that_cannot_start_says_why(voxscreen, deployment, tmp_path):
    for url in ("", "localhost", "redis://127.0.0.1:port/0"):
        with pytest.raises(BadInput, match="VOXSCREEN_BROKER_URL"):
            voxscreen("worker", broker_url=url)
    bucket = {"s3_bucket": "b", "s3_access_key": "a", "s3_secret_key": "s", "s3_endpoint_url": "127.0.0.1:1"}
    with pytest.raises(BadInput, match="VOXSCREEN_S3_ENDPOINT_URL"):
        voxscreen("models", "add", demo.BUNDLE, **bucket)
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(BadInput, match="Cannot listen"):
        voxscreen("serve", "--port", taken.getsockname()[1])
    keyless = deployment.run("serve", key_dir=tmp_path / "empty")
    assert keyless.returncode == 1
    assert keyless.stderr.startswith("voxscreen: The master key")


def test_doctor_names_a_database_that_does_not_answer_without_its_password(deployment):
    report = deployment.run("doctor", database_url=f"postgresql://test:hunter2@127.0.0.1:{free_ports(1)[0]}/none")
    assert report.stdout.startswith("FAIL database")
    assert "hunter2" not in report.stdout + report.stderr


def test_commands_that_need_no_model_do_not_import_torch(deployment):
    command = [sys.executable, "-X", "importtime", "-m", "voxscreen", "models", "list"]
    imports = subprocess.run(command, env=deployment.environment(), capture_output=True, text=True, check=True).stderr
    assert "sqlalchemy" in imports
    assert "torch" not in imports


def test_the_release_is_printed(voxscreen):
    assert voxscreen("--version") == f"voxscreen {version('voxscreen')}\n"
