"""Which bundles a worker keeps in its scoring process, and which have failed to load."""

import logging
from collections.abc import Callable, Iterator, Sequence
from time import monotonic

from voxscreen.settings import Settings
from voxscreen.store.jobs import BundleSource
from voxscreen.worker.messages import Failure, Load, Ready
from voxscreen.worker.scoring_process import ScoringProcess

log = logging.getLogger(__name__)

Listen = Callable[[ScoringProcess], Iterator[object]]

_FIRST_RETRY_S, _LAST_RETRY_S = 10, 300


class Shelf:
    """It holds at most `loaded_bundles`. The one that was used longest ago makes room."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._process: ScoringProcess | None = None
        self._loaded: dict[BundleSource, str] = {}
        self._failed: dict[BundleSource, tuple[str, float, float]] = {}  # why, until when, and for how long

    @property
    def process(self) -> ScoringProcess:
        if self._process is None:
            self._process = ScoringProcess(self._settings)
        return self._process

    @property
    def loaded(self) -> dict[BundleSource, str]:
        """Each one's id, the least recently used first."""
        if self._process and not self._process.alive:
            self.clear()
        return self._loaded

    @property
    def problem(self) -> str | None:
        return next((reason for reason, _, _ in self._failed.values()), None)

    def resting(self) -> set[BundleSource]:
        """Those that failed to load too lately to try again."""
        return {source for source, (_, until, _) in self._failed.items() if monotonic() < until}

    def keep_only(self, wanted: Sequence[BundleSource], listen: Listen) -> None:
        self._failed = {source: failure for source, failure in self._failed.items() if source in wanted}
        if any(source not in wanted for source in self.loaded):
            self._ask(Load(None, [source for source in self._loaded if source in wanted]), listen)

    def fetch(self, source: BundleSource, listen: Listen) -> bool:
        """Load it if it is not here. False if that fails."""
        if source in self.loaded:
            self._loaded[source] = self._loaded.pop(source)
            return True
        if source in self.resting():
            return False
        kept = list(self._loaded)[::-1][: self._settings.loaded_bundles - 1]
        answer = self._ask(Load(source, kept), listen)
        if isinstance(answer, Ready):
            log.info("Models loaded", extra={"bundle": answer.bundle_id})
            self._loaded[source] = answer.bundle_id
            self._failed.pop(source, None)
        elif answer:  # trying again holds up the bundles that do work, if there are any
            pause_s = (
                min(2 * self._failed[source][2], _LAST_RETRY_S) if source in self._failed and kept else _FIRST_RETRY_S
            )
            self._failed[source] = (answer.reason, monotonic() + pause_s, pause_s)
        return isinstance(answer, Ready)

    def clear(self) -> None:
        if self._process:
            self._process.kill()
        self._process, self._loaded = None, {}

    def _ask(self, load: Load, listen: Listen) -> Ready | Failure | None:
        """None if the worker is stopping."""
        self._loaded = {source: id_ for source, id_ in self._loaded.items() if source in load.keep}
        self.process.send(load)
        answer = next((each for each in listen(self.process) if isinstance(each, Ready | Failure)), None)
        if answer is None or (isinstance(answer, Failure) and (answer.kind == "crash" or not self._loaded)):
            self.clear()
        return answer
