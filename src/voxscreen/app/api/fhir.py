"""A result as a FHIR R4 Bundle: the model's Observation, its Device, their Provenance, and any override."""

from typing import Any
from uuid import UUID, uuid5

from fastapi import APIRouter
from fastapi.responses import JSONResponse

from voxscreen.app.context import AsReader, Service
from voxscreen.app.schemas import Screening
from voxscreen.result import Result
from voxscreen.store import audit, screenings
from voxscreen.store.followup import Review

router = APIRouter(prefix="/v1/screenings", tags=["screenings"])

Json = dict[str, Any]

# LOINC 73832-8 would make this count as a standardised depression screen in quality measures, which it is not.
LOCAL = "urn:voxscreen:codes"
_HL7 = "http://terminology.hl7.org/CodeSystem/"
_INTERPRETATIONS = {"positive": "POS", "negative": "NEG", "indeterminate": "IND"}
_AID = "A screening aid, not a diagnosis. It does not assess suicide risk."
_DEMO = "A demo model, trained on synthetic speech, answered. This says nothing about anybody's health."
_NOT_PERFORMED = {"demo_only": _DEMO, "collected": "The recording was kept, and no model scored it."}
_TEST_DATA = {"security": [{"system": f"{_HL7}v3-ActReason", "code": "HTEST"}]}


class FhirResponse(JSONResponse):
    media_type = "application/fhir+json"


@router.get("/{screening_id}/fhir", response_class=FhirResponse)
def get_fhir_bundle(screening_id: UUID, service: Service, actor: AsReader) -> Json:
    """`preliminary` until it is reviewed. A demo, collected or unscorable result has no value and no interpretation."""
    with service.store.write() as tx:
        screening = Screening.of(tx, screenings.get_done(tx, actor, screening_id))
        audit.record(tx, actor, "read", screening_id)
    assert screening.result and actor.clinic_id
    return _bundle(screening, screening.result, actor.clinic_id)


def _bundle(screening: Screening, result: Result, clinic_id: UUID) -> Json:
    def url(name: str) -> str:
        return uuid5(screening.id, name).urn

    review = screening.followup.review
    shared: Json = {"resourceType": "Observation", "effectiveDateTime": screening.recorded}
    if screening.patient_ref:
        shared["subject"] = {
            "type": "Patient",
            "identifier": {"system": clinic_id.urn, "value": screening.patient_ref},
        }
    if screening.encounter:
        identifier = {"system": uuid5(clinic_id, "encounters").urn, "value": screening.encounter}
        shared["encounter"] = {"type": "Encounter", "identifier": identifier}
    resources: dict[str, Json] = {
        "observation": shared | _observation(screening, result) | {"device": {"reference": url("device")}},
        "device": {
            "resourceType": "Device",
            "deviceName": [{"name": "voxscreen", "type": "user-friendly-name"}],
        },
        "provenance": {
            "resourceType": "Provenance",
            "target": [{"reference": url("observation")}],
            "recorded": review.at if review else screening.finished_at,
            "agent": [_agent("author", reference=url("device"))]
            + ([_agent("verifier", display=review.by)] if review else []),
        },
    }
    if result.model:
        resources["device"]["identifier"] = [{"system": "urn:voxscreen:bundles", "value": result.model.id}]
        resources["device"]["version"] = [{"value": result.model.id}]
    if review and review.assessment and result.outcome in _INTERPRETATIONS:
        override = _override(review) | _finding(review.assessment)
        resources["override"] = shared | override | {"derivedFrom": [{"reference": url("observation")}]}
    marks = {"meta": _TEST_DATA} if result.outcome == "demo_only" else {}
    entries = [
        {"fullUrl": url(name), "resource": resource | marks | {"id": url(name).removeprefix("urn:uuid:")}}
        for name, resource in resources.items()
    ]
    return {"resourceType": "Bundle", "id": screening.id, "type": "collection", "entry": entries} | marks


def _observation(screening: Screening, result: Result) -> Json:
    review = screening.followup.review
    notes = [_AID, *(each.message for each in result.reasons), *(each.message for each in result.warnings)]
    if was_final := bool(screening.followup.earlier_reviews):
        notes.append("This replaces a result for another choice of voice." + " It is not yet reviewed." * (not review))
    if result.outcome in _INTERPRETATIONS:
        score = {"code": _concept(LOCAL, "mean-logit", "Model score"), "valueQuantity": {"value": result.mean_logit}}
        value = _finding(result.outcome) | ({} if result.unfamiliar else {"component": [score]})
        if review and review.assessment:
            notes.insert(0, f"The reviewing clinician overrode this result. Their assessment is {review.assessment}.")
    elif result.outcome in _NOT_PERFORMED:
        value = {
            "dataAbsentReason": _concept(f"{_HL7}data-absent-reason", "not-performed", _NOT_PERFORMED[result.outcome])
        }
    else:
        value = {"dataAbsentReason": _concept(f"{_HL7}data-absent-reason", "error", "The recording was unscorable.")}
    return value | {
        "identifier": [{"system": "urn:ietf:rfc:3986", "value": screening.id.urn}],
        "status": "corrected" if was_final else "final" if review else "preliminary",
        "code": _concept(LOCAL, "speech-depression-screen", "Automated depression screen from speech"),
        "issued": screening.finished_at,
        "note": [{"text": note} for note in notes],
    }


def _override(review: Review) -> Json:
    return {
        "status": "final",
        "code": _concept(LOCAL, "clinician-assessment", "Clinician's assessment, overriding a screen from speech"),
        "issued": review.at,
        "performer": [{"display": review.by}],
    }


def _finding(outcome: str) -> Json:
    return {
        "valueCodeableConcept": _concept(LOCAL, outcome, f"{outcome.capitalize()} screen"),
        "interpretation": [_concept(f"{_HL7}v3-ObservationInterpretation", _INTERPRETATIONS[outcome], outcome)],
    }


def _agent(kind: str, **who: str) -> Json:
    return {"type": _concept(f"{_HL7}provenance-participant-type", kind, kind), "who": who}


def _concept(system: str, code: str, text: str) -> Json:
    return {"coding": [{"system": system, "code": code}], "text": text}
