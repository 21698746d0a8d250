"""Which bundle answers where, and the queue of the shadows. No model runs here."""

import pytest
from sqlalchemy import select

from tests.support.commands import command_line
from tests.support.portal import add_model, result, screened, signed_in
from tests.support.service import both_databases
from voxscreen.bundle import OutsideEvaluation
from voxscreen.errors import BadInput
from voxscreen.result import Voice
from voxscreen.settings import Settings
from voxscreen.store import queue, retention, shadows
from voxscreen.store.errors import Conflict
from voxscreen.store.screenings import Answer
from voxscreen.store.tables import Score
from voxscreen.workings import Workings


@pytest.fixture
def run(location):
    return command_line(location)


def answering(api, client, **fields):
    """The key of the bundle that would score an upload, `none` to collect it, or None for the demo."""
    client.submit(b"audio", **fields)
    source = api.finish().source
    return source and source.key


@both_databases
def test_each_language_has_a_bundle_that_a_clinic_can_override_and_a_rollback_undoes_one_step(api, run, tmp_path):
    north, south, plain = (api.client(name) for name in ("north", "south", "plain"))
    old, new, italian = (add_model(api.store, tmp_path / name, name[:2]) for name in ("en-old", "en-new", "it"))
    for name in ("north", "south"):
        run("clinics", "set", name, "--language", "en")
    assert [answering(api, each) for each in (north, plain)] == ["none", None]
    run("models", "rename", new, "spring")
    for arguments in ([italian], [old], ["spring", "--clinic", "south"], ["spring", "--clinic", "south"]):
        run("models", "activate", *arguments)
    assert [answering(api, each) for each in (north, south, plain)] == [old, new, old]
    assert [answering(api, south, language=code) for code in ("it", "de")] == [italian, "none"]
    assert "active in south" in run("models", "list")
    run("models", "rollback")
    assert answering(api, south) == old
    run("models", "activate", new)
    run("models", "deactivate", new)
    assert answering(api, south) == "none"
    for expected in (new, old):
        run("models", "rollback", "--language", "en")
        assert answering(api, north) == expected
    with pytest.raises(Conflict, match="is at work"):
        run("models", "remove", old)
    run("models", "remove", "spring")
    assert new not in run("models", "list")
    assert len(list((api.store.settings.data_dir / "vault").glob("bundles-*"))) == 2


def test_a_name_is_unique_and_cannot_pass_for_an_id(store, run, tmp_path):
    first, second = (add_model(store, tmp_path / name) for name in "ab")
    run("models", "rename", first, "pilot")
    with pytest.raises(Conflict, match="Another bundle"):
        run("models", "rename", second, "pilot")
    with pytest.raises(BadInput, match="not an id"):
        run("models", "rename", second, first)


def test_a_poor_evaluation_elsewhere_needs_force_and_marks_each_result(api, client, run, tmp_path):
    model = add_model(api.store, tmp_path / "bundle")
    figures = {"speakers": 24, "positives": 12, "pooled": {"auc": 0.11}, "intervals": {"auc": (0.03, 0.33)}}
    poor = OutsideEvaluation(**figures, bundle=model, corpus="abc")
    (tmp_path / poor.file_name).write_text(poor.model_dump_json())
    assert "no better than chance" in run("models", "attach", model, tmp_path)
    with pytest.raises(Conflict, match=r"another corpus .* 0\.11"):
        run("models", "activate", model)
    run("models", "activate", model, "--force")
    client.submit(b"audio")
    assert api.finish().forced
    assert client.get("/v1/models/active").json()["forced"]
    with pytest.raises(BadInput, match="no evaluation of the bundle"):
        run("models", "attach", add_model(api.store, tmp_path / "other"), tmp_path)


@both_databases
def test_a_shadow_scores_stored_and_new_recordings_in_its_language_and_nobody_sees_it(
    start_api, receiver, run, tmp_path
):
    api = start_api(webhook_origins=receiver.origin)
    client, model = api.client(), add_model(api.store, tmp_path / "bundle")
    stored = screened(api, client, result("collected"), language="en", patient_ref="p")
    screened(api, client, result("collected"), language="it")
    screened(api, api.client("other"), result("collected"), language="en")
    assert "idle: 1." in run("models", "shadow", model, "--clinic", "clinic")
    screened(api, client, result("collected"), language="en")
    client.post("/v1/webhooks", json={"url": receiver.origin}).raise_for_status()
    paths = [
        stored,
        f"{stored}/fhir",
        f"{stored}/history",
        "/v1/screenings",
        "/v1/worklist",
        f"/v1/models/{model}/weeks",
    ]
    before = [client.get(path).text for path in paths]
    for _ in range(2):
        assert api.finish_shadow(result(model=model)).workings.turns == [(2, 28)]
    with api.store.write() as tx:
        assert shadows.claim(tx, 30) is None
    assert [client.get(path).text for path in paths] == before
    assert receiver.received.empty()
    assert model not in client.get("/metrics").text + signed_in(api).get(stored.removeprefix("/v1")).text
    assert api.client(role="clinician").get(f"/v1/models/{model}/validation").status_code == 403
    assert "idle: 0." in run("models", "shadow", model, "--clinic", "clinic")


@both_databases
def test_a_shadow_gives_way_to_a_screening_and_is_given_up_after_three_deaths(api, client, run, tmp_path, monkeypatch):
    screened(api, client)
    run("models", "shadow", add_model(api.store, tmp_path / "bundle"))
    with api.store.write() as tx:
        claim = shadows.claim(tx, 30)
        assert shadows.renew(tx, claim, 30)
    client.submit(b"urgent")
    monkeypatch.setattr(shadows, "_PATIENCE_S", 0)
    with api.store.write() as tx:
        assert not shadows.renew(tx, claim, 30)
        shadows.release(tx, claim, delay_s=0)
        assert not shadows.finish(tx, claim, Answer(result=result()))
        assert [shadows.claim(tx, -1) is not None for _ in range(4)] == [True] * queue.MAX_ATTEMPTS + [False]
        assert shadows.backlog(tx) == (0, 1)


@both_databases
@pytest.mark.parametrize("event", ["erased", "another voice", "expired"])
def test_shadow_scores_and_workings_do_not_outlive_what_they_came_from(api, client, run, tmp_path, event):
    voices = [Voice(id=id_, turns=[(0, 30)], speech_seconds=30) for id_ in "12"]
    address, model = screened(api, client, result(voices=voices)), add_model(api.store, tmp_path / "a")
    for each in (model, add_model(api.store, tmp_path / "b")):
        run("models", "shadow", each)
    api.finish_shadow(result(model=model), Workings(moments={"text": b"12345678"}))
    with api.store.write() as tx:
        running = shadows.claim(tx, 30)
        if event == "expired":
            retention.expire_audio(tx, Settings(audio_retention_days=1e-9))
    if event != "expired":
        (
            client.delete(address) if event == "erased" else client.post(f"{address}/patient", json={"voice": "2"})
        ).raise_for_status()
    with api.store.write() as tx:
        assert not shadows.finish(tx, running, Answer(result=result()))
        assert [row.workings for row in tx.scalars(select(Score))] == [None, None] * (event == "expired")
