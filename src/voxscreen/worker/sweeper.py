"""Housekeeping. Every api and worker runs it, and any number may run at once."""

import logging
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial
from threading import Event

from voxscreen.store import files, monitoring, queue, retention, sessions, uploads
from voxscreen.store.store import Store

log = logging.getLogger(__name__)

_MOST_AT_ONCE = 200


def sweep(store: Store) -> None:
    """Delete what is too old, and the files that nothing owns."""
    store.remove(partial(uploads.expire, settings=store.settings))
    try:
        for expire in (retention.expire_audio, retention.expire_result, retention.expire_transcript):
            for _ in range(_MOST_AT_ONCE):
                if not store.remove(partial(expire, settings=store.settings)):
                    break
    finally:
        files.purge(store)
    store.reserve.fill()
    with store.write() as tx:
        monitoring.forget_dead_workers(tx)
        sessions.forget_expired(tx, store.settings)


def recover_jobs(store: Store) -> None:
    """Take back the jobs of dead workers."""
    while True:
        with store.write() as tx:
            lost = queue.recover(tx)
        if lost is None:
            break
        log.warning("Lease expired", extra={"screening": lost.id, "attempt": lost.attempt})


class LeaseWatch:
    """A worker is not dead because the database was away. So a lease ends only if it has been answering for a while."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._lease = timedelta(seconds=store.settings.lease_s)
        self._answered: datetime | None = None
        self._steady_since: datetime | None = None

    def look(self) -> None:
        before, self._answered = self._answered, None
        with self._store.write() as tx:
            now = monitoring.touch(tx)
        if before is None or self._steady_since is None or abs(now - before) > self._lease / 2:
            self._steady_since = now
        self._answered = now
        if now - self._steady_since >= self._lease / 2:
            recover_jobs(self._store)


def repeat(act: Callable[[], None], stopping: Event, pause_s: float) -> None:
    while not stopping.wait(pause_s):
        try:
            act()
        except Exception:
            log.exception("Sweep failed")
