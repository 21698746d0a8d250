"""Whether this machine answers a few built-in clips as a bundle did when it was trained.

The features are compared as well as the logits. A logit can hide a change, because a head holds each feature within
its corpus's range, and the features also show which model is at fault.
"""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save
from torch import Tensor

from voxscreen.bundle import Bundle, SelfCheck
from voxscreen.errors import BadBundle
from voxscreen.models.audio.activity import detect_activity
from voxscreen.models.audio.cleaning import clean
from voxscreen.models.audio.decode import decode
from voxscreen.models.ensemble import FoldModel, segment_logits
from voxscreen.models.features.extractor import FeatureExtractor, SegmentFeatures
from voxscreen.models.joining import join_turns
from voxscreen.spec import SAMPLE_RATE, Spec

CLIPS = Path(__file__).with_name("check_clips")
Listen = Callable[[np.ndarray], Tensor]
"""Returns Whisper's pooled states for some samples."""

LOGIT_TOLERANCE = 0.5
WHISPER_TOLERANCE = 0.15
FEATURE_TOLERANCE = 0.01
"""These two are shares of a vector's length. docs/evidence.md has the engines' disagreement, from which all follow."""

# Fixed, so that the check does not depend on which words Whisper picks. Bundles store their answers to them.
_TEXTS = {
    "lively.opus": "On Saturday we walked to the market, and I met an old friend there!",
    "slow.opus": "Sono così stanca... non dormo più, e non so perché.",
    "degraded.opus": "Mir geht es gut. Je n'ai pas faim. 我最近睡得不好。",
}
_FILE = "self-check.safetensors"
_FRAMES = slice(0, 64, 4)


def clip_features(spec: Spec, extractor: FeatureExtractor, listen: Listen) -> list[SegmentFeatures]:
    """Take each clip through the steps that a recording takes."""
    pieces = [_prepared(CLIPS / name)[: round(spec.segment_s * SAMPLE_RATE)] for name in _TEXTS]
    states = None if spec.modality == "text" else [listen(piece) for piece in pieces]
    return extractor.extract(pieces, list(_TEXTS.values()), states)


def summarise(features: Sequence[SegmentFeatures]) -> dict[str, Tensor]:
    """Return what a bundle stores of the clips' features: (clips, width) under each name."""
    summary = {name: torch.stack([each.pooled[name] for each in features]) for name in features[0].pooled}
    frames = [each.audio[_FRAMES].flatten() for each in features if each.audio is not None]
    return summary | ({"audio": torch.stack(frames)} if frames else {})


def distances(found: Mapping[str, Tensor], stored: Mapping[str, Tensor]) -> dict[str, float]:
    """Return how far the worst clip's vector lies from the stored one, as a share of that one's length."""
    return {
        name: float(((found[name] - then).norm(dim=1) / then.norm(dim=1)).max())
        if name in found and found[name].shape == then.shape
        else np.inf
        for name, then in stored.items()
    }


def record_check(
    folder: Path, spec: Spec, models: Sequence[FoldModel], extractor: FeatureExtractor, listen: Listen
) -> SelfCheck:
    """Score the clips for the bundle that is being written to `folder`."""
    features = clip_features(spec, extractor, listen)
    (folder / _FILE).write_bytes(save(summarise(features)))
    return SelfCheck(logits=segment_logits(models, features), features=_FILE)


def check_bundle(bundle: Bundle, models: Sequence[FoldModel], extractor: FeatureExtractor, listen: Listen) -> None:
    """Raise `BadBundle` if this machine is outside a tolerance. Bundles before format 3 have nothing to compare."""
    if (stored := bundle.contents.self_check) is None:
        return
    features = clip_features(bundle.spec, extractor, listen)
    for name, distance in distances(summarise(features), load_file(bundle.folder / stored.features)).items():
        if not distance <= (tolerance := WHISPER_TOLERANCE if name in ("whisper", "clinical") else FEATURE_TOLERANCE):
            by = f"by {distance:.1%}, where {tolerance:.0%} is allowed" if np.isfinite(distance) else "altogether"
            raise _refusal(bundle, f"the `{name}` features differ {by}. {_advice(name, bundle.spec)}")
    shift = np.abs(np.subtract(segment_logits(models, features), stored.logits)).max() / stored.scale
    if not shift <= LOGIT_TOLERANCE:
        raise _refusal(
            bundle,
            f"a logit differs by {shift:.2f}, where {LOGIT_TOLERANCE:g} is allowed. "
            "Use the VOXSCREEN_DEVICE and VOXSCREEN_WHISPER_ENGINE that training used, or train on this machine.",
        )


def _prepared(path: Path) -> np.ndarray:
    with path.open("rb") as file:
        audio = clean(decode([file], max_s=60))
    joined = join_turns(audio.samples, [(0, audio.seconds)], detect_activity(audio.samples).spans)
    return joined.samples.astype(np.float32)


def _advice(name: str, spec: Spec) -> str:
    models = {"whisper": spec.whisper_model, "text": spec.text_model, "audio": spec.audio_model}
    if model := (models | {"clinical": spec.clinical_encoder}).get(name):
        return f"The files of {model.name} here, its tokenizer included, must be those that training used."
    return "The mel settings or the libraries are not those that training used. Install with constraints.txt."


def _refusal(bundle: Bundle, cause: str) -> BadBundle:
    return BadBundle(
        f"The bundle {bundle.id} fails its self-check, so it does not score on this machine. "
        f"Compared with when it was trained, {cause}"
    )
