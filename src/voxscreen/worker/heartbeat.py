"""A worker's heartbeat in SQL. The loop that does the work writes it, so a stuck worker falls silent."""

import socket
from contextlib import suppress
from datetime import timedelta
from time import monotonic

from voxscreen.store.errors import Unavailable
from voxscreen.store.store import Store
from voxscreen.store.tables import Heartbeat, new_id


class HeartbeatWriter:
    """Writes a change at once, and otherwise ten times in a lease."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._row = Heartbeat(worker_id=new_id(), host=socket.gethostname(), bundle=None, problem=None)
        self._due = 0.0

    def ready(self, bundle_id: str, problem: str | None = None) -> None:
        """`problem` is that of a bundle that it cannot serve."""
        self._change(bundle_id, problem)

    def not_ready(self, problem: str | None = None) -> None:
        """The last problem stands until there is another, or the worker is ready."""
        self._change(None, problem or self._row.problem)

    def beat(self) -> None:
        if monotonic() >= self._due:
            lease_s = self._store.settings.lease_s
            self._due = monotonic() + lease_s / 10
            with suppress(Unavailable), self._store.write() as tx:
                self._row.alive_until = tx.now() + timedelta(seconds=lease_s / 2)
                tx.merge(self._row)

    def _change(self, bundle_id: str | None, problem: str | None) -> None:
        if (bundle_id, problem) != (self._row.bundle, self._row.problem):
            self._row.bundle, self._row.problem, self._due = bundle_id, problem, 0
        self.beat()
