"""A worker that cannot score. Workers that can are tested in tests/service."""

from threading import Event

from tests.support.rows import enqueue, row_of
from voxscreen import demo
from voxscreen.store import monitoring
from voxscreen.store.audit import Actor
from voxscreen.store.rotation import rotate
from voxscreen.worker.worker import Worker


def heartbeat(store):
    with store.read() as tx:
        (only,) = monitoring.living_workers(tx)
    return only


def test_a_worker_whose_bundle_does_not_load_says_why_and_leaves_the_queue_alone(store, tmp_path):
    screening, worker = enqueue(store), Worker(store, tmp_path, Event())
    assert not worker.run_next()
    assert (heartbeat(store).bundle, row_of(store, screening).attempt) == (None, 0)
    assert "is not a bundle" in heartbeat(store).problem


def test_a_worker_that_lacks_the_new_master_key_says_so_and_leaves_the_queue_alone(open_store, store):
    screening, worker, elsewhere = enqueue(store), Worker(store, demo.BUNDLE, Event()), open_store()
    elsewhere.keyring.path(rotate(elsewhere, Actor("test")).key_id).unlink()
    assert not worker.run_next()
    assert (heartbeat(store).bundle, row_of(store, screening).attempt) == (None, 0)
    assert "master key" in heartbeat(store).problem
