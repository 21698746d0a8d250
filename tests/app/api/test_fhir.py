import pytest
from fhir.resources.R4B.bundle import Bundle

from tests.support.portal import actions, result, screened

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
