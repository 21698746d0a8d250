"""What a worker and its scoring process tell each other, besides the `Job` and its `Answer`."""

from dataclasses import dataclass
from typing import Literal, Self

from voxscreen.errors import VoxscreenError
from voxscreen.result import Reason
from voxscreen.store.errors import Unavailable
from voxscreen.store.jobs import BundleSource
from voxscreen.store.vault import VaultFile


@dataclass(frozen=True)
class Load:
    """Asks for a bundle to be loaded, once all but those in `keep` have been dropped."""

    source: BundleSource | None
    keep: list[BundleSource]


@dataclass(frozen=True)
class VoiceSample:
    """A recording that a clinician wants to enrol."""

    file: VaultFile


@dataclass(frozen=True)
class Verdict:
    """What is wrong with a `VoiceSample`, if anything."""

    flaw: Reason | None


@dataclass(frozen=True)
class Ready:
    """The models are loaded and have run once."""

    bundle_id: str


@dataclass(frozen=True)
class Progress:
    stage: str | None = None
    fraction: float = 0


@dataclass(frozen=True)
class Failure:
    """`reason` is shown to the clinic. After a crash the process is replaced; the last two kinds cost no attempt."""

    kind: Literal["crash", "damage", "outage", "no_model"]
    reason: str

    @classmethod
    def of(cls, error: Exception) -> Self:
        if isinstance(error, VoxscreenError):
            return cls("outage" if isinstance(error, Unavailable) else "damage", str(error))
        return cls("crash", f"There was an internal error ({type(error).__name__}); the worker's log has its stack.")


class Cancel(Exception):
    """Asks the scoring process to drop its job; raised there to do so; and sent back when it has."""
