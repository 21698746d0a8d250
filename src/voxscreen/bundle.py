"""A trained model on disk: a flat folder of safetensors and JSON that describes and verifies itself."""

import hashlib
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from voxscreen.errors import BadBundle
from voxscreen.estimates import Estimate, beats_chance, shown_useless
from voxscreen.result import Caution, Outcome
from voxscreen.settings import ScoringSettings
from voxscreen.spec import WIDE_BAND_HZ, Architecture, Frozen, Spec

FORMAT = 4
CONTENTS = "bundle.json"
CHECKSUMS = "checksums.json"
MODEL_CARD = "model-card.md"
_PLAIN_NAME = re.compile(r"\w[\w.-]*", re.ASCII)


class Thresholds(Frozen):
    """Mean logits up to `negative` are negative, those above `positive` are positive, and the rest indeterminate."""

    negative: float = 0
    positive: float = 0

    def decide(self, mean_logit: float, *, familiar: bool = True) -> Outcome:
        if not familiar:
            return "indeterminate"
        if mean_logit <= self.negative:
            return "negative"
        return "positive" if mean_logit > self.positive else "indeterminate"


class Widths(Frozen):
    """The sizes of the features that a model was fitted on."""

    sequences: dict[str, int]
    pooled: dict[str, int]


class Evaluation(BaseModel, frozen=True):
    """The figures that earned a bundle, from speakers whom the scoring fold had not seen."""

    speakers: int
    positives: int
    pooled: dict[str, float]
    intervals: dict[str, tuple[float, float]] = Field(description="95% intervals of the figures in `pooled`.")

    @property
    def beats_chance(self) -> bool:
        return beats_chance(self.intervals["auc"][0])

    @property
    def estimates(self) -> dict[str, Estimate]:
        return {name: Estimate(self.pooled[name], *ends) for name, ends in self.intervals.items()}


class OutsideEvaluation(Evaluation, frozen=True):
    """What `evaluate` found on another corpus. It lies beside a bundle's own files, and does not change its id."""

    bundle: str
    corpus: str = Field(description="A digest, so that a repeated evaluation replaces the earlier one.")

    @property
    def shown_useless(self) -> bool:
        return shown_useless(self.intervals["auc"][1])

    @property
    def file_name(self) -> str:
        return f"evaluation-{self.corpus}.json"


class SelfCheck(Frozen):
    """How the bundle answered the built-in clips when it was trained."""

    logits: list[float]
    features: str = Field(description="The safetensors file with the clips' features.")
    scale: float = Field(default=1, description="By how much refitting has stretched the logits. From format 4.")


class FamiliarRange(Frozen):
    """Where the corpus lies, for each kind of feature."""

    limits: dict[str, float] = Field(description="Speech at a greater distance is unfamiliar.")
    moments: str = Field(description="The safetensors file with each feature's mean and deviation.")


class Description(BaseModel, frozen=True):
    """What a bundle says of itself. The service keeps a copy in its database."""

    format: int = FORMAT
    demo: bool
    spec: Spec
    architecture: Architecture
    thresholds: Thresholds
    evaluation: Evaluation
    min_bandwidth_hz: float | None = Field(default=None, description="Narrower speech is refused. From format 3.")
    training: dict[str, Any] = Field(description="For the reader only: the recipe, the corpus and its terms of use.")

    @property
    def forced(self) -> bool:
        """Whether it serves only with --force: its evaluation does not show that it beats chance."""
        return not (self.demo or self.evaluation.beats_chance)

    @property
    def warnings(self) -> list[Caution]:
        """Those of its training run. A bundle from before release 0.6.0 has their texts, but no codes."""
        uncoded = [{"code": "other", "message": text} for text in self.training.get("warnings", [])]
        return [Caution(**each) for each in self.training.get("cautions", uncoded)]


class Contents(Description, frozen=True):
    """What bundle.json holds."""

    widths: Widths
    weights: list[str] = Field(min_length=1, description="One safetensors file for each fold.")
    seen: list[str] = Field(description="Short digests of the speakers' data, by which `evaluate` notices an overlap.")
    self_check: SelfCheck | None = Field(default=None, description="From format 3.")
    familiar_range: FamiliarRange | None = Field(default=None, description="From format 3.")

    @property
    def files(self) -> list[str]:
        """The files that scoring reads."""
        checks = [self.self_check.features] if self.self_check else []
        return [CONTENTS, *self.weights, *checks, *([self.familiar_range.moments] if self.familiar_range else [])]


@dataclass(frozen=True)
class Bundle:
    """A bundle whose files have been verified."""

    folder: Path
    id: str
    files: list[str]
    contents: Contents

    @property
    def spec(self) -> Spec:
        return self.contents.spec

    @property
    def demo(self) -> bool:
        return self.contents.demo

    @property
    def forced(self) -> bool:
        return self.contents.forced

    def min_bandwidth_hz(self, settings: ScoringSettings) -> float:
        """The setting counts only for a bundle that is too old to say."""
        choices = (self.contents.min_bandwidth_hz, settings.min_bandwidth_hz, WIDE_BAND_HZ)
        return next(hz for hz in choices if hz is not None)

    def decide(self, mean_logit: float, *, familiar: bool = True) -> Outcome:
        return "demo_only" if self.demo else self.contents.thresholds.decide(mean_logit, familiar=familiar)


def read_bundle(folder: Path) -> Bundle:
    """Verify the format and every checksum. Files that the bundle does not list are ignored."""
    if not (folder / CONTENTS).is_file():
        raise BadBundle(
            f"{folder} is not a bundle: it has no {CONTENTS}. `voxscreen train --out DIR` writes DIR/bundle."
        )
    try:
        return _read(folder)
    except OSError as error:
        raise BadBundle(f"The bundle {folder} is incomplete: {error.filename}: {error.strerror}.") from error
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise BadBundle(f"The bundle {folder} is damaged: {CONTENTS} or {CHECKSUMS} is malformed.") from error


def read_evaluations(folder: Path, bundle_id: str) -> list[OutsideEvaluation]:
    """Those of this bundle that `evaluate` has left in `folder`."""
    found = []
    for path in sorted(folder.glob("evaluation-*.json")):
        try:
            found.append(OutsideEvaluation.model_validate_json(path.read_bytes()))
        except (OSError, ValueError) as error:
            raise BadBundle(f"{path} is damaged. Run `voxscreen evaluate` again, or delete it.") from error
    return [each for each in found if each.bundle == bundle_id]


def seal_bundle(folder: Path, contents: Contents) -> Bundle:
    """Describe and checksum the weights and model card that are already in `folder`."""
    (folder / CONTENTS).write_text(contents.model_dump_json(indent=1) + "\n", encoding="utf-8", newline="\n")
    checksums = {name: _checksum(folder / name) for name in (MODEL_CARD, *contents.files)}
    (folder / CHECKSUMS).write_text(json.dumps(checksums, indent=1) + "\n", encoding="utf-8")
    return read_bundle(folder)


def _read(folder: Path) -> Bundle:
    described = json.loads((folder / CONTENTS).read_bytes())
    if described["format"] > FORMAT:
        raise BadBundle(
            f"The bundle {folder} has format {described['format']}, from a later release. Upgrade voxscreen."
        )
    checksums = json.loads((folder / CHECKSUMS).read_bytes())
    contents = Contents.model_validate(described)
    for name in sorted({*contents.files, *checksums}):
        if not _PLAIN_NAME.fullmatch(name) or _checksum(folder / name) != checksums.get(name):
            raise BadBundle(f"The bundle {folder} is damaged: {name} does not match its checksum. Copy it again.")
    digest = hashlib.sha256(json.dumps(checksums, sort_keys=True).encode()).hexdigest()
    return Bundle(folder, digest[:16], [*checksums, CHECKSUMS], contents)


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
