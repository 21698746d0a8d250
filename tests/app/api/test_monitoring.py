import json
import logging

from prometheus_client.parser import text_string_to_metric_families

from tests.support.service import both_databases
from voxscreen.logs import JsonFormatter
from voxscreen.store import screenings
from voxscreen.worker.heartbeat import HeartbeatWriter


def samples(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {(sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples}


def test_ready_means_a_living_worker_with_loaded_models(api, client):
    heartbeat, answers = HeartbeatWriter(api.store), []
    for change in (heartbeat.beat, lambda: heartbeat.ready("bundle"), heartbeat.not_ready):
        change()
        answers.append(client.get("/readyz").status_code)
    assert answers == [503, 200, 503]
    assert client.get("/healthz").status_code == 200


@both_databases
def test_metrics_show_the_queue_the_stages_and_the_outcomes(api, client):
    erased = client.submit(b"audio")
    client.submit(b"audio")
    api.finish()
    client.delete(erased)
    found = samples(client)
    assert found["voxscreen_screenings", "queued"] == found["voxscreen_outcomes_total", "negative"] == 1
    assert found["voxscreen_queue_age_seconds",] > 0
    assert (found["voxscreen_stage_seconds_count", "scoring"], found["voxscreen_stage_seconds_sum", "scoring"]) == (
        1,
        2,
    )
    assert found["voxscreen_http_seconds_count", "DELETE", "/v1/screenings/{screening_id}", "204"] == 1


def test_an_unforeseen_error_shows_its_text_neither_in_the_answer_nor_in_the_log(client, monkeypatch, caplog):
    def choke(*_, patient_ref, **__):
        raise ValueError(f"cannot handle {patient_ref}")

    monkeypatch.setattr(screenings, "search", choke)
    caplog.handler.setFormatter(JsonFormatter())
    caplog.set_level(logging.INFO, "voxscreen")
    response = client.get("/v1/screenings", params={"patient_ref": "private"})
    logged = json.loads(caplog.text.splitlines()[0])
    assert (response.status_code, logged["error"]) == (500, "ValueError")
    assert logged["request_id"] == response.json()["request_id"]
    assert "private" not in response.text + caplog.text
