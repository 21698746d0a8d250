from uuid import UUID

import pytest
from sqlalchemy import text

from tests.support.portal import actions, activate_model, result, screened
from tests.support.rows import bytes_on_disk, recordings_in_vault, row_of, spoil
from tests.support.service import both_databases
from voxscreen.worker.sweeper import sweep

OVERRIDE = {"decision": "override", "assessment": "negative", "note": "Hoarse from a cold"}


@both_databases
def test_a_review_and_a_diagnosis_are_sealed_and_audited_and_leave_the_result_alone(api, client):
    address = screened(api, client)
    before = client.get(address).json()
    client.put(f"{address}/review", json=OVERRIDE).raise_for_status()
    client.put(f"{address}/confirmation", json={"diagnosis": "no_depression", "phq9": 0}).raise_for_status()
    after = client.get(address).json()
    assert (after["result"], after["outcome"]) == (before["result"], "positive")
    assert (before["reviewed"], after["reviewed"], after["assessment"]) == (False, True, "negative")
    assert after["followup"]["review"].items() >= (OVERRIDE | {"by": client.key[:12]}).items()
    assert after["followup"]["confirmation"]["phq9"] == 0
    stored = bytes_on_disk(api.store.settings.data_dir)
    assert b"Hoarse" not in stored
    assert b"no_depression" not in stored

    client.delete(f"{address}/confirmation").raise_for_status()
    removed = {"confirmation": None, "replaced_confirmations": [after["followup"]["confirmation"]]}
    assert client.get(address).json()["followup"] == after["followup"] | removed
    changes = [action for action in actions(client, address) if action != "read"]
    assert changes == ["uploaded", "reviewed", "confirmed", "confirmation_removed"]


def test_what_contradicts_itself_or_is_out_of_range_is_refused(api, client):
    address = screened(api, client)
    reviews = [{"decision": "override"}, OVERRIDE | {"decision": "agree"}, OVERRIDE | {"assessment": "positive"}]
    reviews += [OVERRIDE | {"note": "x" * 1001}, {"decision": "agree", "notes": "misspelt"}]
    confirmations = [{}, {"phq9": 28}, {"phq9": True}, {"diagnosis": "maybe"}]
    for name, bodies in (("review", reviews), ("confirmation", confirmations)):
        for body in bodies:
            assert client.put(f"{address}/{name}", json=body).status_code == 422, body
    half_a_character = rb'{"decision": "agree", "note": "\ud83d"}'
    sent = client.put(f"{address}/review", content=half_a_character, headers={"Content-Type": "application/json"})
    assert sent.status_code == 422
    assert actions(client, address) == ["uploaded"]


@pytest.mark.parametrize(("name", "body"), [("review", OVERRIDE), ("confirmation", {"phq9": 9})])
def test_there_is_nothing_to_review_before_the_result(client, name, body):
    assert client.put(f"{client.submit(b'audio')}/{name}", json=body).status_code == 409


@both_databases
def test_consent_keeps_a_recording_past_its_retention_until_it_is_withdrawn(api, client, open_store):
    first, second, third, other, without = (screened(api, client, patient_ref=ref) for ref in "pppqq")
    for address in (first, second, third, other):
        client.put(f"{address}/consent").raise_for_status()
    late = open_store(audio_retention_days=1e-9)

    def kept():
        sweep(late)
        return {f"/v1/screenings/{name}" for name in recordings_in_vault(api.store)}

    assert kept() == {first, second, third, other}
    assert client.put(f"{without}/consent").status_code == 409
    client.delete(f"{first}/consent").raise_for_status()
    assert kept() == {second, third, other}
    assert client.request("DELETE", f"{first}/consent", json={"whole_patient": True}).status_code == 422
    client.delete(f"{first}/consent", params={"whole_patient": True}).raise_for_status()
    assert kept() == {other}
    assert actions(client, third) == ["uploaded", "consent_given", "consent_withdrawn", "audio_expired"]


def test_a_damaged_row_does_not_stop_a_withdrawal(api, client):
    sound, damaged = (screened(api, client, patient_ref="p") for _ in range(2))
    for address in (sound, damaged):
        client.put(f"{address}/consent").raise_for_status()
    spoil(api.store, UUID(damaged[-36:]))
    client.delete(f"{sound}/consent", params={"whole_patient": True}).raise_for_status()
    assert [row_of(api.store, UUID(address[-36:])).consented for address in (sound, damaged)] == [False, False]
    assert actions(client, damaged)[-1] == "consent_withdrawn"


@both_databases
@pytest.mark.parametrize("column", ["sealed_key", "submission", "followup"])
def test_a_damaged_row_shows_no_outcome_and_hides_no_other_screening(api, client, column):
    sound, damaged = (screened(api, client, patient_ref="p") for _ in range(2))
    client.put(f"{damaged}/review", json={"decision": "agree"}).raise_for_status()
    spoil(api.store, UUID(damaged[-36:]), column)
    worklist = client.get("/v1/worklist").json()
    for items in (
        client.get("/v1/screenings").json()["items"],
        client.get(f"{sound}/history").json()["items"],
        worklist["reviewed"]["items"] + worklist["to_review"]["items"],
        [client.get(address).json() for address in (damaged, sound)],
    ):
        assert [(each["status"], each["damaged"]) for each in items] == [("failed", True), ("done", False)]
        assert (items[0]["outcome"], damaged[-36:] in items[0]["error"]) == (None, True)
    assert client.get(f"{damaged}/fhir").status_code == 500
    client.delete(damaged).raise_for_status()
    assert len(client.get("/v1/screenings").json()["items"]) == 1


@pytest.mark.parametrize("damage", ["sealed_key = 'text'", "followup = followup || x'ff'"])
def test_a_column_of_the_wrong_type_is_damage_like_any_other(api, client, tmp_path, damage):
    address = screened(api, client, result("positive", activate_model(api.store, tmp_path / "bundle")))
    client.put(f"{address}/confirmation", json={"diagnosis": "depression"}).raise_for_status()
    with api.store.write() as tx:
        tx.execute(text(f"UPDATE screenings SET {damage}"))
    with api.store.read() as tx:
        assert list(tx.damaged_rows()) == [f"screenings {address[-36:]}"]
    assert client.get("/v1/models/active/record").is_success
    assert client.get("/v1/screenings").json()["items"][0]["damaged"]
    assert client.delete(address).status_code == 204


def test_a_damaged_row_does_not_keep_recordings_past_their_retention(api, client, open_store):
    voice = {"id": "1", "turns": [(0, 9)], "speech_seconds": 9, "words": ""}
    asking, _ = screened(api, client, result("unscorable"), voices=[voice]), screened(api, client)
    spoil(api.store, UUID(asking[-36:]))
    sweep(open_store(audio_retention_days=1e-9))
    assert not recordings_in_vault(api.store)


@both_databases
def test_the_worklist_puts_what_needs_a_person_first(api, client):
    reviewed, unreviewed = screened(api, client), screened(api, client, result("unscorable"))
    client.put(f"{reviewed}/review", json={"decision": "agree"})
    voice = {"id": "1", "turns": [(0, 9)], "speech_seconds": 9, "words": ""}
    asking, queued = screened(api, client, voices=[voice]), client.submit(b"audio")
    groups = client.get("/v1/worklist").json()
    found = [(name, f"/v1/screenings/{item['id']}") for name, page in groups.items() for item in page["items"]]
    assert found == [("needs_input", asking), ("to_review", unreviewed), ("queued", queued), ("reviewed", reviewed)]
    assert client.get("/v1/screenings", params={"reviewed": False}).json() == groups["to_review"]


@both_databases
def test_a_history_holds_one_patient_and_each_reading_is_audited(api, client):
    first, _, second = (screened(api, client, result(logits=[n]), patient_ref=ref) for n, ref in enumerate("pqp"))
    alone, _ = screened(api, client), screened(api, client)
    client.put(f"{first}/confirmation", json={"phq9": 17})
    visits = client.get(f"{first}/history").json()["items"]
    assert [visit["mean_logit"] for visit in visits] == [2, 0]
    assert visits[1]["followup"]["confirmation"]["phq9"] == 17
    assert actions(client, second) == ["uploaded", "read"]
    assert len(client.get(f"{alone}/history").json()["items"]) == 1
    found = client.post("/v1/screenings/search", json={"patient_ref": " p"}).json()["items"]
    assert [item["id"] for item in found] == [visit["id"] for visit in visits]
