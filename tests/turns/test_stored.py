import math

from tests.support.rows import enqueue
from voxscreen.store import queue
from voxscreen.worker.job import run_job


def test_a_screening_stored_with_an_infinite_turn_is_listed_scored_and_erased(api, client, screener, sample):
    screening_id = enqueue(api.store, audio=sample, turns=[(0, 30), (1e308, math.inf)])
    assert str(screening_id) in client.get("/v1/screenings").raise_for_status().text
    with api.store.write() as tx:
        job = queue.job_for(tx, queue.claim(tx, 30))
    result = run_job(job, screener, api.store.blobs, lambda *_: None).result
    assert [reason.code for reason in result.reasons] == ["turns_mismatch"]
    assert client.delete(f"/v1/screenings/{screening_id}").status_code == 204
