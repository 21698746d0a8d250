"""Finds where a noise that comes and goes, such as a drill, a siren or a vacuum cleaner, drowns the speech."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from voxscreen import timeline
from voxscreen.models.audio.activity import Activity
from voxscreen.models.audio.frames import FRAME_S, Mask, to_mask, to_spans
from voxscreen.models.audio.quality import LEAST_SNR_DB, NOISE_ADVICE, NOISY_SHARE
from voxscreen.result import Caution, Span, Unscorable

_FRAMES = round(4 / FRAME_S)  # in an echoing room, fluent speech can hold its level for less
_LEAST_SNR = 10 ** (LEAST_SNR_DB / 10)
_SURE_SNR = 4  # such speech can measure under the least ratio, but hardly under this one
_RISE = 10  # over the recording's usual noise
_EDGE_FRAMES = 3
_PAUSE_S = 10


def relevant_bursts(
    activity: Activity, other_levels: NDArray[np.float32] | None, turns: list[Span] | None
) -> tuple[list[Span], list[Caution]]:
    """Return the bursts within `turns`, or without those on either channel, and their warning. Raises `Unscorable`."""
    if turns is not None:
        spoken = timeline.intersect(activity.spans, turns)
        bursts = timeline.intersect(find_bursts(activity.levels, to_mask(spoken, len(activity.levels))), turns)
    else:
        spoken = activity.spans
        channels = [activity.levels] if other_levels is None else [activity.levels, other_levels]
        bursts = timeline.merge(burst for levels in channels for burst in find_bursts(levels, activity.voiced))
    return bursts, judge_bursts(bursts, spoken)


def find_bursts(levels: NDArray[np.float32], voiced: Mask) -> list[Span]:
    """`levels` are those of `frame_levels`, and `voiced` frames hold the speech that matters.

    The noise must rise. Speech that only sinks toward the usual noise stays, since depressed patients speak softly.
    """
    if not voiced.any():
        return []
    power = 10 ** (levels.astype(float) / 10)
    noise = ndimage.minimum_filter1d(ndimage.convolve1d(power, np.ones(3) / 3), _FRAMES)
    snr = ndimage.uniform_filter1d(power, _FRAMES) / noise - 1
    speech = np.quantile(ndimage.uniform_filter1d(power[voiced], _FRAMES), NOISY_SHARE)
    loud = noise > max(_RISE * np.percentile(noise[voiced], 10), speech / _LEAST_SNR)
    loud[: _FRAMES // 2] = loud[-(_FRAMES // 2) :] = False  # half a window proves nothing
    middles = ndimage.binary_propagation(loud & (snr < _SURE_SNR), mask=loud & (snr < _LEAST_SNR))
    return to_spans(ndimage.maximum_filter1d(np.append(middles, False), _FRAMES + 2 * _EDGE_FRAMES))


def over_speech(bursts: list[Span], voice: list[Span]) -> list[Span]:
    """Return what may cover speech. No voice is found under a very loud burst, so all in the midst of it count."""
    clear = timeline.subtract(voice, bursts)
    midst = [(clear[0][0], clear[-1][1])] if clear else []
    return timeline.intersect(bursts, timeline.merge([*midst, *voice]))


def judge_bursts(bursts: list[Span], voice: list[Span]) -> list[Caution]:
    """Raise `Unscorable` if `bursts` cover too much of the conversation, and otherwise say what is left out."""
    if not bursts:
        return []
    covered = over_speech(bursts, voice)
    if timeline.total(covered) > NOISY_SHARE * timeline.total(timeline.merge([*voice, *covered], _PAUSE_S)):
        raise drowned(bursts)
    return [Caution(code="noise_left_out", message=f"{_describe(bursts)} Anything said under it was not scored.")]


def drowned(bursts: list[Span]) -> Unscorable:
    """Return the refusal of a recording of which `bursts` leave too little."""
    return Unscorable("poor_quality", f"{_describe(bursts)} {NOISE_ADVICE}")


def _describe(bursts: list[Span]) -> str:
    return f"A loud noise fills {max(timeline.total(bursts), 1):.0f} s of the recording."
