import httpx
import pytest
from fhir.resources.R4B.bundle import Bundle

from tests.support.portal import actions, result, screened
from tests.support.servers import NodeServer
from tests.support.service import skip_if_missing

OVERRIDE = {"decision": "override", "assessment": "negative"}


def resources(client, address):
    """The Bundle's resources, once a FHIR library has accepted it and its references are found to resolve."""
    response = client.get(f"{address}/fhir")
    assert response.headers["Content-Type"] == "application/fhir+json"
    entries = {entry.fullUrl: entry.resource for entry in Bundle.model_validate_json(response.content).entry}
    observation, device, provenance, *_ = entries.values()
    assert entries[observation.device.reference] is entries[provenance.agent[0].who.reference] is device
    assert entries[provenance.target[0].reference] is observation
    return list(entries.values())


def interpretation(observation):
    (coding,) = observation.interpretation[0].coding
    assert coding.system == "http://terminology.hl7.org/CodeSystem/v3-ObservationInterpretation"
    return coding.code


@pytest.mark.parametrize(("outcome", "code"), [("positive", "POS"), ("negative", "NEG"), ("indeterminate", "IND")])
def test_a_finding_is_preliminary_until_it_is_reviewed(api, client, outcome, code):
    address = screened(api, client, result(outcome), patient_ref="4711")
    observation, device, _ = resources(client, address)
    assert (observation.status, interpretation(observation), observation.performer) == ("preliminary", code, None)
    assert (observation.subject.identifier.value, device.version[0].value) == ("4711", "0123456789abcdef")
    client.put(f"{address}/review", json={"decision": "agree"})
    reviewed, _, provenance = resources(client, address)
    assert (reviewed.status, reviewed.id) == ("final", observation.id)
    assert (provenance.agent[1].type.coding[0].code, provenance.agent[1].who.display) == ("verifier", client.key[:12])
    assert actions(client, address) == ["uploaded", "read", "reviewed", "read"]


def test_an_override_stands_beside_the_models_answer(api, client):
    address = screened(api, client, result(warnings=[{"code": "forced_model", "message": "Forced."}]))
    client.put(f"{address}/review", json=OVERRIDE)
    observation, _, _, override = resources(client, address)
    assert (interpretation(observation), interpretation(override)) == ("POS", "NEG")
    assert "overrode" in observation.note[0].text
    assert observation.note[-1].text == "Forced."
    assert override.derivedFrom[0].reference.endswith(observation.id)


@pytest.mark.parametrize("outcome", ["demo_only", "unscorable"])
def test_a_demo_or_unscorable_result_states_no_finding_even_when_overridden(api, client, outcome):
    address = screened(api, client, result(outcome))
    client.put(f"{address}/review", json=OVERRIDE).raise_for_status()
    observation, _, _ = resources(client, address)
    assert observation.dataAbsentReason
    assert not [name for name in observation.model_dump() if name.startswith(("value", "interpretation", "component"))]
    assert (observation.meta and observation.meta.security[0].code) == ("HTEST" if outcome == "demo_only" else None)
    assert "negative" not in client.get(f"{address}/fhir").text


def test_there_is_no_bundle_before_the_result(client):
    assert client.get(f"{client.submit(b'audio')}/fhir").status_code == 409


def statuses(client, address):
    """Of the model's Observation, the override and the PHQ-9, as far as they are there."""
    found = resources(client, address)
    return [each.status for each in found[:1] + found[3:]]


def test_an_entry_that_is_changed_or_withdrawn_is_marked_so_and_never_just_left_out(api, client):
    address = screened(api, client, patient_ref="4711")
    steps = [
        ("PUT", "/review", OVERRIDE, ["final", "final"]),
        ("PUT", "/confirmation", {"phq9": 12}, ["final", "final", "final"]),
        ("PUT", "/confirmation", {"phq9": 12, "diagnosis": "depression"}, ["final", "final", "final"]),
        ("PATCH", "", {"patient_ref": "4712"}, ["amended", "amended", "amended"]),
        ("PUT", "/review", {"decision": "agree"}, ["amended", "entered-in-error", "amended"]),
        ("DELETE", "/confirmation", None, ["amended", "entered-in-error", "entered-in-error"]),
    ]
    for method, part, body, expected in steps:
        client.request(method, address + part, json=body).raise_for_status()
        assert statuses(client, address) == expected, (method, part)
    assert "negative" not in client.get(f"{address}/fhir").text


def test_a_server_takes_the_transaction_twice_without_doubling_and_links_it_to_its_own_patient(api, client):
    system, reference = "https://hospital.example/mrn", "Zoë 47&11"
    client.put("/v1/clinic", json={"patient_system": system}).raise_for_status()
    address = screened(api, client, patient_ref=reference, encounter="E/1", phq9="14")
    client.put(f"{address}/review", json=OVERRIDE)
    with skip_if_missing(), NodeServer("fhir.cjs", "@medplum/fhir-router") as server:
        record = httpx.Client(base_url=server.url, trust_env=False)

        def post(bundle):
            answer = record.post("/", json=bundle)
            assert answer.is_success, answer.text
            assert {entry["response"]["status"][0] for entry in answer.json()["entry"]} == {"2"}, answer.text

        def held(kind):
            return [entry["resource"] for entry in record.get(f"/{kind}").json()["entry"]]

        known = {"resourceType": "Patient", "identifier": [{"system": system, "value": reference}], "gender": "female"}
        request = {"method": "POST", "url": "Patient"}
        post({"resourceType": "Bundle", "type": "transaction", "entry": [{"resource": known, "request": request}]})
        for _ in range(2):
            bundle = client.get(f"{address}/fhir?type=transaction").json()
            Bundle.model_validate(bundle)
            post(bundle)
            client.put(f"{address}/review", json={"decision": "agree"})
        (patient,), (encounter,) = held("Patient"), held("Encounter")
        observations = {each["code"]["coding"][0]["code"]: each for each in held("Observation")}
        assert [len(held(kind)) for kind in ("Observation", "Device", "Provenance")] == [3, 1, 1]
    assert {(each["subject"]["reference"], each["encounter"]["reference"]) for each in observations.values()} == {
        (f"Patient/{patient['id']}", f"Encounter/{encounter['id']}")
    }
    assert (patient["gender"], observations["44261-6"]["valueQuantity"]["value"]) == ("female", 14)
    assert observations["clinician-assessment"]["status"] == "entered-in-error"
