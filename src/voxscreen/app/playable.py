"""Copies of recordings as WAV, which every browser seeks in exactly.

A copy is made when it is first asked for. It is encrypted in a nameless file, under a key that is only in memory.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from threading import Lock, Thread
from time import monotonic, sleep
from uuid import UUID

from anyio import CapacityLimiter, to_thread
from sqlalchemy import select

from voxscreen.store.errors import Unavailable
from voxscreen.store.store import Store
from voxscreen.store.tables import Screening
from voxscreen.store.vault import Part, Reader, Spool, VaultFile

Decode = Callable[[VaultFile], Iterable[bytes]]

_IDLE_S = 1800
_MAX_BYTES = 2 * 2**30
_CHECK_S = 2


@dataclass
class _Copy:
    spool: Spool
    used: float = field(default_factory=monotonic)

    @property
    def part(self) -> Part:
        return self.spool.layout.parts[0]


class PlayableCopies:
    """A copy goes when its recording does, when it is not used, or to make room."""

    def __init__(self, store: Store, decode: Decode) -> None:
        self._store = store
        self._decode = decode
        self._copies: dict[UUID, _Copy] = {}
        self._lock = Lock()
        self._decoding = CapacityLimiter(1)  # three hours take half a gigabyte

    def __len__(self) -> int:
        return len(self._copies)

    async def open(self, screening_id: UUID, recording: VaultFile) -> tuple[Reader, Part]:
        """The caller closes the reader."""
        return self._open(screening_id) or await to_thread.run_sync(
            self._make, screening_id, recording, limiter=self._decoding
        )

    def _open(self, screening_id: UUID) -> tuple[Reader, Part] | None:
        with self._lock:
            if (copy := self._copies.get(screening_id)) is None:
                return None
            copy.used = monotonic()
            return copy.spool.reader(), copy.part

    def _make(self, screening_id: UUID, recording: VaultFile) -> tuple[Reader, Part]:
        if made_meanwhile := self._open(screening_id):
            return made_meanwhile
        spool = Spool(self._store.settings.data_dir)
        try:
            spool.begin("audio")
            for block in self._decode(recording):
                spool.write(block)
            spool.finish()
        except BaseException:
            spool.close()
            raise
        with self._lock:
            if not self._copies:
                Thread(target=self._tidy, name="playable", daemon=True).start()
            copy = self._copies[screening_id] = _Copy(spool)
            while len(self._copies) > 1 and sum(each.part.size for each in self._copies.values()) > _MAX_BYTES:
                self._copies.pop(min(self._copies, key=lambda each: self._copies[each].used)).spool.close()
            return spool.reader(), copy.part

    def _tidy(self) -> None:
        while True:
            sleep(_CHECK_S)
            gone = self._gone(set(self._copies))
            with self._lock:
                for screening_id, copy in list(self._copies.items()):
                    if screening_id in gone or monotonic() - copy.used > _IDLE_S:
                        self._copies.pop(screening_id).spool.close()
                if not self._copies:
                    return

    def _gone(self, ids: set[UUID]) -> set[UUID]:
        with suppress(Unavailable), self._store.read() as tx:
            return ids - set(tx.scalars(select(Screening.id).where(Screening.id.in_(ids), Screening.has_audio)))
        return ids
