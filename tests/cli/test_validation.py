"""A bundle's record on the installation's patients, and refitting it to them. The scores are made up."""

import json

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score
from sqlalchemy import select

from tests.support.commands import command_line
from tests.support.portal import add_model, result, screened, signed_in
from tests.support.service import both_databases
from voxscreen import marks
from voxscreen.bundle import read_bundle
from voxscreen.errors import BadInput
from voxscreen.models.ensemble import Ensemble, segment_logits
from voxscreen.models.features.extractor import SegmentFeatures
from voxscreen.result import Caution
from voxscreen.settings import ScoringSettings
from voxscreen.store.errors import Conflict
from voxscreen.store.tables import Screening
from voxscreen.workings import Workings

UNFAMILIAR = Caution(code="unfamiliar_speech", message="")
DIAGNOSES = ("no_depression", "depression")


@pytest.fixture
def run(location):
    return command_line(location)


def patient(api, client, model, ref, label, logit, **fields):
    return screened(
        api, client, result(model=model, logits=[logit]), patient_ref=ref, diagnosis=DIAGNOSES[label], **fields
    )


def validated(run, *arguments):
    return json.loads(run("models", "validate", *arguments, "--json"))


@both_databases
def test_each_patient_counts_once_and_never_one_whom_the_bundle_learnt_from(api, client, run, tmp_path):
    exported = screened(api, client, patient_ref="exported")
    with api.store.read() as tx:
        digest = tx.scalars(select(Screening.patient_digest)).one()
    client.delete(exported)
    model = add_model(api.store, tmp_path / "bundle", seen=["learnt", *marks.speaker_marks(marks.pseudonym(digest))])
    screened(api, client, result("collected"), patient_ref="trained on", marks=["learnt"])
    for ref in ("exported", "trained on"):
        patient(api, client, model, ref, 1, 3)
    patient(api, client, model, "returns", 0, 5)
    patient(api, client, model, "returns", 1, 1, recorded_at="2024-01-01", sex="male", age="70", marks=["twice"])
    patient(api, client, model, "uploaded again", 1, 1, marks=["twice"])
    patient(api, client, model, "control", 0, 0)
    patient(api, api.client("other"), model, "control", 0, 2)
    screened(api, client, result("unscorable", model), patient_ref="refused", diagnosis="depression")
    screened(api, client, result(model=model), patient_ref="questionnaire only", phq9="12")

    found = validated(run, model, "--clinic", "clinic")
    assert [found[name] for name in ("patients", "positives", "auc", "seen_in_training", "refused")] == [2, 1, 1, 2, 1]
    assert (found["figures"]["abstained"][0], found["groups"]["age"]["55 and over"]["patients"]) == (0.5, 1)
    assert (found["verdict"], found["more_patients"]["to_settle"] > 20) == ("open", True)
    assert client.get(f"/v1/models/{model}/validation").json() == found
    assert client.get(f"/v1/models/{model}/record").json()["positive"] == {"depression": 2, "no_depression": 2}
    assert (validated(run, model)["auc"], validated(run, model, "--label", "phq9>=10")["patients"]) == (0.5, 1)
    with pytest.raises(BadInput, match="only a diagnosis and the PHQ-9"):
        validated(run, model, "--label", "bdi>13")


def test_a_shadow_is_paired_against_the_model_in_service_and_a_poor_record_needs_force(api, client, run, tmp_path):
    serving, shadow = (add_model(api.store, tmp_path / name) for name in ("serving", "shadow"))
    run("models", "activate", serving)
    run("models", "shadow", shadow)
    labels, rng = np.arange(24) % 2, np.random.default_rng(0)
    good, poor = rng.normal(2 * labels), rng.normal(-2 * labels)
    for number, label in enumerate(labels):
        patient(api, client, serving, str(number), label, good[number])
        api.finish_shadow(result(model=shadow, logits=[poor[number]]))
    found = validated(run, shadow)
    (paired,) = found["paired"]
    assert (found["auc"], found["verdict"], found["unblinded"]) == (
        roc_auc_score(labels, poor),
        "no_better_than_chance",
        0,
    )
    assert paired["lead"][0] == pytest.approx(roc_auc_score(labels, poor) - roc_auc_score(labels, good))
    assert (paired["model"], paired["patients"], paired["p"] < 0.001) == (serving, 24, True)
    assert f"Against {serving}" in run("models", "validate", shadow)
    assert "no better than chance here" in signed_in(api).get(f"/models/{shadow}").text
    with pytest.raises(Conflict, match="this installation's patients it is no better than chance"):
        run("models", "activate", shadow)
    by_model = [client.get("/v1/screenings", params={"model": each}).json()["items"] for each in (serving, shadow)]
    assert list(map(len, by_model)) == [24, 0]


def test_a_rollback_to_a_bundle_that_has_since_failed_marks_its_results(api, client, run, tmp_path):
    old, new = (add_model(api.store, tmp_path / name) for name in ("old", "new"))
    run("models", "activate", old)
    for number in range(12):
        patient(api, client, old, str(number), number % 2, -(number % 2))
    run("models", "activate", new)
    assert "no better than chance" in run("models", "rollback")
    assert client.get("/v1/models/active").json().items() >= {"id": old, "forced": True}.items()


def test_predictive_values_rest_on_the_clinics_own_record_from_thirty_of_each_class(api, client, run, tmp_path):
    run("models", "activate", model := add_model(api.store, tmp_path / "bundle"))
    client.put("/v1/clinic", json={"prevalence": 0.5})
    for number in range(60):
        assert number != 59 or client.get("/v1/models/active").json()["local_patients"] is None
        patient(api, client, model, str(number), number % 2, 2 if number % 2 or number < 20 else -2)
    found = client.get("/v1/models/active").json()
    assert (found["local_patients"], found["predictive_values"]["ppv"][0]) == (60, pytest.approx(0.75))


def test_refitting_moves_the_logits_the_thresholds_and_the_range_to_the_local_patients(api, client, run, tmp_path):
    model, rng = add_model(api.store, tmp_path / "bundle"), np.random.default_rng(0)
    old = read_bundle(tmp_path / "bundle")
    widths, command = old.contents.widths, ("models", "refit", model, "--out", tmp_path / "new")
    run("models", "shadow", model)
    with pytest.raises(BadInput, match="needs 10 scored patients"):
        run(*command)
    for number in range(60):
        screened(api, client, result("collected"), patient_ref=str(number), diagnosis=DIAGNOSES[number % 2])
        moments = {"prosody": np.stack([rng.normal(50, 1, 58), np.ones(58)]).astype("<f4").tobytes()}
        answer = result(model=model, logits=[rng.normal(6 + number % 2, 0.4)], warnings=[UNFAMILIAR])
        api.finish_shadow(answer, Workings(moments=moments))
    assert validated(run, model)["figures"]["abstained"][0] == 1
    assert "Cross-validated on 60 patients" in run(*command)

    new = read_bundle(tmp_path / "new")
    figures = new.contents.evaluation.pooled
    assert max(figures["abstained"], figures["false_alarms"], figures["brier"]) < 0.25
    pooled = {name: torch.randn(width) for name, width in widths.pooled.items()}
    segments = [SegmentFeatures(torch.randn(9, 384), 9, torch.randn(5, 384), pooled) for _ in range(3)]
    before, after = (segment_logits(Ensemble(each, ScoringSettings()).models, segments) for each in (old, new))
    slope, offset = np.polyfit(before, after, 1)
    assert np.polyval((slope, offset), before) == pytest.approx(after, abs=1e-3)
    assert (slope > 1, -offset / slope) == (True, pytest.approx(6.5, abs=0.3))
    assert len(set(new.contents.seen) - set(old.contents.seen)) == 60
    assert Ensemble(new, ScoringSettings()).knows([{"prosody": torch.full([58], 50.0)}], drowned=0)
