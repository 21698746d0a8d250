"""Patients' rights, retention, and the audit trail by which both are followed."""

import csv
import json
from datetime import datetime, timedelta
from uuid import UUID

import pytest
from sqlalchemy import select

from tests.support.commands import command_line
from tests.support.portal import actions, add_user, result, screened
from tests.support.rows import recordings_in_vault
from tests.support.service import both_databases
from tests.support.tus import finished
from voxscreen.errors import BadInput, VoxscreenError
from voxscreen.store import scores
from voxscreen.store.tables import Score, Screening
from voxscreen.worker.sweeper import sweep
from voxscreen.workings import Heard, Workings


@pytest.fixture
def api(start_api, receiver):
    return start_api(webhook_origins=receiver.origin)


@pytest.fixture
def run(location):
    return command_line(location)


def events(receiver, count):
    return sorted(json.loads(receiver.received.get(timeout=30)[2])["type"] for _ in range(count))


@both_databases
def test_an_export_has_every_clinics_recordings_results_follow_up_and_readers_and_nobody_elses(
    api, client, run, tmp_path
):
    south = api.client("South")
    first = screened(api, client, result(), b"one", b"two", patient_ref="P 7", phq9="12")
    second = screened(api, south, result(), b"three", patient_ref="P 7")
    for other in ("p7", "P 8"):
        screened(api, client, result(), b"other", patient_ref=other)
    upload = finished(client, b"four", patient_ref="P 7")
    client.get(first, headers={"X-On-Behalf-Of": "=Dr Who"})
    said = run("patients", "export", "P 7", "--out", out := tmp_path / "out")
    assert "also has the reference 'p7'" in said
    assert sorted(path.read_text() for path in out.glob("*/recording*")) == ["four", "one", "three", "two"]
    assert {path.name for path in out.glob("*/")} >= {first[-36:], second[-36:], f"upload-{upload[-36:]}"}
    stored = json.loads((out / first[-36:] / "screening.json").read_text())
    assert (stored["result"]["segments"][0]["transcript"], stored["followup"]["confirmation"]["phq9"]) == (
        "Words 0 <b>",
        12,
    )
    access = list(csv.DictReader((out / "access.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert {row["screening"] for row in access} == {first[-36:], second[-36:]}
    assert [row["on_behalf_of"] for row in access if row["action"] == "read"] == ["'=Dr Who"]
    assert out.stat().st_mode & 0o077 == 0
    with pytest.raises(BadInput, match="not empty"):
        run("patients", "export", "P 8", "--out", out)


@both_databases
def test_an_erasure_covers_every_clinic_unless_one_is_named_and_their_portals_are_told(api, client, run, receiver):
    clients = [client, api.client("South"), api.client("West")]
    addresses = [screened(api, each, patient_ref="P 7", consent="true") for each in clients]
    kept = screened(api, client, patient_ref="P 8")
    client.post("/v1/webhooks", json={"url": f"{receiver.origin}/hook"}).raise_for_status()
    client.delete(f"{addresses[0]}/consent")
    for options, left in ((("--clinic", "West"), [200, 200, 404]), ((), [404] * 3)):
        run("patients", "erase", "P 7", *options)
        assert [each.get(address).status_code for each, address in zip(clients, addresses, strict=True)] == left
    assert recordings_in_vault(api.store) == {kept[-36:]}
    assert events(receiver, 2) == ["screening.consent_withdrawn", "screening.erased"]
    with pytest.raises(VoxscreenError, match="Nothing is stored"):
        run("patients", "erase", "P 7")


@both_databases
def test_words_and_results_go_after_their_periods_unless_there_is_consent(api, client, open_store, receiver):
    voices = [{"id": "1", "turns": [], "speech_seconds": 9, "words": "Words of mine"}]
    address, consented = (screened(api, client, result(voices=voices), consent=each) for each in ("false", "true"))
    heard = {"piece": Heard(text="Words", languages={}, states=b"", complete=True)}
    with api.store.write() as tx:
        for row in tx.scalars(select(Score)):
            tx.seal(row, "workings", Workings(heard=heard, marks=["kept"]))
    client.post("/v1/webhooks", json={"url": f"{receiver.origin}/hook"}).raise_for_status()
    sweep(open_store(transcript_retention_days=1e-9))
    after = client.get(address)
    assert ("Words" in after.text, after.json()["outcome"], after.json()["has_transcript"]) == (
        False,
        "positive",
        False,
    )
    with api.store.read() as tx:
        left = scores.all_workings(tx, tx.get(Screening, UUID(address[-36:])))
    assert (left.heard, left.marks) == ({}, ["kept"])
    sweep(open_store(result_retention_days=1e-9))
    assert (client.get(address).status_code, "Words" in client.get(consented).text) == (404, True)
    assert (actions(client, address)[-1], events(receiver, 1)) == ("expired", ["screening.expired"])


@both_databases
def test_the_trail_filters_by_patient_actor_and_day_and_names_its_subjects_as_commands_take_them(api, client, run):
    def printed(*options):
        return [json.loads(line) for line in run("audit", *options).splitlines()]

    south = api.client("South")
    for each, reference in ((client, "p"), (south, "p"), (south, "q")):
        each.submit(b"audio", patient_ref=reference)
    add_user(api.store)
    run("users", "disable", "anna")
    run("keys", "revoke", south.key)
    assert [entry["clinic"] for entry in printed("--patient", "p")] == ["South", "clinic"]
    assert len(printed("--actor", south.key[:12])) == 2
    named = [(entry["action"], entry["subject_kind"], entry["subject_name"]) for entry in printed("--all")[:2]]
    assert named == [("key_revoked", "key", south.key[:12]), ("user_disabled", "user", "anna")]
    today = datetime.fromisoformat(printed("--all")[0]["created_at"]).date()
    assert printed("--since", today, "--until", today)
    assert not printed("--since", today + timedelta(days=1)) + printed("--until", today - timedelta(days=2))
    assert len(client.get("/v1/audit", params={"patient_ref": "p", "actor": client.key[:12]}).json()["items"]) == 1
