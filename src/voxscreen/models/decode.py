"""From uploaded files to one channel at 16 kHz, or to the reason why that cannot be done faithfully."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import BinaryIO, Literal

import av
import numpy as np
from av.audio.stream import AudioStream
from numpy.typing import NDArray

from voxscreen.models.container import Opened, cut_short, open_recording, unreadable
from voxscreen.models.frames import FRAME, Samples, frame_levels
from voxscreen.result import Caution, Unscorable
from voxscreen.spec import SAMPLE_RATE

Channel = Literal["left", "right"]

_WEIGHTS = {"left": (1.0, 0.0), "right": (0.0, 1.0)}
_BLOCK = 256 * FRAME
_MIN_RATE = 4000
_GAP_S = 0.25  # a jump in the timestamps that is longer than this is missing audio, not jitter
_MAX_LOST_SHARE = 0.02
_SLACK_S = 0.5  # codecs pad and trim this much at most


@dataclass(frozen=True)
class Audio:
    """The files of one upload, joined."""

    samples: Samples
    """float16, in which three hours take 350 MB. Its rounding lies 66 dB below the signal at any level."""
    starts_s: list[float]
    warnings: list[Caution]
    other_levels: NDArray[np.float32] | None = None
    """If one channel was chosen, the level of the other one in each frame."""

    @property
    def seconds(self) -> float:
        """The length of the recording."""
        return len(self.samples) / SAMPLE_RATE


@dataclass
class _Track:
    """One decoded track, as blocks of (channels, samples)."""

    name: str
    room: int
    blocks: list[Samples] = field(default_factory=list)
    length: int = 0
    lost_s: float = 0

    def add(self, block: Samples) -> None:
        self.make_room(block.shape[1])
        finite = np.isfinite(block)
        if not finite.all():
            self.lost_s += (~finite).any(axis=0).sum() / SAMPLE_RATE
            block = np.where(finite, block, 0)
        self.blocks.append(np.clip(block, -32768, 32768).astype(np.float16))

    def add_silence(self, seconds: float) -> None:
        count = round(seconds * SAMPLE_RATE)
        self.make_room(count)
        self.blocks += [np.zeros((1, min(_BLOCK, count - at)), np.float16) for at in range(0, count, _BLOCK)]

    def make_room(self, count: int) -> None:
        self.length += count
        if self.length > self.room:
            raise _TooLong


class _TooLong(Exception):
    pass


def decode(files: Iterable[BinaryIO], *, max_s: float, channel: Channel | None = None) -> Audio:
    """Decode seekable `files` and join them in order. Without a `channel`, all channels and tracks are mixed."""
    files = list(files)
    names = ["The recording"] if len(files) == 1 else [f"File {n + 1} of {len(files)}" for n in range(len(files))]
    parts: list[Samples] = []
    others: list[Samples] = []
    warnings: list[Caution] = []
    try:
        left_s = max_s + _SLACK_S
        for file, name in zip(files, names, strict=True):
            left_s -= _skim_seconds(file, name, left_s)
        room = round((max_s + _SLACK_S) * SAMPLE_RATE)
        for file, name in zip(files, names, strict=True):
            samples, other = _decode_file(file, name, room, channel, warnings)
            parts.append(samples)
            others.append(other)
            room -= len(samples)
    except _TooLong:
        raise Unscorable(
            "too_long",
            f"The recording is longer than the limit of {max_s / 60:g} minutes. Cut it to the interview itself.",
        ) from None
    starts_s = (np.cumsum([0, *map(len, parts)])[:-1] / SAMPLE_RATE).tolist()
    other_levels = frame_levels(_join(others)) if channel else None
    return Audio(_join(parts), starts_s, warnings, other_levels)


def _join(parts: list[Samples]) -> Samples:
    """Concatenate, and let go of the parts."""
    joined = parts[0] if len(parts) == 1 else np.concatenate(parts)
    parts.clear()
    return joined


def _skim_seconds(file: BinaryIO, name: str, limit_s: float) -> float:
    """Add up the packets without decoding them, so that an overlong recording costs little time and no memory."""
    with open_recording(file, name) as opened:
        units = {track.index: float(track.time_base or 0) for track in opened.tracks}
        seconds = dict.fromkeys(units, 0.0)
        for packet in _packets(opened, opened.tracks):
            index = packet.stream.index
            seconds[index] += (packet.duration or 0) * units[index]
            if seconds[index] > limit_s:
                raise _TooLong
    return max(seconds.values())


def _packets(opened: Opened, tracks: list[AudioStream]) -> Iterator["av.Packet[AudioStream]"]:
    try:
        yield from opened.container.demux(tracks)
    except av.FFmpegError as error:
        raise Unscorable(
            "damaged_audio", "Part of the recording is damaged. Copy it from the recorder again, and send that."
        ) from error


def _decode_file(
    file: BinaryIO, name: str, room: int, channel: Channel | None, warnings: list[Caution]
) -> tuple[Samples, Samples]:
    """Return the sum of the file's tracks, and that of the channel that was not chosen (empty without a choice)."""
    mix, other = np.zeros(0, np.float16), np.zeros(0, np.float16)
    with open_recording(file, name) as opened:
        count = len(opened.tracks)
    sounding = 0
    for index in range(count):
        with open_recording(file, name) as opened:
            track = _decode_track(opened, opened.tracks[index], _Track(name, room))
        warnings += _check_losses(track)
        sounding += any(block.any() for block in track.blocks)
        if channel and all(len(block) == 1 for block in track.blocks):
            raise Unscorable(
                "no_audio_track",
                f"{name} is not in stereo, so it has no {channel} channel. Send it with patient_speech=auto.",
            )
        weights = _WEIGHTS[channel] if channel else _downmix_weights(track)
        mix = _add(mix, track, weights)
        if channel:
            other = _add(other, track, weights[::-1])
    if sounding > 1:
        warnings.append(Caution(code="several_tracks", message=f"{name} has {sounding} sound tracks. They were mixed."))
    return mix, other


def _decode_track(opened: Opened, stream: AudioStream, track: _Track) -> _Track:
    """Decode what can be decoded. Silence stands in for what is missing, so that the recording's clock holds."""
    resampler = _Resampler(track)
    origin_s = (opened.container.start_time or 0) / av.time_base
    expected_s: float | None = None
    gaps_s = 0.0
    tally = _ByteTally()
    for frame in _frames(opened, stream, track.name, tally):
        if (time_s := frame.time) is not None:
            gap_s = time_s - (origin_s if expected_s is None else expected_s)
            if gap_s > _GAP_S:
                resampler.flush()
                track.add_silence(gap_s)
                gaps_s += 0 if expected_s is None else gap_s
            expected_s = time_s + frame.samples / frame.sample_rate
        resampler.push(frame)
    resampler.flush()
    if tally.lost and not track.length:
        raise unreadable(track.name)
    seconds = track.length / SAMPLE_RATE
    missing_s = opened.declared_s(stream) - seconds
    # One loss can show both in the timestamps and in the bytes.
    track.lost_s += max(gaps_s + missing_s * (missing_s > _SLACK_S), seconds * tally.lost / max(tally.decoded, 1))
    return track


@dataclass
class _ByteTally:
    decoded: int = 0
    lost: int = 0


def _frames(opened: Opened, stream: AudioStream, name: str, tally: _ByteTally) -> Iterator[av.AudioFrame]:
    """Yield the frames of the packets that decode, and count the bytes of those that do not."""
    failed = False
    for packet in _packets(opened, [stream]):
        try:
            frames = stream.decode(packet)
        except av.FFmpegError:
            tally.lost += packet.size
            failed = True
        else:
            tally.decoded += packet.size
            failed = failed and not packet.size
            yield from frames
    if opened.bare_bytes and tally.decoded:
        if failed:
            raise cut_short(name)
        tally.lost = max(0, opened.bare_bytes - tally.decoded)  # the demuxer steps over damage in silence


class _Resampler:
    """Resamples frames into a track, and starts anew when their format changes."""

    def __init__(self, track: _Track) -> None:
        self._track = track
        self._format: tuple[int, str, str] | None = None
        self._resampler: av.AudioResampler | None = None

    def push(self, frame: av.AudioFrame) -> None:
        frame_format = (frame.sample_rate, frame.format.name, frame.layout.name)
        if self._resampler is None or frame_format != self._format:
            self.flush()
            if frame.sample_rate < _MIN_RATE:
                raise unreadable(self._track.name)
            layout = "mono" if frame.layout.nb_channels == 1 else "stereo"
            self._format = frame_format
            self._resampler = av.AudioResampler("fltp", layout, SAMPLE_RATE, frame_size=_BLOCK)
        frame.pts = None
        for block in self._resampler.resample(frame):
            self._track.add(np.asarray(block.to_ndarray(), np.float32))

    def flush(self) -> None:
        for block in self._resampler.resample(None) if self._resampler else ():
            self._track.add(np.asarray(block.to_ndarray(), np.float32))
        self._resampler = None


def _check_losses(track: _Track) -> list[Caution]:
    if track.lost_s > max(_SLACK_S, _MAX_LOST_SHARE * track.length / SAMPLE_RATE):
        raise Unscorable(
            "damaged_audio",
            f"{track.name} is damaged or cut short: about {track.lost_s:.0f} s of it cannot be read. "
            "Copy it from the recorder again, and send the whole file.",
        )
    if track.lost_s:
        message = f"{track.name} is slightly damaged: about {max(track.lost_s, 0.1):.1f} s of it could not be read."
        return [Caution(code="minor_damage", message=message)]
    return []


def _downmix_weights(track: _Track) -> tuple[float, float]:
    """Average the channels, with one turned over if they would cancel."""
    pairs = (block.astype(np.float32) for block in track.blocks if len(block) == 2)
    agreement = sum(float(left @ right) for left, right in pairs)
    return (0.5, -0.5) if agreement < 0 else (0.5, 0.5)


def _add(mix: Samples, track: _Track, weights: tuple[float, float]) -> Samples:
    """Add the weighted channels of `track` to `mix`, which grows to fit."""
    is_first = not len(mix)
    mix = np.pad(mix, (0, max(0, track.length - len(mix))))
    at = 0
    for block in track.blocks:
        mono = np.array(weights, np.float32) @ block.astype(np.float32) if len(block) == 2 else block[0]
        place = slice(at, at := at + len(mono))
        mix[place] = mono if is_first else mix[place] + mono  # float16 arithmetic is slow
    return mix
