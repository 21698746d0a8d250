"""Runs a worker's jobs as Celery tasks.

The pool is `solo`, because the worker has its own child process, time limit and count of attempts. Celery's would
run a long job twice, and a job that kills its process without end.
"""

from threading import Thread

from celery import Celery

from voxscreen.broker import TASK
from voxscreen.worker.worker import Worker


def consume(app: Celery, worker: Worker) -> None:
    """Start the consumer on a thread that a shutdown does not wait for, since Redis may be frozen."""
    app.task(name=TASK, shared=False)(worker.run_next)
    app.set_default()  # where the consumer's thread looks for the task
    controller = app.WorkController(
        pool="solo", concurrency=1, without_gossip=True, without_mingle=True, without_heartbeat=True
    )
    Thread(target=controller.start, name="celery", daemon=True).start()
