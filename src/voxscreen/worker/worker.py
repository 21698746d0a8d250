"""Claims jobs one at a time, screenings before shadow scores, and records how each ended."""

import logging
import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from threading import Event, Lock
from time import monotonic, sleep

from voxscreen.store import jobs, queue, shadows
from voxscreen.store.database import Transaction
from voxscreen.store.errors import Damaged, Unavailable
from voxscreen.store.jobs import BundleSource
from voxscreen.store.screenings import Answer
from voxscreen.store.store import Store, check_key
from voxscreen.store.tables import NO_MODEL
from voxscreen.worker.attempts import Attempt, LiveAttempt, ShadowAttempt
from voxscreen.worker.heartbeat import HeartbeatWriter
from voxscreen.worker.messages import Cancel, Failure, Progress
from voxscreen.worker.scoring_process import ScoringProcess
from voxscreen.worker.shelf import Shelf

log = logging.getLogger(__name__)

_POLL_S = 1  # finds the jobs whose wake-up was lost
_TICK_S = 0.25
_RETRY_S = 5
_LOAD_TIMEOUT_S = 3600  # loading may have to download gigabytes


class Worker:
    """Setting `stopping` drains it: the job in hand gets `drain_s` to end, and is then handed back."""

    def __init__(self, store: Store, fallback: Path, stopping: Event) -> None:
        """`fallback` is the demo bundle, which answers where there is neither a language nor an active bundle."""
        self._store = store
        self._settings = store.settings
        self._demo = fallback
        self._stopping = stopping
        self._woken = Event()
        self._busy = Lock()
        self._shelf = Shelf(store.settings)
        self._heartbeat = HeartbeatWriter(store)

    def wake(self) -> None:
        self._woken.set()

    def run(self) -> None:
        """Work until told to stop."""
        while not self._stopping.is_set():
            self._woken.clear()
            if not self.run_next():
                self._woken.wait(_POLL_S)
        with self._busy:
            self._drop_process()
        log.info("Worker stopped")

    def run_next(self) -> bool:
        """Load an active bundle if it is new, or else run one job. False if there was nothing to do."""
        with self._busy:
            try:
                return not self._stopping.is_set() and self._step()
            except Exception as error:
                log.exception("The worker cannot take a job")
                self._heartbeat.not_ready(Failure.of(error).reason)
                return False

    def _step(self) -> bool:
        with self._store.read() as tx:
            check_key(tx)
            serving = jobs.serving(tx, self._demo)
            wanted = jobs.at_work(tx, self._demo)
        shelf = self._shelf
        shelf.keep_only([*wanted, jobs.COLLECTOR], self._await_load)
        absent = [source for source in serving if source not in shelf.loaded and source not in shelf.resting()]
        ready = [bundle_id for source, bundle_id in shelf.loaded.items() if source in serving]
        if absent and len(shelf.loaded) < self._settings.loaded_bundles:
            self._report(ready)
            fetched = shelf.fetch(absent[0], self._await_load)
            self._report([bundle_id for source, bundle_id in shelf.loaded.items() if source in serving])
            return fetched
        if not self._report(ready or ([NO_MODEL] if absent else [])):
            return False
        if (attempt := self._claim()) is not None:
            try:
                self._attempt(attempt)
            except Exception:
                self._drop_process()  # it may still answer, and the answer must not be taken for the next job's
                raise
        return attempt is not None

    def _report(self, ready: list[str]) -> bool:
        if ready:
            self._heartbeat.ready(ready[-1], self._shelf.problem)
        else:
            self._heartbeat.not_ready(self._shelf.problem)
        return bool(ready)

    def _claim(self) -> Attempt | None:
        with self._store.write() as tx:
            if live := queue.claim(tx, self._settings.lease_s):
                return LiveAttempt(live)
            shadow = shadows.claim(tx, self._settings.lease_s, [source.key for source in self._shelf.resting()])
            return ShadowAttempt(shadow) if shadow else None

    def _await_load(self, process: ScoringProcess, attempt: Attempt | None = None) -> Iterator[object]:
        """The `attempt` that waits for the bundle keeps its lease."""
        renewed = monotonic()
        for message in self._listen(process, timeout_s=_LOAD_TIMEOUT_S, drain_s=0):
            if attempt and monotonic() - renewed > self._settings.lease_s / 10:
                renewed = monotonic()
                self._renew(attempt, Progress())
            yield message

    def _attempt(self, attempt: Attempt) -> None:
        seconds: dict[str, float] = defaultdict(float)
        about = attempt.about
        log.info("Attempt started", extra=about)
        end = self._score(attempt, seconds)
        if isinstance(end, Answer):
            kept = self._insist(lambda tx: attempt.finish(tx, end, seconds))
            log.info("Scored" if kept else "Answer dropped: the claim had ended", extra=about | {"seconds": seconds})
        elif isinstance(end, Failure):
            log.warning("Attempt failed", extra=about | {"reason": end.reason})
            if end.kind == "crash":
                self._drop_process()
            if end.kind == "no_model":
                self._insist(lambda tx: attempt.release(tx, 6 * _RETRY_S))
            elif end.kind == "outage":
                self._insist(lambda tx: attempt.release(tx, _RETRY_S))
                sleep(_POLL_S)  # or it would rush through the queue, putting off jobs that other workers can run
            else:
                self._insist(lambda tx: attempt.fail(tx, end.reason))
        else:
            log.info("Attempt given up", extra=about)
            self._insist(lambda tx: attempt.release(tx, 0))

    def _score(self, attempt: Attempt, seconds: dict[str, float]) -> Answer | Failure | None:
        """Follow the job to its end, adding up the `seconds` of each stage. None if it was erased or handed back."""
        try:
            with self._store.read() as tx:
                job = attempt.job(tx)
        except (Damaged, Unavailable) as error:
            return Failure.of(error)
        if job is None:
            return None
        source = job.source or BundleSource.folder(self._demo)
        if not self._shelf.fetch(source, partial(self._await_load, attempt=attempt)):
            return None if self._stopping.is_set() else Failure("no_model", "Its bundle does not load on this worker.")
        self._shelf.process.send(replace(job, source=source))
        return self._follow(self._shelf.process, attempt, seconds)

    def _follow(self, process: ScoringProcess, attempt: Attempt, seconds: dict[str, float]) -> Answer | Failure | None:
        progress = shown = Progress()
        renewed = heard = monotonic()
        deadline = math.inf
        for message in self._listen(process, timeout_s=self._settings.job_timeout_s, drain_s=self._settings.drain_s):
            if progress.stage:
                seconds[progress.stage] += monotonic() - heard
            heard = monotonic()
            if isinstance(message, Answer | Failure | Cancel):
                return None if isinstance(message, Cancel) else message
            if isinstance(message, Progress):
                progress = message
            if heard - renewed > (_TICK_S if progress != shown else self._settings.lease_s / 10):
                shown, renewed = progress, heard
                if deadline == math.inf and not self._renew(attempt, progress):
                    process.send(Cancel())
                    deadline = heard + attempt.patience_s
            if heard > deadline:  # it looks for a cancellation only between steps, and one step can take minutes
                self._drop_process()
                break
        return None

    def _renew(self, attempt: Attempt, progress: Progress) -> bool:
        """False if the attempt is to end. While the database is away, it goes on."""
        with suppress(Unavailable), self._store.write() as tx:
            return attempt.renew(tx, self._settings.lease_s, progress)
        return True

    def _listen(self, process: ScoringProcess, *, timeout_s: float, drain_s: float) -> Iterator[object]:
        """Yield the process's messages, and None at each tick without one. Ends once a shutdown may wait no longer."""
        heard = running = monotonic()
        while not (self._stopping.is_set() and monotonic() - running >= drain_s):
            if not self._stopping.is_set():
                running = monotonic()
            if (message := process.receive(_TICK_S)) is not None:
                heard = monotonic()
            elif monotonic() - heard > timeout_s:
                message = Failure("crash", f"Scoring made no progress for {timeout_s:g} s.")
            yield message
            self._heartbeat.beat()

    def _insist(self, change: Callable[[Transaction], bool | None]) -> bool | None:
        """Make `change` even if the database is away for a while. Repeating it is safe: the claim guards it."""
        while True:
            try:
                with self._store.write() as tx:
                    return change(tx)
            except Unavailable:
                if self._stopping.is_set():
                    raise
                log.exception("Cannot record the attempt yet")
                sleep(_POLL_S)

    def _drop_process(self) -> None:
        self._shelf.clear()
        self._heartbeat.not_ready()
