"""The patient's turns, joined and brought to one level, if there is enough in them to judge."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from voxscreen import timeline
from voxscreen.models.audio.bursts import drowned, over_speech
from voxscreen.models.audio.decode import PROBE_STEP, Audio
from voxscreen.models.audio.frames import FRAME, Mask, Samples, frame_levels, to_mask
from voxscreen.models.audio.quality import Quality, judge, measure
from voxscreen.result import Caution, Span, Unscorable
from voxscreen.settings import ScoringSettings
from voxscreen.spec import SAMPLE_RATE

_MAX_PAUSE_S = 10  # shorter pauses are part of how a patient speaks, and stay
_MAX_END_SILENCE_S = 2
_MARGIN_S = 0.3  # kept around speech where a silence is cut out
_BREATH_S = 0.4  # a gap this short counts as speech
_LEVEL_DB = -26
_MAX_SAMPLE = 4  # after levelling, only a click is louder


@dataclass(frozen=True)
class Speech:
    """The patient's speech. `samples` and `voiced` are on the joined clock, and `turns` on the recording's."""

    samples: Samples
    voiced: Mask
    turns: list[Span]
    audio_s: float
    speech_s: float
    quality: Quality
    warnings: list[Caution]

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


def join_turns(audio: Audio, turns: list[Span], voice: list[Span], settings: ScoringSettings) -> Speech:
    """Join `turns`, less long silences and bursts of noise. `voice` is when anybody speaks. Raises `Unscorable`."""
    hidden_s = timeline.total(over_speech(audio.bursts, voice))
    turns = timeline.subtract(turns, audio.bursts) if audio.bursts else turns
    voice = timeline.intersect(voice, turns)
    turns = timeline.intersect(turns, _without_long_silences(voice, audio.seconds))
    turns = [turn for turn in turns if timeline.total([turn]) * SAMPLE_RATE > 2]
    voice = timeline.intersect(timeline.merge(voice, _BREATH_S), turns)
    speech_s = timeline.total(voice)
    if (distinct_s := timeline.total(timeline.subtract(voice, audio.repeated))) < settings.min_speech_s:
        noise_is_the_cause = distinct_s + hidden_s >= settings.min_speech_s
        raise drowned(audio.bursts) if noise_is_the_cause else too_little_speech(distinct_s, settings)

    samples = np.concatenate([audio.samples[_samples(turn)] for turn in turns])
    probes = (audio.probes[part.start // PROBE_STEP : part.stop // PROBE_STEP + 1] for part in map(_samples, voice))
    voiced = to_mask(_on_joined_clock(voice, turns), len(samples) // FRAME)
    if not voiced.any():
        raise too_little_speech(0, settings)
    gain = 10 ** ((_LEVEL_DB - np.percentile(frame_levels(samples)[voiced], 75)) / 20)
    _amplify(samples, float(gain))
    quality = measure(samples, voiced, probes)
    warnings = [*audio.warnings, *judge(quality, settings.min_bandwidth_hz)]
    return Speech(samples, voiced, turns, audio.seconds, speech_s, quality, warnings)


def too_little_speech(speech_s: float, settings: ScoringSettings) -> Unscorable:
    """Return the refusal of a recording in which the patient speaks for only `speech_s`."""
    return Unscorable(
        "too_little_speech",
        f"Only {int(speech_s)} s of the patient's speech were found, and a result needs {settings.min_speech_s:g} s. "
        "Check that the microphone is on and near the patient, and record a longer conversation.",
        speech_s=speech_s,
    )


def _amplify(samples: Samples, gain: float) -> None:
    import torch  # works on float16 in place, and ten times as fast as NumPy

    torch.from_numpy(samples).mul_(gain).clamp_(-_MAX_SAMPLE, _MAX_SAMPLE)


def _without_long_silences(voice: list[Span], audio_s: float) -> list[Span]:
    kept = []
    for start, end in timeline.merge(voice, _MAX_PAUSE_S):
        start = 0 if start <= _MAX_END_SILENCE_S else start - _MARGIN_S
        kept.append((start, audio_s if audio_s - end <= _MAX_END_SILENCE_S else end + _MARGIN_S))
    return kept


def _samples(turn: Span) -> slice:
    return slice(round(turn[0] * SAMPLE_RATE), round(turn[1] * SAMPLE_RATE))


def _joined_offsets(turns: list[Span]) -> NDArray[np.int64]:
    """Return the sample at which each turn starts once they are joined."""
    return np.cumsum([0, *(part.stop - part.start for part in map(_samples, turns[:-1]))])


def _on_joined_clock(voice: list[Span], turns: list[Span]) -> list[Span]:
    times, starts = np.array(voice), np.array(turns)[:, 0]
    turn = np.searchsorted(starts, times[:, 0], side="right") - 1
    return [(start, end) for start, end in times + (_joined_offsets(turns) / SAMPLE_RATE - starts)[turn, None]]
