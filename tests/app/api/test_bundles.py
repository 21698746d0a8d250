import pytest

from tests.support.portal import activate_model, result, screened
from tests.support.service import both_databases


def test_predictive_values_follow_the_bundle_asked_for_and_the_clinics_own_prevalence(api, client, tmp_path):
    earlier = activate_model(api.store, tmp_path / "earlier")
    later = activate_model(api.store, tmp_path / "later", beats_chance=False, false_alarms=(0.8, 0.7, 0.9))
    assert client.get("/v1/models/active").json()["predictive_values"] is None
    client.put("/v1/clinic", json={"prevalence": 0.1}).raise_for_status()

    model = client.get(f"/v1/models/{earlier}").json()
    assert (model["active"], model["forced"]) == (False, False)
    assert model["predictive_values"]["ppv"] == pytest.approx([8 / (8 + 18), 7.1 / (7.1 + 26.1), 8.7 / (8.7 + 11.7)])
    assert model["predictive_values"]["npv"][0] == pytest.approx(63 / (63 + 1))
    model = client.get("/v1/models/active").json()
    assert (model["id"], model["active"], model["forced"]) == (later, True, True)
    assert model["predictive_values"]["ppv"][0] == pytest.approx(0.1)
    assert api.client("another").get("/v1/models/active").json()["predictive_values"] is None
    assert client.get(f"/v1/models/{earlier}/card").text == (tmp_path / "earlier" / "model-card.md").read_text()


def test_the_demo_serves_until_a_bundle_is_active_and_has_no_predictive_values(client):
    client.put("/v1/clinic", json={"prevalence": 0.1})
    model = client.get("/v1/models/active").json()
    assert (model["demo"], model["active"], model["predictive_values"]) == (True, True, None)
    assert client.get(f"/v1/models/{model['id']}").json() == model
    assert "demo model" in client.get("/v1/models/active/card").text


@pytest.mark.parametrize("prevalence", [0, 1, 10])
def test_a_prevalence_is_a_fraction(client, prevalence):
    assert client.put("/v1/clinic", json={"prevalence": prevalence}).status_code == 422


@both_databases
def test_the_local_record_counts_this_clinics_diagnoses_for_this_bundle(api, client, tmp_path):
    model = activate_model(api.store, tmp_path / "bundle")
    depressed = {"diagnosis": "depression"}
    for caller, answer, confirmation in (
        (client, result("positive", model), depressed),
        (client, result("positive", model), depressed),
        (client, result("negative", model), depressed),
        (client, result("positive", model), {"diagnosis": "no_depression"}),
        (client, result("positive", model), {"phq9": 20}),
        (client, result("positive", "another"), depressed),
        (api.client("another"), result("positive", model), depressed),
    ):
        caller.put(f"{screened(api, caller, answer)}/confirmation", json=confirmation).raise_for_status()
    record = client.get("/v1/models/active/record").json()
    assert record["positive"] == {"depression": 2, "no_depression": 1}
    assert record["negative"] == {"depression": 1, "no_depression": 0}
