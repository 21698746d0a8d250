from dataclasses import replace
from functools import partial

from tests.support.service import both_databases
from voxscreen.worker.job import run_job
from voxscreen.worker.voice_check import check_voice


def enrol(client, name, audio):
    return client.post("/v1/clinicians", data={"name": name}, files={"audio": audio})


def voice_used(api, client, **fields):
    client.submit(b"audio", **fields)
    if (voice := api.finish().enrolled_voice) is None:
        return None
    with voice.file.open(api.store.blobs) as reader:
        return reader.part(voice.file.layout.parts[0]).read()


@both_databases
def test_an_enrolled_voice_is_used_only_when_the_upload_names_it(api, client):
    assert enrol(client, "Room 1", b"one").status_code == 201
    assert voice_used(api, client, clinician="Room 1") == b"one"
    for fields in ({}, {"clinician": "none"}, {"patient_speech": "all"}, {"clinician_voice": b"guest"}):
        assert voice_used(api, client, **fields) is None
    assert voice_used(api, api.client("another")) is None


def test_among_several_voices_none_is_guessed(api, client):
    first = enrol(client, "Room 1", b"one").json()
    enrol(client, "Room 2", b"two")
    assert voice_used(api, client) is None
    assert voice_used(api, client, clinician=first["id"]) == b"one"
    assert voice_used(api, client, clinician="room 2") == b"two"
    assert client.upload(b"audio", clinician="Room 3").status_code == 422
    assert client.upload(b"audio", clinician="Room 1", clinician_voice=b"guest").status_code == 422
    assert api.client("another").upload(b"audio", clinician=first["id"]).status_code == 422


def test_an_enrolment_needs_a_name_of_its_own_and_a_recording(client):
    enrol(client, "Room 1", b"one")
    attempts = [("ROOM 1", b"two"), ("none", b"two"), (" ", b"two"), ("Room 2", b"")]
    assert [enrol(client, *attempt).status_code for attempt in attempts] == [409, 422, 422, 422]
    assert [item["name"] for item in client.get("/v1/clinicians").json()["items"]] == ["Room 1"]


@both_databases
def test_an_erased_voice_is_gone_even_for_a_waiting_screening_whose_result_says_so(api, client, screener):
    clinician = enrol(client, "Room 1", b"one").json()["id"]
    client.submit(b"audio", clinician=clinician)
    assert client.delete(f"/v1/clinicians/{clinician}").status_code == 204
    job = api.finish()
    assert job.enrolled_voice is None
    answer = run_job(job, screener, api.store.blobs, lambda stage, done: None)
    assert [warning.code for warning in answer.result.warnings] == ["clinician_voice_erased"]
    assert not list(api.store.settings.data_dir.glob("vault/clinicians-*"))


def test_a_voice_that_cannot_be_checked_is_not_enrolled(start_api):
    api = start_api(speaker_model="./missing.onnx")
    api.app.state.parts = replace(api.app.state.parts, check_voice=partial(check_voice, api.store.settings))
    assert enrol(api.client(), "Room 1", b"one").status_code == 503
    assert not list(api.store.settings.data_dir.glob("vault/clinicians-*"))
