from concurrent.futures import ThreadPoolExecutor
from uuid import UUID

import pytest

from tests.support.portal import result, screened, signed_in
from tests.support.rows import bytes_on_disk, recordings_in_vault, row_of
from tests.support.servers import until
from tests.support.service import RESULT, both_databases
from voxscreen.models.speakers.patient import Selection
from voxscreen.result import Caution, Voice
from voxscreen.store.cohort import cohort_of
from voxscreen.store.vault import BLOCK
from voxscreen.worker.sweeper import sweep

VOICES = [
    Voice(id="1", turns=[(0, 4), (30, 33)], speech_seconds=6, words="How have you been"),
    Voice(id="2", turns=[(4, 30)], speech_seconds=22, words="Not so well"),
]
UNSCORABLE = RESULT.model_copy(update={"outcome": "unscorable"})


def listed(client, **filters):
    return [item["id"] for item in client.get("/v1/screenings", params=filters).raise_for_status().json()["items"]]


@both_databases
def test_polling_ends_in_the_result(api, client):
    address = client.submit(b"audio")
    waiting = client.get(address, params={"wait": 0.1})
    assert (waiting.json()["status"], waiting.headers["Retry-After"]) == ("queued", "2")
    api.finish()
    done = client.get(address)
    assert (done.json()["status"], done.json()["result"]) == ("done", RESULT.model_dump(mode="json"))
    assert "Retry-After" not in done.headers


def test_long_polls_hold_no_thread_and_end_with_the_job_or_a_shutdown(api, client):
    first, second = client.submit(b"audio"), client.submit(b"audio")
    with ThreadPoolExecutor(60) as pool:
        polls = {address: [pool.submit(client.settled, address) for _ in range(30)] for address in (first, second)}
        until(lambda: "voxscreen_long_polls 60.0" in client.get("/metrics").text)
        assert len(listed(client)) == 2
        api.finish()
        assert {poll.result(20)["status"] for poll in polls[first]} == {"done"}
        assert not any(poll.done() for poll in polls[second])
        api.stopping.set()
        assert {poll.result(20)["status"] for poll in polls[second]} == {"queued"}


@both_databases
def test_the_list_pages_and_filters(api, client):
    made = [client.upload(b"audio", patient_ref=f"Zoë {n % 2}").json() for n in range(5)]
    ids = [screening["id"] for screening in made]
    api.finish()
    pages = [client.get("/v1/screenings", params={"limit": 2}).json()]
    while cursor := pages[-1]["next"]:
        pages.append(client.get("/v1/screenings", params={"limit": 2, "cursor": cursor}).json())
    assert [[item["id"] for item in page["items"]] for page in pages] == [ids[:2:-1], ids[2:0:-1], ids[:1]]
    assert listed(client, status="done") == listed(client, outcome="negative") == ids[:1]
    assert listed(client, patient_ref="Zoe\N{COMBINING DIAERESIS} 1") == [ids[3], ids[1]]
    assert listed(client, since=made[2]["created_at"], until=made[4]["created_at"]) == [ids[3], ids[2]]
    assert listed(client, since="0001-01-01T00:00:00+14:00", patient_ref="\0") == []


@pytest.mark.parametrize(
    ("mode", "voice", "expected"),
    [
        ("auto", "2", ("auto", [(4, 30)])),
        ("auto", "all", ("all", None)),
        ("left", "1", ("left", [(0, 4), (30, 33)])),
        ("left", "all", ("left", [(0, 33)])),
        ("auto", ["1", "2"], ("all", None)),
    ],
)
def test_one_call_names_the_patient_and_the_job_goes_on(api, client, mode, voice, expected):
    address = client.submit(b"audio", patient_speech=mode)
    api.finish(UNSCORABLE, VOICES)
    asking = client.settled(address)
    assert (asking["status"], asking["result"]) == ("needs_input", None)
    assert [Voice(**voice) for voice in asking["voices"]] == VOICES
    assert "1, 2, all" in client.post(f"{address}/patient", json={"voice": "3"}).json()["detail"]
    assert client.post(f"{address}/patient", json={"voice": voice}).json()["status"] == "queued"
    assert client.post(f"{address}/patient", json={"voice": voice}).status_code == 409
    submission = api.finish().submission
    selection = Selection(submission.patient_speech).choosing(submission.voices)
    assert (selection.patient_speech, selection.turns) == expected


@both_databases
def test_a_wrong_pick_is_changed_and_the_old_review_does_not_pass_for_the_new(api, client):
    first, second = (result(outcome).model_copy(update={"voices": VOICES}) for outcome in ("negative", "positive"))
    address = screened(api, client, first, patient_ref="p")
    seen = {"decision": "agree", "note": "Seems well", "finished_at": client.get(address).json()["finished_at"]}
    client.put(f"{address}/review", json=seen).raise_for_status()
    client.put(f"{address}/confirmation", json={"diagnosis": "depression"}).raise_for_status()
    assert "Whose speech was scored" in signed_in(api).get(address.removeprefix("/v1")).text

    waiting = client.post(f"{address}/patient", json={"voice": "2"}).json()
    assert [waiting[name] for name in ("status", "outcome", "result", "reviewed")] == ["queued", None, None, None]
    assert [voice.role for voice in api.finish(second).submission.voices] == ["other", "patient"]
    done = client.get(address).json()
    assert (done["outcome"], done["reviewed"], done["followup"]["review"]) == ("positive", False, None)
    (earlier,) = done["followup"]["earlier_reviews"]
    assert (earlier["note"], earlier["outcome"]) == ("Seems well", "negative")
    assert "Negative screen" in signed_in(api, new=False).get(address.removeprefix("/v1")).text
    assert client.put(f"{address}/review", json=seen).status_code == 409
    assert client.get(f"{address}/fhir").json()["entry"][0]["resource"]["status"] == "corrected"
    assert cohort_of(api.store, second.model.id, None).by_outcome() == {("positive", "depression"): 1}


def test_the_score_of_unfamiliar_speech_reaches_neither_the_health_record_nor_the_history(api, client):
    address = screened(api, client, result("indeterminate", warnings=[{"code": "unfamiliar_speech", "message": ""}]))
    assert client.get(address).json()["result"]["mean_logit"] is not None
    assert "component" not in client.get(f"{address}/fhir").json()["entry"][0]["resource"]
    assert client.get(f"{address}/history").json()["items"][0]["mean_logit"] is None
    assert "cannot judge this speech" in signed_in(api).get(address.removeprefix("/v1")).text


def test_a_result_without_voices_has_none_to_pick(api, client):
    assert client.post(f"{screened(api, client)}/patient", json={"voice": "1"}).status_code == 409


def test_the_patients_name_in_a_transcript_is_asked_for_and_then_used(api, client):
    turns = b"WEBVTT\n\n00:00.000 --> 00:04.000\n<v Dr Rossi>Hello\n\n00:04.000 --> 00:30.000\n<v Guest 1>Hello\n"
    refused = client.upload(b"audio", turns=turns)
    assert refused.status_code == 422
    assert all(words in refused.json()["detail"] for words in ("patient_label", "Dr Rossi", "Guest 1"))
    assert client.upload(b"audio", patient_label="Guest 1").status_code == 422
    client.submit(b"audio", turns=turns, patient_label="guest 1")
    assert api.finish().submission.turns == [(4, 30)]


def test_a_question_shows_why_the_clinicians_voice_did_not_help(api, client):
    flaw = Caution(code="clinician_voice_unusable", message="It holds two people.", cause="sample_of_two")
    address = screened(api, client, UNSCORABLE.model_copy(update={"warnings": [flaw]}), voices=VOICES)
    assert client.get(address).json()["warnings"] == [flaw.model_dump()]
    assert "seems to hold two people" in signed_in(api).get(address.removeprefix("/v1")).text


def test_a_mistaken_call_is_told_what_to_change(client):
    address = client.submit(b"audio", patient_ref="b")
    refusals = [
        (client.delete("/v1/screenings?patient_ref=a&patient_ref=b"), "`patient_ref` was sent twice"),
        (client.get("/v1/screenings?state=done"), "'state' is unknown"),
        (client.get("/v1/screenings?since=2027-01-01T00:00:00+01:00"), "%2B"),
        (client.post(f"{address}/patient", data={"voice": "2"}), "Content-Type: application/json"),
        (client.post("/v1/screenings", files={"audio": b"a", "turns": (None, "my turns.csv")}), "-F turns=@FILE"),
    ]
    for response, advice in refusals:
        assert (response.status_code, advice in response.json()["detail"]) == (422, True), response.text
    assert client.get(address).is_success


def test_only_a_failed_screening_can_be_retried(client):
    assert client.post(f"{client.submit(b'audio')}/retry").status_code == 409


def test_a_recording_plays_whole_and_by_range(client):
    audio = bytes(range(256)) * (BLOCK // 100)
    address = client.submit(b"first", audio)
    assert client.get(f"{address}/audio/1").content == audio
    for wanted, expected in {"5-": audio[5:], f"9-{BLOCK}": audio[9 : BLOCK + 1], "-7": audio[-7:]}.items():
        response = client.get(f"{address}/audio/1", headers={"Range": f"bytes={wanted}"})
        assert (response.status_code, response.content) == (206, expected)
    assert client.get(f"{address}/audio/0", headers={"Range": "bytes=5-"}).status_code == 416
    assert client.get(f"{address}/audio/2").status_code == 404


@both_databases
def test_erasing_leaves_only_the_audit_trail(api, client):
    screening = client.upload(b"audio", patient_ref="p").json()["id"]
    address = f"/v1/screenings/{screening}"
    api.finish()
    client.get(address)
    client.get(f"{address}/audio/0")
    sealed_key = row_of(api.store, UUID(screening)).sealed_key
    assert client.delete(address).status_code == 204
    assert client.get(address).status_code == client.delete(address).status_code == 404
    assert not recordings_in_vault(api.store)
    assert sealed_key not in bytes_on_disk(api.store.settings.data_dir)
    trail = client.get("/v1/audit", params={"subject": screening}).json()["items"]
    assert [entry["action"] for entry in trail] == ["erased", "played", "read", "uploaded"]
    assert {entry["actor"] for entry in trail} == {client.key[:12]}


@both_databases
def test_erasing_a_patient_takes_all_of_their_screenings_and_no_others(api, client):
    kept = [client.upload(b"audio", **fields).json()["id"] for fields in ({}, {"patient_ref": "another"})]
    for _ in range(2):
        client.submit(b"audio", patient_ref="p")
    assert client.delete("/v1/screenings").status_code == 422
    assert client.delete("/v1/screenings", params={"patient_ref": " "}).json() == {"erased": 0}
    assert client.delete("/v1/screenings", params={"patient_ref": "p"}).json() == {"erased": 2}
    assert set(listed(client)) == recordings_in_vault(api.store) == set(kept)


@both_databases
def test_old_audio_is_deleted_but_not_its_result_nor_audio_that_awaits_scoring(api, client, open_store):
    done, asking, queued = (client.submit(b"audio") for _ in range(3))
    api.finish()
    api.finish(UNSCORABLE, VOICES)
    sweep(api.store)
    assert len(recordings_in_vault(api.store)) == 3
    sweep(open_store(audio_retention_days=1e-9))
    assert recordings_in_vault(api.store) == {client.get(queued).json()["id"]}
    assert "retention" in client.get(f"{done}/audio/0").json()["detail"]
    assert (client.settled(done)["outcome"], client.settled(done)["audio_files"]) == ("negative", 0)
    assert client.settled(asking)["result"]["outcome"] == "unscorable"


def test_a_parameter_that_a_call_does_not_know_is_refused_rather_than_ignored(api, client):
    address = client.submit(b"audio", patient_ref="X")
    assert client.delete("/v1/screenings", params={"patient_ref": "X", "until": "2020"}).status_code == 422
    assert "patient_ref" in client.get("/v1/screenings", params={"patientref": "X"}).json()["detail"]
    assert client.put(f"{address}/consent", json={"consent": False}).status_code == 422
    assert client.get(address, params={"_": 1, "wait": 0}).json()["followup"]["consent"] is None
