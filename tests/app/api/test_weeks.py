from datetime import timedelta

from sqlalchemy import update

from tests.support.portal import activate_model, result, screened, signed_in
from tests.support.service import both_databases
from voxscreen.store.scores import week_of
from voxscreen.store.tables import Score


@both_databases
def test_each_week_is_counted_for_its_clinic_and_model_and_a_shift_is_flagged(api, client, tmp_path):
    model = activate_model(api.store, tmp_path / "bundle")
    reviewed = [screened(api, client, result(model=model, probability=0.75)) for _ in range(20)]
    client.put(f"{reviewed[0]}/review", json={"decision": "override", "assessment": "negative"})
    client.put(f"{reviewed[1]}/review", json={"decision": "agree"})
    with api.store.write() as tx:
        tx.execute(update(Score).values(week=week_of(tx.now() - timedelta(weeks=1))))
    for caller in [client] * 8 + [api.client("other")]:
        screened(api, caller, result("unscorable", model))

    before, latest = client.get("/v1/models/active/weeks").json()
    assert (before["outcomes"], before["scores"][7], before["shifts"]) == ({"positive": 20}, 20, [])
    assert (before["reviewed"], before["overridden"], before["scored"], before["unfamiliar"]) == (2, 1, 20, 0)
    assert (latest["reasons"], latest["shifts"]) == ({"too_little_speech": 8}, ["outcomes", "reasons"])
    series = f'clinic="{client.actor.clinic_id}",measure="reasons",model="{model}",week="current"'
    assert f"voxscreen_week_shift{{{series}}} 1.0" in client.get("/metrics").text
    assert "Something has shifted lately" in signed_in(api).get("/models/active").text
