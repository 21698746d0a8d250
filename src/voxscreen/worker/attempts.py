"""One attempt at a job, of either queue. The worker runs both alike, and only the bookkeeping differs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from voxscreen.store import queue, shadows
from voxscreen.store.database import Transaction
from voxscreen.store.jobs import Job
from voxscreen.store.screenings import Answer
from voxscreen.worker.messages import Progress

_SHADOW_RETRY_S = 60


@dataclass(frozen=True)
class LiveAttempt:
    claim: queue.Claim
    patience_s: ClassVar[float] = 5  # for a cancelled job to stop, before its process is replaced

    @property
    def about(self) -> dict[str, object]:
        return {"screening": self.claim.id, "attempt": self.claim.attempt}

    def job(self, tx: Transaction) -> Job | None:
        return queue.job_for(tx, self.claim)

    def renew(self, tx: Transaction, lease_s: float, progress: Progress) -> bool:
        return queue.renew(tx, self.claim, lease_s, stage=progress.stage, fraction=progress.fraction)

    def finish(self, tx: Transaction, answer: Answer, seconds: Mapping[str, float]) -> bool:
        return queue.finish(tx, self.claim, answer, seconds)

    def fail(self, tx: Transaction, reason: str) -> None:
        queue.fail(tx, self.claim, reason)

    def release(self, tx: Transaction, delay_s: float) -> None:
        queue.release(tx, self.claim, delay_s=delay_s)


@dataclass(frozen=True)
class ShadowAttempt:
    claim: shadows.ShadowClaim
    patience_s: ClassVar[float] = 20  # longer, since the screening that it gives way to needs the same models

    @property
    def about(self) -> dict[str, object]:
        return {"shadow_job": self.claim.id, "attempt": self.claim.attempt}

    def job(self, tx: Transaction) -> Job | None:
        return shadows.job_for(tx, self.claim)

    def renew(self, tx: Transaction, lease_s: float, progress: Progress) -> bool:
        return shadows.renew(tx, self.claim, lease_s)

    def finish(self, tx: Transaction, answer: Answer, seconds: Mapping[str, float]) -> bool:
        return shadows.finish(tx, self.claim, answer)

    def fail(self, tx: Transaction, reason: str) -> None:
        shadows.release(tx, self.claim, delay_s=_SHADOW_RETRY_S, failed=True)

    def release(self, tx: Transaction, delay_s: float) -> None:
        shadows.release(tx, self.claim, delay_s=delay_s)


Attempt = LiveAttempt | ShadowAttempt
