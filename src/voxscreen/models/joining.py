"""Joins the patient's turns, without long silences, and brings them to one level."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from voxscreen import timeline
from voxscreen.models.audio.frames import FRAME, Mask, Samples, frame_levels, to_mask, to_slice
from voxscreen.result import Span
from voxscreen.spec import SAMPLE_RATE

_MAX_PAUSE_S = 10  # shorter pauses are part of how a patient speaks, and stay
_MAX_END_SILENCE_S = 2
_MARGIN_S = 0.3  # kept around speech where a silence is cut out
_BREATH_S = 0.4  # a gap this short counts as speech
_LEVEL_DB = -26
_MAX_SAMPLE = 4  # after levelling, only a click is louder


@dataclass(frozen=True)
class Joined:
    """The patient's speech. `samples` and `voiced` are on the joined clock, and the spans on the recording's."""

    samples: Samples
    voiced: Mask
    turns: list[Span]
    spoken: list[Span]
    """The parts of `turns` that are speech."""

    @property
    def speech_s(self) -> float:
        """How long the patient speaks."""
        return timeline.total(self.spoken)

    def on_recording_clock(self, start: int, end: int) -> Span:
        """Return when the joined samples from `start` up to `end` began and ended in the recording."""
        first, last = np.searchsorted(self._offsets, (start, end - 1), side="right") - 1
        return (
            self.turns[first][0] + float(start - self._offsets[first]) / SAMPLE_RATE,
            self.turns[last][0] + float(end - self._offsets[last]) / SAMPLE_RATE,
        )

    @cached_property
    def _offsets(self) -> NDArray[np.int64]:
        return _joined_offsets(self.turns)


def join_turns(recording: Samples, turns: list[Span], activity: list[Span]) -> Joined:
    """`activity` is when anybody speaks. If nobody does in `turns`, the result is empty."""
    activity = timeline.intersect(activity, turns)
    turns = timeline.intersect(turns, _without_long_silences(activity, len(recording) / SAMPLE_RATE))
    turns = [turn for turn in turns if timeline.total([turn]) * SAMPLE_RATE > 2]
    spoken = spoken_in(turns, activity)
    samples = np.concatenate([recording[:0], *(recording[to_slice(turn)] for turn in turns)])
    voiced = to_mask(_on_joined_clock(spoken, turns) if spoken else [], len(samples) // FRAME)
    if not voiced.any():
        return Joined(samples, voiced, turns, [])
    _amplify(samples, float(10 ** ((_LEVEL_DB - np.percentile(frame_levels(samples)[voiced], 75)) / 20)))
    return Joined(samples, voiced, turns, spoken)


def spoken_in(turns: list[Span], activity: list[Span]) -> list[Span]:
    """Return the parts of `turns` that count as speech."""
    return timeline.intersect(timeline.merge(timeline.intersect(activity, turns), _BREATH_S), turns)


def _amplify(samples: Samples, gain: float) -> None:
    import torch  # works on float16 in place, and ten times as fast as NumPy

    torch.from_numpy(samples).mul_(gain).clamp_(-_MAX_SAMPLE, _MAX_SAMPLE)


def _without_long_silences(spoken: list[Span], audio_s: float) -> list[Span]:
    kept = []
    for start, end in timeline.merge(spoken, _MAX_PAUSE_S):
        start = 0 if start <= _MAX_END_SILENCE_S else start - _MARGIN_S
        kept.append((start, audio_s if audio_s - end <= _MAX_END_SILENCE_S else end + _MARGIN_S))
    return kept


def _joined_offsets(turns: list[Span]) -> NDArray[np.int64]:
    """Return the sample at which each turn starts once they are joined."""
    return np.cumsum([0, *(part.stop - part.start for part in map(to_slice, turns[:-1]))])


def _on_joined_clock(spoken: list[Span], turns: list[Span]) -> list[Span]:
    times, starts = np.array(spoken), np.array(turns)[:, 0]
    turn = np.searchsorted(starts, times[:, 0], side="right") - 1
    return [(start, end) for start, end in times + (_joined_offsets(turns) / SAMPLE_RATE - starts)[turn, None]]
