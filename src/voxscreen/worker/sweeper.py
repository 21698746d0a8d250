"""Housekeeping. Every api and worker runs it, and any number may run at once."""

import logging
from datetime import timedelta
from threading import Event

from voxscreen.store import files, monitoring, queue, screenings, uploads, users
from voxscreen.store.store import Store

log = logging.getLogger(__name__)


def sweep(store: Store) -> None:
    """Take back the jobs of dead workers, and delete recordings that are too old or that nothing owns."""
    while True:
        with store.write() as tx:
            lost = queue.recover(tx)
        if lost is None:
            break
        log.warning("Lease expired", extra={"screening": lost.id, "attempt": lost.attempt})
    with store.write() as tx:
        monitoring.forget_dead_workers(tx)
        users.forget_expired(tx, store.settings)
        uploads.expire(tx, store.settings)
        screenings.expire_audio(tx, timedelta(days=store.settings.audio_retention_days))
    files.purge(store)


def sweep_until(stopping: Event, store: Store) -> None:
    while not stopping.wait(store.settings.lease_s / 6):
        try:
            sweep(store)
        except Exception:
            log.exception("Sweep failed")
