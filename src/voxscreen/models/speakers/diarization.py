"""Who speaks when. `diarize` is the one entry point."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from voxscreen import timeline
from voxscreen.models.audio.frames import FRAME_S, Mask, Samples, to_spans
from voxscreen.models.speakers.clustering import Windows, cluster, similarities
from voxscreen.models.speakers.embedding import Embeddings, Encoder, unit
from voxscreen.models.speakers.segmentation import Segmentation, segment
from voxscreen.result import Span
from voxscreen.spec import SAMPLE_RATE

_TELLING_OVERLAP = 0.01  # as a share of the speech; one person in an echoing room shows less
_MARGIN = 0.3  # of a voice's usual lead. Speech that is less clearly theirs is nobody's
_PRIOR_FRAMES = 3
_LEAD_WEIGHT = 0.3
_DOUBT = 0.1  # taking the clinician for a lone patient is worse than asking
_LEAST_LEAD = 0.05


@dataclass(frozen=True)
class Diarization:
    """The voices in a recording, in the order in which they first speak. No turn holds overlapped speech."""

    turns: list[list[Span]]
    alone: bool
    """Whether nothing points to a second person. There can be one whose speech is all overlapped."""
    embeddings: Embeddings
    sampled: int | None = None
    """Which voice is that of the sample, if one was given and one voice clearly is."""
    overlapping: bool = False
    """Whether people are heard to talk at once."""


def diarize(samples: Samples, voiced: Mask, encoder: Encoder, sample: Embeddings | None = None) -> Diarization:
    """`voiced` frames hold speech. `sample` is other speech of somebody who is expected to be there."""
    length_s = len(samples) / SAMPLE_RATE
    segmentation = segment(samples, voiced)
    windows = Windows.of(samples, to_spans(voiced), encoder)
    labels = cluster(windows, encoder)
    overlapping = bool(segmentation.likely_overlap[voiced].sum() > _TELLING_OVERLAP * voiced.sum())
    alone = not (labels.any() or overlapping)
    if sample is not None and (recognised := _recognise(windows, sample, encoder)):
        cosines, sampled = recognised[0], None if alone else recognised[1]  # it may be the clinician in two moods
    elif labels.any():
        cosines, sampled = similarities(windows, labels), None
    else:
        turns = timeline.subtract([(0, length_s)], to_spans(segmentation.overlapped(in_conversation=not alone)))
        may_be_sampled = sample is not None and _cosine(windows.embeddings, sample) > encoder.recognised - _DOUBT
        return Diarization([turns], alone, windows.embeddings, 0 if may_be_sampled else None, overlapping)

    by_frame = _by_frame(windows, cosines, segmentation)
    overlapped = segmentation.overlapped(in_conversation=True)
    found = [_turns(by_frame, voice, voiced, overlapped, length_s) for voice in range(cosines.shape[1])]
    order = sorted((voice for voice, turns in enumerate(found) if turns), key=lambda voice: found[voice][0])
    place = order.index(sampled) if sampled in order else None
    return Diarization([found[voice] for voice in order], False, windows.embeddings, place, overlapping)


def _recognise(windows: Windows, sample: Embeddings, encoder: Encoder) -> tuple[NDArray[np.float64], int] | None:
    """Return the windows' `similarities` and the voice of `sample`, if one is like it and the others are less so."""
    if not (labels := cluster(windows, encoder, expect_two=True)).any():
        return None
    cosines = similarities(windows, labels, sample)
    groups = (windows.embeddings[cosines.argmax(axis=1) == voice] for voice in range(cosines.shape[1]))
    likeness = np.array([_cosine(group, sample) for group in groups])
    second, best = np.sort(likeness)[-2:]
    is_clear = 0 < second < best - _LEAST_LEAD and best + _LEAD_WEIGHT * (best - second) > encoder.recognised
    return (cosines, int(likeness.argmax())) if is_clear else None


def _cosine(embeddings: Embeddings, sample: Embeddings) -> float:
    """Between the two centroids, and 0 if there are no `embeddings`."""
    return float(unit(embeddings.sum(axis=0)) @ unit(sample.sum(axis=0))) if len(embeddings) else 0


def _by_frame(windows: Windows, cosines: NDArray[np.float64], segmentation: Segmentation) -> NDArray[np.float64]:
    """From (windows, voices) to (frames, voices).

    Half comes from the windows around a frame. The other half is the mean over all that the segmentation gives to the
    same speaker nearby, which places a change exactly, and covers an "okay" that is too short for a window.
    """
    frames = len(segmentation.overlap)
    near, weights = np.zeros((frames, cosines.shape[1])), np.zeros((frames, 1))
    for (start, end), row in zip(np.rint(windows.times / FRAME_S).astype(int), cosines, strict=True):
        taper = np.hanning(end - start + 2)[1:-1, None]
        near[start:end] += taper * row
        weights[start:end] += taper
    covered = weights > 0
    near /= np.maximum(weights, 1e-9)

    pooled, weights = np.zeros_like(near), np.zeros((frames, 1))
    for place, speakers in segmentation.chunks:
        known = speakers * covered[place]
        pooled[place] += speakers @ (known.T @ near[place] / (known.sum(axis=0)[:, None] + _PRIOR_FRAMES))
        weights[place] += speakers.sum(axis=1, keepdims=True)
    pooled /= np.maximum(weights, 1e-3)
    return np.where(covered, (near + pooled) / 2, pooled)


def _turns(cosines: NDArray[np.float64], voice: int, voiced: Mask, overlapped: Mask, length_s: float) -> list[Span]:
    lead = cosines[:, voice] - np.delete(cosines, voice, axis=1).max(axis=1)
    if not (leading := voiced & (lead > 0)).any():
        return []
    own = voiced & ~overlapped & (lead > _MARGIN * np.median(lead[leading]))
    return timeline.turns_of(to_spans(own), to_spans((voiced & ~own) | overlapped), length_s)
