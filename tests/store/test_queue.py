from concurrent.futures import ThreadPoolExecutor

from tests.support.rows import enqueue, member, row_of
from tests.support.service import RESULT, both_databases
from voxscreen.store import monitoring, queue, screenings
from voxscreen.store.screenings import Answer
from voxscreen.worker.sweeper import recover_jobs

pytestmark = both_databases
ANSWER = Answer(result=RESULT)


def claim(store, lease_s=30):
    with store.write() as tx:
        return queue.claim(tx, lease_s)


def test_racing_workers_claim_each_screening_once(store):
    ids = [enqueue(store, f"clinic {n % 3}") for n in range(24)]
    with ThreadPoolExecutor(6) as pool:
        batches = list(pool.map(lambda _: list(iter(lambda: claim(store), None)), range(6)))
    assert sorted(taken.id for batch in batches for taken in batch) == ids


def test_one_clinics_backlog_does_not_starve_another(store):
    busy = [enqueue(store, "busy") for _ in range(5)]
    first = claim(store)
    quiet = [enqueue(store, "quiet") for _ in range(2)]
    order = [first.id, *(claim(store).id for _ in range(6))]
    assert order == [busy[0], quiet[0], busy[1], quiet[1], *busy[2:]]


def test_a_worker_whose_lease_ran_out_can_no_longer_write(store):
    screening = enqueue(store)
    late = claim(store, lease_s=-1)
    recover_jobs(store)
    current = claim(store)
    with store.write() as tx:
        assert not queue.renew(tx, late, 30, stage="scoring", fraction=0.5)
        assert not queue.finish(tx, late, ANSWER, {})
        assert queue.finish(tx, current, ANSWER, {})
        assert not queue.finish(tx, current, ANSWER, {})
        assert monitoring.totals(tx, "outcomes") == {"negative": 1}
    assert row_of(store, screening).status == "done"


def test_a_renewed_lease_is_left_alone(store):
    screening = enqueue(store)
    held = claim(store, lease_s=-1)
    with store.write() as tx:
        assert queue.renew(tx, held, 30, stage="scoring", fraction=0.5)
    recover_jobs(store)
    assert row_of(store, screening).status == "running"


def test_the_third_failed_attempt_ends_the_screening_and_a_retry_starts_afresh(store):
    screening = enqueue(store)
    for _ in range(3):
        assert claim(store, lease_s=-1).id == screening
        recover_jobs(store)
    row = row_of(store, screening)
    assert (row.status, row.error) == ("failed", "All 3 attempts failed. The worker stopped answering.")
    assert claim(store) is None
    actor = member(store)
    with store.write() as tx:
        screenings.retry(tx, actor, screening)
    assert claim(store).attempt == 4


def test_handing_a_job_back_costs_it_no_attempt(store):
    screening = enqueue(store)
    for delay_s in (0, 0, 0, 0, 60):
        held = claim(store)
        with store.write() as tx:
            queue.release(tx, held, delay_s=delay_s)
    assert row_of(store, screening).status == "queued"
    assert claim(store) is None


def test_an_erased_screening_does_not_come_back_with_its_answer(store):
    screening, actor = enqueue(store), member(store)
    held = claim(store)
    with store.write() as tx:
        screenings.erase(tx, actor, screening)
    with store.write() as tx:
        assert not queue.finish(tx, held, ANSWER, {})
    assert row_of(store, screening) is None
