"""A result as a FHIR R4 Bundle: the model's Observation, its Device, their Provenance, any override and PHQ-9."""

import re
from typing import Any
from urllib.parse import quote, urlencode
from uuid import uuid5

from voxscreen.app.schemas import Screening
from voxscreen.result import Result
from voxscreen.store.followup import FollowUp, Review, Signed
from voxscreen.store.tables import Clinic

Json = dict[str, Any]

# LOINC 73832-8 would make this count as a standardised depression screen in quality measures, which it is not.
LOCAL = "urn:voxscreen:codes"
_HL7 = "http://terminology.hl7.org/CodeSystem/"
_INTERPRETATIONS = {"positive": "POS", "negative": "NEG", "indeterminate": "IND"}
_AID = "A screening aid, not a diagnosis. It does not assess suicide risk."
_DEMO = "A demo model, trained on synthetic speech, answered. This says nothing about anybody's health."
_NOT_PERFORMED = {"demo_only": _DEMO, "collected": "The recording was kept, and no model scored it."}
_OVERRIDE = "Clinician's assessment, overriding a screen from speech"
_TEST_DATA = {"security": [{"system": f"{_HL7}v3-ActReason", "code": "HTEST"}]}


def bundle_of(screening: Screening, clinic: Clinic, *, as_transaction: bool) -> Json:
    """Ids stay the same from call to call, so a transaction updates what it made before."""
    context = _context(screening, clinic)
    shared: Json = {"resourceType": "Observation", "effectiveDateTime": screening.recorded}
    for field, resource in context.items():
        shared[field] = {"type": resource["resourceType"], "identifier": resource["identifier"][0]}
        shared[field] |= {"reference": _url(screening, field)} if as_transaction else {}
    marks = {"meta": _TEST_DATA} if screening.outcome == "demo_only" else {}
    entries = []
    for name, resource in _resources(screening, shared).items():
        own_id = _url(screening, name).removeprefix("urn:uuid:")
        request = (
            {"request": {"method": "PUT", "url": f"{resource['resourceType']}/{own_id}"}} if as_transaction else {}
        )
        entries.append({"fullUrl": _url(screening, name), "resource": resource | marks | {"id": own_id}} | request)
    if as_transaction:
        entries += [
            {"fullUrl": _url(screening, field), "resource": resource | marks, "request": _unless_known(resource)}
            for field, resource in context.items()
        ]
    kind = "transaction" if as_transaction else "collection"
    return {"resourceType": "Bundle", "id": screening.id, "type": kind, "entry": entries} | marks


def _url(screening: Screening, name: str) -> str:
    return uuid5(screening.id, name).urn


def _context(screening: Screening, clinic: Clinic) -> dict[str, Json]:
    """The patient and the encounter, under the fields that refer to them. They hold little but their identifiers."""
    context: dict[str, Json] = {}
    if screening.patient_ref:
        identifier = {"system": clinic.patient_system or clinic.id.urn, "value": screening.patient_ref}
        context["subject"] = {"resourceType": "Patient", "identifier": [identifier]}
    if screening.encounter:
        system = clinic.encounter_system or uuid5(clinic.id, "encounters").urn
        context["encounter"] = {
            "resourceType": "Encounter",
            "identifier": [{"system": system, "value": screening.encounter}],
            "status": "unknown",
            "class": {"system": f"{_HL7}v3-NullFlavor", "code": "UNK"},
        } | ({"subject": {"reference": _url(screening, "subject")}} if screening.patient_ref else {})
    return context


def _unless_known(resource: Json) -> Json:
    """A server that has one with this identifier leaves that as it is, and links to it."""
    token = "|".join(re.sub(r"[\\|,$]", r"\\\g<0>", resource["identifier"][0][part]) for part in ("system", "value"))
    query = urlencode({"identifier": token}, quote_via=quote, safe="|:/")
    return {"method": "POST", "url": resource["resourceType"], "ifNoneExist": query}


def _resources(screening: Screening, shared: Json) -> dict[str, Json]:
    result, added, review = screening.result, screening.followup, screening.followup.review
    assert result
    observation, device = ({"reference": _url(screening, name)} for name in ("observation", "device"))
    resources: dict[str, Json] = {
        "observation": shared | _observation(screening, result) | {"device": device},
        "device": {"resourceType": "Device", "deviceName": [{"name": "voxscreen", "type": "user-friendly-name"}]},
        "provenance": {
            "resourceType": "Provenance",
            "target": [observation],
            "recorded": review.at if review else screening.finished_at,
            "agent": [_agent("author", **device)] + ([_agent("verifier", display=review.author)] if review else []),
        },
    }
    if result.model:
        resources["device"]["identifier"] = [{"system": "urn:voxscreen:bundles", "value": result.model.id}]
        resources["device"]["version"] = [{"value": result.model.id}]
    if override := _override(screening, has_finding=result.outcome in _INTERPRETATIONS):
        resources["override"] = shared | override | {"derivedFrom": [observation]}
    if phq9 := _phq9(added, corrected=screening.corrected):
        resources["phq9"] = shared | phq9
    return resources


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
    assessments = {each.assessment for each in (review, *screening.followup.replaced_reviews) if each}
    changed = screening.corrected or len(assessments) > 1
    return value | {
        "identifier": [{"system": "urn:ietf:rfc:3986", "value": screening.id.urn}],
        "status": "corrected" if was_final else "preliminary" if not review else "amended" if changed else "final",
        "code": _concept(LOCAL, "speech-depression-screen", "Automated depression screen from speech"),
        "issued": screening.finished_at,
        "note": [{"text": note} for note in notes],
    }


def _override(screening: Screening, *, has_finding: bool) -> Json | None:
    """One that a record may hold is never left out: it is marked as an error."""
    added, code = screening.followup, _concept(LOCAL, "clinician-assessment", _OVERRIDE)
    review = added.review if has_finding else None
    earlier: list[Review] = [each for each in added.earlier_reviews if each.outcome in _INTERPRETATIONS]
    had_one = any(each.assessment for each in earlier + added.replaced_reviews) and bool(has_finding or earlier)
    if review is None or review.assessment is None:
        return {"status": "entered-in-error", "code": code} if had_one else None
    status = "amended" if had_one or screening.corrected else "final"
    return _finding(review.assessment) | _signed(review) | {"status": status, "code": code}


def _phq9(added: FollowUp, *, corrected: bool) -> Json | None:
    earlier = {each.phq9 for each in added.replaced_confirmations} - {None}
    kind = {
        "category": [_concept(f"{_HL7}observation-category", "survey", "Survey")],
        "code": _concept("http://loinc.org", "44261-6", "PHQ-9 total score"),
    }
    if added.confirmation is None or added.phq9 is None:
        return kind | {"status": "entered-in-error"} if earlier else None
    total = {"value": added.phq9, "unit": "score", "system": "http://unitsofmeasure.org", "code": "{score}"}
    status = "amended" if earlier - {added.phq9} or corrected else "final"
    return kind | _signed(added.confirmation) | {"status": status, "valueQuantity": total}


def _signed(entry: Signed) -> Json:
    return {"issued": entry.at, "performer": [{"display": entry.author}]}


def _finding(outcome: str) -> Json:
    return {
        "valueCodeableConcept": _concept(LOCAL, outcome, f"{outcome.capitalize()} screen"),
        "interpretation": [_concept(f"{_HL7}v3-ObservationInterpretation", _INTERPRETATIONS[outcome], outcome)],
    }


def _agent(kind: str, **who: str) -> Json:
    return {"type": _concept(f"{_HL7}provenance-participant-type", kind, kind), "who": who}


def _concept(system: str, code: str, text: str) -> Json:
    return {"coding": [{"system": system, "code": code}], "text": text}
