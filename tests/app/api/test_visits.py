"""The facts about a visit, a clinic's language, and the progress toward a corpus."""

import pytest
from fhir.resources.R4B.bundle import Bundle

from tests.support.portal import actions, result, screened
from tests.support.rows import bytes_on_disk
from tests.support.service import both_databases
from voxscreen.choices import LANGUAGES

FACTS = {"patient_ref": "p1", "recorded_at": "2025-03-04T09:30:00+01:00", "sex": "female", "encounter": "E-77123"}


def observation(client, address):
    bundle = client.get(f"{address}/fhir").json()
    Bundle.model_validate(bundle)
    return bundle["entry"][0]["resource"]


def test_the_facts_are_sealed_and_date_the_health_record(api, client):
    address = screened(api, client, **FACTS | {"sex": " F", "age": "47"})
    assert (FACTS | {"age": 47}).items() <= client.get(address).json().items()
    found = observation(client, address)
    assert (found["effectiveDateTime"], found["encounter"]["identifier"]["value"]) == (FACTS["recorded_at"], "E-77123")
    assert not [
        text for text in (b"E-77123", b"2025-03-04", b"female") if text in bytes_on_disk(api.store.settings.data_dir)
    ]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(
            ("recorded_at", text)
            for text in ("04/03/2025", "2025-03-04T09:30", "2999-01-01", "1741080600", "0001-01-01")
        ),
        *(("age", text) for text in ("-1", "nan", "old")),
        ("sex", "2"),
        ("language", "Italian"),
        ("phq9", "28"),
    ],
)
def test_a_fact_that_could_be_misread_is_refused_by_name(client, name, value):
    refused = client.upload(b"audio", **{name: value})
    assert (refused.status_code, f"`{name}`" in refused.json()["detail"]) == (422, True)


def test_the_history_goes_by_the_recording_and_pages_in_that_order(api, client):
    days = ("2025-06-01", None, "2024-01-15T10:00:00Z", "2025-06-02")
    made = [screened(api, client, patient_ref="p", **({"recorded_at": day} if day else {})) for day in days]
    first = client.get(f"{made[0]}/history", params={"limit": 3}).json()
    rest = client.get(f"{made[0]}/history", params={"cursor": first["next"]}).json()
    assert [each["recorded_at"] for each in first["items"] + rest["items"]] == [None, days[3], days[0], days[2]]
    assert observation(client, made[0])["effectiveDateTime"] == "2025-06-01"


@both_databases
def test_a_correction_moves_the_screening_to_its_patient_and_leaves_the_rest(api, client):
    right, wrong = screened(api, client, patient_ref="p1"), screened(api, client, **FACTS | {"patient_ref": "pl"})
    corrected = client.patch(wrong, json={"patient_ref": "p1", "sex": None}).json()
    assert (corrected["sex"], corrected["encounter"], corrected["outcome"]) == (None, "E-77123", "positive")
    assert len(client.get(f"{right}/history").json()["items"]) == 2
    assert client.get("/v1/screenings", params={"patient_ref": "pl"}).json()["items"] == []
    assert "corrected" in actions(client, wrong)
    callers = (client, api.client("other"), api.client(role="reader"))
    assert [each.patch(wrong, json={"age": 200}).status_code for each in callers[::2]] == [422, 403]
    assert callers[1].patch(wrong, json={"age": 20}).status_code == 404


def test_an_upload_has_its_own_language_or_the_clinics(client):
    assert client.get(client.submit(b"a")).json()["language"] is None
    client.put("/v1/clinic", json={"prevalence": 0.2})
    stated = client.put("/v1/clinic", json={"language": "IT-it"}).json()
    assert (stated["prevalence"], stated["language"]) == (0.2, "it")
    addresses = client.submit(b"a"), client.submit(b"a", language="de")
    assert [client.get(each).json()["language"] for each in addresses] == ["it", "de"]
    assert client.get("/v1/models/active").status_code == 404


def test_the_languages_are_whispers():
    from transformers.models.whisper.tokenization_whisper import LANGUAGES as WHISPERS

    assert set(LANGUAGES) == set(WHISPERS)


def test_a_collected_recording_takes_a_label_but_has_nothing_to_review_or_report(api, client):
    address = screened(api, client, result("collected"), language="it")
    assert client.put(f"{address}/review", json={"decision": "agree"}).status_code == 409
    assert client.put(f"{address}/confirmation", json={"phq9": 3}).is_success
    assert observation(client, address).keys().isdisjoint({"valueCodeableConcept", "interpretation", "component"})
    groups = client.get("/v1/worklist").json()
    assert [name for name, page in groups.items() if page["items"]] == ["collected"]


def test_progress_counts_people_with_consent_and_a_label_and_lists_who_awaits_one(api, client):
    uploads = [("a", {"diagnosis": "depression", "phq9": "12"}), ("a", {"phq9": "15"}), ("b", {"phq9": "9"}), ("c", {})]
    for ref, labels in [*uploads, ("", {"phq9": "20"}), ("d", {"phq9": "20", "consent": "false"})]:
        screened(api, client, result("collected"), patient_ref=ref, language="it", **{"consent": "true"} | labels)
    screened(api, client, result("unscorable"), patient_ref="e", language="it", consent="true", phq9="20")
    (found,) = client.get("/v1/corpus").json()
    assert (found["diagnosis"], found["phq9"]) == ({"positive": 1, "negative": 0}, {"positive": 1, "negative": 1})
    assert (found["without_reference"], [each["patient_ref"] for each in found["oldest_awaiting"]]) == (1, ["c"])
