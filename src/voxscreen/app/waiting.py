"""Long-polls. All that are waiting share one query, and none holds a thread or a database connection."""

import asyncio
from contextlib import suppress
from threading import Event
from uuid import UUID

from anyio import to_thread

from voxscreen.store import screenings
from voxscreen.store.errors import Unavailable
from voxscreen.store.store import Store

_INTERVAL_S = 0.04
_INTERVAL_PER_WAITER_S = 0.0005  # the query grows with their number, so its share of the time stays level


class Waiters:
    """Setting `stopping` lets them all go, so that they do not hold up a shutdown."""

    def __init__(self, store: Store, stopping: Event) -> None:
        self._store = store
        self._stopping = stopping
        self._waiting: dict[asyncio.Event, UUID] = {}
        self._watcher: asyncio.Task[None] | None = None

    def __len__(self) -> int:
        return len(self._waiting)

    async def wait(self, screening_id: UUID, timeout_s: float) -> None:
        """Return when the screening is neither queued nor running, or the time is up."""
        settled = asyncio.Event()
        self._waiting[settled] = screening_id
        if self._watcher is None or self._watcher.done():
            self._watcher = asyncio.create_task(self._watch())
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(settled.wait(), timeout_s)
        finally:
            del self._waiting[settled]

    async def _watch(self) -> None:
        while self._waiting:
            await asyncio.sleep(_INTERVAL_S + _INTERVAL_PER_WAITER_S * len(self._waiting))
            waiting = dict(self._waiting)
            unfinished = await to_thread.run_sync(self._unfinished, set(waiting.values()))
            for settled, screening_id in waiting.items():
                if screening_id not in unfinished or self._stopping.is_set():
                    settled.set()

    def _unfinished(self, ids: set[UUID]) -> set[UUID]:
        try:
            with self._store.read() as tx:
                return screenings.unfinished(tx, ids)
        except Unavailable:
            return ids
