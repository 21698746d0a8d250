"""Claims screenings one at a time, has the scoring process run them, and records how each ended."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from threading import Event, Lock
from time import monotonic, sleep

from voxscreen.store import queue
from voxscreen.store.database import Transaction
from voxscreen.store.errors import Damaged, Unavailable
from voxscreen.store.queue import Claim
from voxscreen.store.screenings import Answer
from voxscreen.store.store import Store, check_key
from voxscreen.worker.heartbeat import HeartbeatWriter
from voxscreen.worker.messages import BundleSource, Cancel, Failure, Progress, Ready
from voxscreen.worker.scoring_process import ScoringProcess

log = logging.getLogger(__name__)

_POLL_S = 1  # finds the jobs whose wake-up was lost
_TICK_S = 0.25
_RETRY_S = 5
_LOAD_TIMEOUT_S = 3600  # loading may have to download gigabytes


class Worker:
    """Setting `stopping` drains it: the job in hand gets `drain_s` to end, and is then handed back."""

    def __init__(self, store: Store, fallback: Path, stopping: Event) -> None:
        """`fallback` is the bundle to use while none is active."""
        self._store = store
        self._settings = store.settings
        self._fallback = fallback
        self._stopping = stopping
        self._woken = Event()
        self._busy = Lock()
        self._process: ScoringProcess | None = None
        self._heartbeat = HeartbeatWriter(store)
        self._failed_load: tuple[BundleSource | None, float] = (None, 0)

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
        """Load the active bundle if it is new, or else run one job. False if there was nothing to do."""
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
            source = BundleSource.serving(tx, self._fallback)
        if not (self._process and self._process.alive and self._process.source == source):
            return self._load(source)
        self._heartbeat.ready(self._process.bundle_id)
        with self._store.write() as tx:
            claim = queue.claim(tx, self._settings.lease_s)
        if claim:
            try:
                self._attempt(self._process, claim)
            except Exception:
                self._drop_process()  # it may still answer, and the answer must not be taken for the next job's
                raise
        return claim is not None

    def _load(self, source: BundleSource) -> bool:
        failed, retry_at = self._failed_load
        if source == failed and monotonic() < retry_at:
            self._heartbeat.beat()
            return False
        self._drop_process()
        self._process = ScoringProcess(self._settings, source)
        for message in self._listen(self._process, timeout_s=_LOAD_TIMEOUT_S, drain_s=0):
            if isinstance(message, Ready):
                log.info("Models loaded", extra={"bundle": message.bundle_id})
                self._process.bundle_id = message.bundle_id
                return True
            if isinstance(message, Failure):
                self._heartbeat.not_ready(message.reason)
                break
        self._drop_process()
        self._failed_load = (source, monotonic() + 2 * _RETRY_S)
        return False

    def _attempt(self, process: ScoringProcess, claim: Claim) -> None:
        seconds: dict[str, float] = defaultdict(float)
        about = {"screening": claim.id, "attempt": claim.attempt}
        log.info("Attempt started", extra=about)
        end = self._score(process, claim, seconds)
        if isinstance(end, Answer):
            kept = self._insist(lambda tx: queue.finish(tx, claim, end, seconds))
            log.info("Scored" if kept else "Answer dropped: the claim had ended", extra=about | {"seconds": seconds})
        elif isinstance(end, Failure):
            log.warning("Attempt failed", extra=about | {"reason": end.reason})
            if end.kind == "crash":
                self._drop_process()
            if end.kind == "outage":
                self._insist(lambda tx: queue.release(tx, claim, delay_s=_RETRY_S))
                sleep(_POLL_S)  # or it would rush through the queue, putting off jobs that other workers can run
            else:
                self._insist(lambda tx: queue.fail(tx, claim, end.reason))
        else:
            log.info("Attempt given up", extra=about)
            self._insist(lambda tx: queue.release(tx, claim, delay_s=0))

    def _score(self, process: ScoringProcess, claim: Claim, seconds: dict[str, float]) -> Answer | Failure | None:
        """Follow the job to its end, adding up the `seconds` of each stage. None if it was erased or handed back."""
        try:
            with self._store.read() as tx:
                job = queue.job_for(tx, claim)
        except (Damaged, Unavailable) as error:
            return Failure.of(error)
        if job is None:
            return None
        process.send(job)
        progress = shown = Progress()
        renewed = heard = monotonic()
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
                with suppress(Unavailable):
                    self._renew(process, claim, progress)
        return None

    def _renew(self, process: ScoringProcess, claim: Claim, progress: Progress) -> None:
        with self._store.write() as tx:
            if not queue.renew(tx, claim, self._settings.lease_s, stage=progress.stage, fraction=progress.fraction):
                process.send(Cancel())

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
        if self._process:
            self._process.kill()
            self._process = None
        self._heartbeat.not_ready()
