"""`backup` and `restore`."""

import json
import shutil

import pytest

from tests.support.commands import command_line
from tests.support.portal import PASSWORD, activate_model, add_user, result, screened
from tests.support.releases import FIXTURES
from tests.support.rows import bytes_on_disk, recordings_in_vault
from tests.support.service import both_databases
from voxscreen.errors import BadInput, VoxscreenError
from voxscreen.migrations import SchemaMismatch
from voxscreen.store import queue
from voxscreen.store.backup import copying
from voxscreen.store.errors import Conflict, Damaged, KeyUnavailable, Unavailable


@pytest.fixture
def run(location):
    return command_line(location)


@pytest.fixture
def new_place(location, tmp_path):
    return location | {"data_dir": tmp_path / "restored", "database_url": ""}


@pytest.fixture
def restored(start_api):
    def start(place):
        api = start_api(**place | {"database_url": place["database_url"] or None})
        api.store.check_vault()
        return api

    return start


@pytest.mark.parametrize(
    ("database", "target"), [("sqlite", "sqlite"), ("sqlite", "postgresql"), ("postgresql", "postgresql and S3")]
)
def test_a_running_service_is_restored_whole_into_either_database(
    api, client, run, new_place, restored, target, tmp_path, request
):
    model = activate_model(api.store, tmp_path / "bundle")
    done = screened(api, client, result(model=model), b"first", patient_ref="secret name", phq9="9", consent="true")
    running = client.submit(b"second")
    client.post("/v1/clinicians", data={"name": "Room 1"}, files={"audio": b"voice"})
    add_user(api.store)
    with api.store.write() as tx:
        queue.claim(tx, 3600)
    paths = (done, f"{done}/audio/0", "/v1/clinicians", "/v1/users", "/v1/keys", f"/v1/models/{model}/card")
    before = [client.get(path).content for path in paths]
    run("backup", folder := tmp_path / "backup")
    files = bytes_on_disk(folder)
    assert (b"secret name" in files, folder.stat().st_mode & 0o077) == (False, 0)

    if "postgresql" in target:
        new_place["database_url"] = request.getfixturevalue("postgres").new_database()
    if "S3" in target:
        new_place |= request.getfixturevalue("s3").new_bucket()
    assert "Repeated from the newer audit trail: nothing" in command_line(new_place)("restore", folder)
    again = restored(new_place)
    client.base_url = again.url
    assert ([client.get(path).content for path in paths], bytes_on_disk(folder)) == (before, files)
    again.finish()
    assert client.get(running).json()["status"] == "done"
    activate_model(again.store, tmp_path / "later", patients_missed=(0.2, 0.1, 0.3))
    with pytest.raises(Conflict, match="overwrites nothing"):
        command_line(new_place)("restore", folder)


@pytest.mark.parametrize("trail", ["source", "file", "later backup"])
def test_a_restore_revives_nothing_that_was_erased_or_revoked_since(
    api, client, run, new_place, restored, trail, tmp_path
):
    erased, withdrawn, given = (screened(api, client, consent=each) for each in ("true", "true", "false"))
    voice = client.post("/v1/clinicians", data={"name": "Room 1"}, files={"audio": b"voice"}).json()["id"]
    portal, names = api.client(), ("disabled", "reset", "demoted", "removed", "untouched")
    for name in names:
        add_user(api.store, name)
    run("backup", folder := tmp_path / "backup")
    for path in (erased, f"{withdrawn}/consent", f"/v1/clinicians/{voice}", f"/v1/keys/{portal.key[:12]}"):
        client.delete(path).raise_for_status()
    client.put(f"{given}/consent")
    api.client("New").submit(b"too late")
    for command in ("disable disabled", "reset reset", "add demoted --clinic clinic", "remove removed --clinic clinic"):
        run("users", *command.split())

    (tmp_path / "file").write_text(run("audit", "--all"))
    run("backup", tmp_path / "later backup")
    if trail != "source":
        api.store.settings.data_dir.rename(tmp_path / "lost")
    said = command_line(new_place)("restore", folder, *(() if trail == "source" else ("--trail", tmp_path / trail)))
    assert ("1 uploaded" in said, "demoted, reset." in said) == (True, True)
    again = restored(new_place)
    client.base_url = portal.base_url = again.url
    assert (client.get(erased).status_code, portal.get(given).status_code) == (404, 401)
    assert [bool(client.get(each).json()["followup"]["consent"]) for each in (withdrawn, given)] == [False, True]
    assert recordings_in_vault(again.store) == {withdrawn[-36:], given[-36:]}
    assert client.get("/v1/clinicians").json()["items"] == []
    admitted = [
        name for name in names if client.post("/v1/session", json={"name": name, "password": PASSWORD}).is_success
    ]
    assert admitted == ["untouched"]


def test_a_trail_that_is_not_whole_is_refused_and_the_lack_of_one_is_said(
    api, client, run, new_place, location, tmp_path
):
    screened(api, client)
    run("backup", folder := tmp_path / "backup")
    (tmp_path / "part").write_text(run("audit"))
    with pytest.raises(BadInput, match="not whole"):
        command_line(new_place)("restore", folder, "--trail", tmp_path / "part")
    api.stop()
    shutil.rmtree(location["data_dir"])
    assert "No newer audit trail" in run("restore", folder)


def test_a_move_retires_the_old_database_and_a_second_restore_asks_which_copy_was_in_service(
    api, client, run, location, new_place, postgres, tmp_path
):
    screened(api, client, patient_ref="p")
    run("backup", folder := tmp_path / "backup")
    moved = location | {"database_url": postgres.new_database()}
    command_line(moved)("restore", folder)
    with pytest.raises(Unavailable, match="restored into another database"):
        run("patients", "erase", "p")
    command_line(moved)("patients", "erase", "p")
    again = command_line(new_place | {"database_url": postgres.new_database()})
    with pytest.raises(BadInput, match="more has been erased"):
        again("restore", folder)
    assert "1 erased" in again("restore", folder, "--trail", moved["database_url"])


@pytest.mark.parametrize("command", ["backup folder", "patients erase p"])
def test_a_wrong_data_folder_does_not_pass_for_an_empty_installation(run, command):
    with pytest.raises(SchemaMismatch, match="no installation"):
        run(*command.split())


@both_databases
def test_what_is_erased_while_the_files_are_copied_is_not_in_the_backup(api, client, run, tmp_path, monkeypatch):
    first, second, kept = (screened(api, client) for _ in range(3))
    copy_file = copying.copy_file

    def erase_meanwhile(name, *places):
        client.delete(second)
        copy_file(name, *places)
        if name.endswith(first[-36:]):
            client.delete(first)

    monkeypatch.setattr(copying, "copy_file", erase_meanwhile)
    assert "Screenings: 1. Files: 1." in run("backup", folder := tmp_path / "backup")
    assert [path.name[-36:] for path in folder.glob("vault/screenings-*")] == [kept[-36:]]


def test_damage_is_found_in_the_source_and_in_the_backup(api, client, run, new_place, restored, tmp_path):
    lost, changed = (screened(api, client, result(), bytes(600_000))[-36:] for _ in range(2))
    (api.store.settings.data_dir / "vault" / f"screenings-{lost}").unlink()
    with pytest.raises(VoxscreenError, match=f"damaged already: screenings-{lost}"):
        run("backup", folder := tmp_path / "backup")
    assert "Verified" in run("restore", folder, "--check")
    with pytest.raises(KeyUnavailable):
        command_line(new_place | {"key_dir": tmp_path / "no keys"})("restore", folder)
    with (folder / "vault" / f"screenings-{changed}").open("r+b") as file:
        file.seek(300_000)
        file.write(b"changed")
    for options in (("--check",), ()):
        with pytest.raises(Damaged, match=changed):
            command_line(new_place)("restore", folder, *options)
    assert changed in command_line(new_place)("restore", folder, "--allow-damage")
    with (folder / "voxscreen.db").open("ab") as file:
        file.write(b"!")
    with pytest.raises(Damaged, match="changed or cut short"):
        run("restore", folder, "--check")


@pytest.mark.parametrize("release", sorted(path.parent.parent.name for path in FIXTURES.glob("*/backup/backup.json")))
def test_the_backup_of_a_release_still_restores(release, restored, new_place, tmp_path):
    shutil.copytree(FIXTURES / release / "keys", new_place["key_dir"])
    command_line(new_place)("restore", FIXTURES / release / "backup")
    earlier = json.loads((FIXTURES / release / "answers.json").read_text())
    client = restored(new_place).client("unused")
    client.headers["Authorization"] = f"Bearer {earlier['key']}"
    assert (
        client.get(earlier["done"]).json()["result"]["mean_logit"]
        == earlier["answers"][earlier["done"]]["result"]["mean_logit"]
    )
