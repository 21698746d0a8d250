"""From uploaded files to one channel at 16 kHz, or to the reason why that cannot be done faithfully."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import accumulate, cycle
from typing import Any, BinaryIO, Literal

import av
import numpy as np
from av.audio.stream import AudioStream

from voxscreen import timeline
from voxscreen.models.audio.container import Opened, check_format, cut_short, open_recording, partly_damaged, unreadable
from voxscreen.models.audio.frames import FRAME, Samples
from voxscreen.result import Caution, Span, Unscorable
from voxscreen.spec import SAMPLE_RATE

Channel = Literal["left", "right"]

_BLOCK = 256 * FRAME
_MAX_OFFSET = 1e-3  # a larger constant offset cannot be heard, but would dominate the spectrogram
_MAX_SAMPLE = 32000  # some recorders write floats on the scale of 16-bit integers
_GAP_S = 0.25  # a jump in the timestamps that is longer than this is a pause or a loss, not jitter
_LONG_GAP_S = 60
_MAX_LOST_SHARE = 0.02
_SLACK_S = 0.5  # codecs pad and trim this much at most


@dataclass(frozen=True)
class Audio:
    """The files of one upload, joined, as they were recorded. The samples cannot be written to."""

    samples: Samples
    """float16, in which three hours take 350 MB. Its rounding lies 66 dB below the signal at any level."""
    other: Samples | None
    """If one channel was chosen, the other one."""
    starts_s: list[float]
    repeated: list[Span]
    """The files that are copies of earlier ones."""
    gaps: list[Span]
    """Where silence stands in for what was not recorded, or was lost. These are not the patient's pauses."""
    warnings: list[Caution]

    @property
    def seconds(self) -> float:
        """The length of the recording."""
        return len(self.samples) / SAMPLE_RATE

    def digests(self) -> list[str]:
        """Of each file's samples, so a copy with other tags or in another lossless format has the same.

        Bundles remember them. Silence is nobody's, and has none.
        """
        files = np.split(self.samples, [round(start_s * SAMPLE_RATE) for start_s in self.starts_s[1:]])
        return [hashlib.sha256(np.ascontiguousarray(file).data).hexdigest() for file in files if file.any()]


@dataclass
class _Track:
    """One decoded track. A bytearray grows in place, and gives all its memory back when it is dropped."""

    name: str
    room: int
    channels: list[bytearray] = field(default_factory=lambda: [bytearray()])
    length: int = 0
    lost_s: float = 0
    paused_s: float = 0
    gaps: list[Span] = field(default_factory=list)
    """The silence that was put in, for pauses and losses alike."""

    def add(self, block: Samples) -> None:
        """Append (channels, samples). Where mono and stereo alternate, mono goes to both channels."""
        self.length += block.shape[1]
        if self.length > self.room:
            raise _TooLong(timeline.total(self.gaps))
        finite = np.isfinite(block)
        if not finite.all():
            self.lost_s += (~finite).any(axis=0).sum() / SAMPLE_RATE
            block = np.where(finite, block, 0)
        block = np.clip(block, -_MAX_SAMPLE, _MAX_SAMPLE)
        offsets = block.mean(axis=1, keepdims=True)
        block -= offsets * (np.abs(offsets) > _MAX_OFFSET)
        if len(block) > len(self.channels):
            self.channels.append(self.channels[0].copy())
        for channel, samples in zip(self.channels, cycle(block.astype(np.float16))):
            channel += samples.data

    def add_silence(self, seconds: float) -> None:
        count = round(seconds * SAMPLE_RATE)
        self.gaps.append((self.length / SAMPLE_RATE, (self.length + count) / SAMPLE_RATE))
        if self.length + count > self.room:
            raise _TooLong(timeline.total(self.gaps))
        for at in range(0, count, _BLOCK):
            self.add(np.zeros((1, min(_BLOCK, count - at)), np.float32))


class _TooLong(Exception):
    def __init__(self, gaps_s: float) -> None:
        self.gaps_s = gaps_s

    def refusal(self, max_s: float) -> Unscorable:
        limit = f"The recording is longer than the limit of {max_s / 60:g} minutes"
        if self.gaps_s < _LONG_GAP_S:
            return Unscorable("too_long", f"{limit}. Cut it to the interview itself.", "over_limit", minutes=max_s / 60)
        return Unscorable(
            "too_long",
            f"{limit}, counting {self.gaps_s:.0f} s in which nothing was recorded, as when a recorder sleeps. "
            "Cut that out, or send the parts before and after it as separate files.",
            "over_limit_with_gaps",
            minutes=max_s / 60,
            seconds=round(self.gaps_s),
        )


def decode(files: Iterable[BinaryIO], *, max_s: float, channel: Channel | None = None) -> Audio:
    """Decode seekable `files` and join them in order. Without a `channel`, all channels and tracks are mixed."""
    files = list(files)
    names = ["The recording"] if len(files) == 1 else [f"File {n + 1} of {len(files)}" for n in range(len(files))]
    parts: list[Samples] = []
    others: list[Samples] = []
    gaps: list[Span] = []
    warnings: list[Caution] = []
    try:
        left_s = max_s + _SLACK_S
        for index, (file, name) in enumerate(zip(files, names, strict=True)):
            with _about(index, len(files), warnings):
                left_s -= _skim_seconds(file, name, left_s)
        room = round((max_s + _SLACK_S) * SAMPLE_RATE)
        for index, (file, name) in enumerate(zip(files, names, strict=True)):
            with _about(index, len(files), warnings):
                samples, other, own_gaps = _decode_file(file, name, room, channel, warnings)
            start_s = sum(map(len, parts)) / SAMPLE_RATE
            gaps += [(start_s + start, start_s + end) for start, end in own_gaps]
            parts.append(samples)
            others.append(other)
            room -= len(samples)
    except _TooLong as error:
        raise error.refusal(max_s) from None
    repeats = _repeats(parts)
    warnings += [
        Caution(
            code="repeated_audio",
            message=f"{names[copy]} has the same sound as file {first + 1}. Both were used.",
            values={"copy": copy + 1, "first": first + 1},
        )
        for copy, first in repeats.items()
    ]
    edges = [0, *accumulate(map(len, parts))]
    starts_s = [start / SAMPLE_RATE for start in edges[:-1]]
    repeated = [(starts_s[copy], edges[copy + 1] / SAMPLE_RATE) for copy in repeats]
    return Audio(_join(parts), _join(others) if channel else None, starts_s, repeated, gaps, warnings)


@contextmanager
def _about(index: int, count: int, warnings: list[Caution]) -> Iterator[None]:
    """Among several files, put this one's number in the values of a refusal and of the warnings that are added."""
    place, before = {"file": index + 1, "files": count} if count > 1 else {}, len(warnings)
    try:
        yield
    except Unscorable as refusal:
        refusal.values |= place
        raise
    for warning in warnings[before:]:
        warning.values |= place


def _repeats(parts: list[Samples]) -> dict[int, int]:
    """Map each file that was sent before to its first place. It may stand in for one that is missing."""
    digests = [hashlib.sha256(part.data).digest() for part in parts] if len(parts) > 1 else []
    return {number: first for number, digest in enumerate(digests) if (first := digests.index(digest)) < number}


def _join(parts: list[Samples]) -> Samples:
    """Concatenate, and let go of the parts."""
    joined = parts[0] if len(parts) == 1 else np.concatenate(parts)
    parts.clear()
    joined.flags.writeable = False
    return joined


def _skim_seconds(file: BinaryIO, name: str, limit_s: float) -> float:
    """Add up the packets without decoding them, so that an overlong recording costs little time and no memory."""
    with open_recording(file, name) as opened:
        units = {track.index: float(track.time_base or 0) for track in opened.tracks}
        seconds = dict.fromkeys(units, 0.0)
        longest_s = 0.0  # MP4 counts a pause as part of the packet before it
        for packet in _packets(opened, opened.tracks):
            index = packet.stream.index
            packet_s = (packet.duration or 0) * units[index]
            seconds[index] += packet_s
            longest_s = max(longest_s, packet_s)
            if seconds[index] > limit_s:
                raise _TooLong(longest_s)
    return max(seconds.values())


def _packets(opened: Opened, tracks: list[AudioStream]) -> Iterator["av.Packet[Any]"]:
    try:
        yield from opened.container.demux(tracks)
    except av.FFmpegError as error:
        raise partly_damaged("The recording") from error


def _decode_file(
    file: BinaryIO, name: str, room: int, channel: Channel | None, warnings: list[Caution]
) -> tuple[Samples, Samples, list[Span]]:
    """Return the sum of the file's tracks, that of the channel that was not chosen, if any, and their common gaps."""
    mix, other = np.zeros(0, np.float16), np.zeros(0, np.float16)
    with open_recording(file, name) as opened:
        count = len(opened.tracks)
    sounding, paused_s = 0, 0.0
    gaps: list[Span] = []
    for index in range(count):
        with open_recording(file, name) as opened:
            track = _decode_track(opened, opened.tracks[index], _Track(name, room))
        warnings += _check_losses(track)
        paused_s = max(paused_s, track.paused_s)
        gaps = timeline.intersect(gaps, track.gaps) if index else track.gaps
        channels = [np.frombuffer(data, np.float16) for data in track.channels]
        del track
        sounding += any(samples.view(np.uint16).any() for samples in channels)
        if channel is None:
            mix = _add(mix, _downmix(*channels) if len(channels) == 2 else channels[0])
        elif len(channels) == 2:
            mix, other = _add(mix, channels[channel == "right"]), _add(other, channels[channel == "left"])
        else:
            raise Unscorable(
                "no_audio_track",
                f"{name} is not in stereo, so it has no {channel} channel. Send it with patient_speech=auto.",
                "not_stereo",
            )
        del channels
    if paused_s:
        message = (
            f"{name} has no sound for about {paused_s:.1f} s, where the recorder paused or slept. "
            "What it caught is scored."
        )
        warnings.append(Caution(code="recording_gap", message=message, values={"seconds": round(paused_s, 1)}))
    if sounding > 1:
        message = f"{name} has {sounding} sound tracks. They were mixed."
        warnings.append(Caution(code="several_tracks", message=message, values={"tracks": sounding}))
    return mix, other, gaps


def _decode_track(opened: Opened, stream: AudioStream, track: _Track) -> _Track:
    """Decode what can be decoded. Silence stands in for what is missing, so that the recording's clock holds."""
    resampler = _Resampler(track)
    origin_s = (opened.container.start_time or 0) / av.time_base
    clock = _Clock(origin_s)
    tally = _ByteTally()
    for frame, follows_loss in _frames(opened, stream, track.name, tally):
        if gap_s := clock.advance(frame, follows_loss):
            resampler.flush()
            track.add_silence(gap_s)
        resampler.push(frame)
    resampler.flush()
    if tally.lost and not track.length:
        raise unreadable(track.name)
    declared_s = opened.declared_s(stream)
    missing_s = declared_s - track.length / SAMPLE_RATE
    # Ogg stamps only the end of each page, so a pause in the first or last page shows in nothing but the length.
    is_ogg = opened.container.format.name == "ogg"
    unplaced_s = _beyond_slack(min(missing_s, declared_s - (clock.end_s - origin_s))) if is_ogg else 0
    jumps_s, recorded_s = clock.jumps_s, track.length / SAMPLE_RATE
    if jumps_s + unplaced_s and not clock.ran_back and opened.is_unbroken():
        track.paused_s = jumps_s + unplaced_s
        jumps_s, missing_s, recorded_s = 0, missing_s - unplaced_s, recorded_s - jumps_s
    # One loss can show both in the timestamps and in the bytes.
    by_time_s = clock.lost_s + jumps_s + _beyond_slack(missing_s)
    track.lost_s += max(by_time_s, recorded_s * tally.lost / max(tally.decoded, 1))
    return track


def _beyond_slack(seconds: float) -> float:
    return seconds if seconds > _SLACK_S else 0


@dataclass
class _Clock:
    """Follows a track's timestamps, from the start of the file."""

    end_s: float
    started: bool = False
    lost_s: float = 0
    """The gaps that packets left by not decoding."""
    jumps_s: float = 0
    """The gaps from one sound packet to the next: pauses, unless the file is broken."""
    ran_back: bool = False
    """A corrupt timestamp jumps ahead as a pause does, but the next one comes back."""

    def advance(self, frame: av.AudioFrame, follows_loss: bool) -> float:
        """Return the seconds of silence that belong before `frame`."""
        if frame.time is None:
            return 0
        step_s = frame.time - self.end_s
        gap_s = step_s if step_s > _GAP_S else 0
        if self.started:
            self.ran_back |= step_s < -_GAP_S
            self.lost_s += gap_s if follows_loss else 0
            self.jumps_s += 0 if follows_loss else gap_s
        self.end_s, self.started = frame.time + frame.samples / frame.sample_rate, True
        return gap_s


@dataclass
class _ByteTally:
    decoded: int = 0
    lost: int = 0


def _frames(opened: Opened, stream: AudioStream, name: str, tally: _ByteTally) -> Iterator[tuple[av.AudioFrame, bool]]:
    """Yield each frame, and whether the packet before it gave none. Count the bytes of packets that do not decode."""
    failed = follows_loss = False
    is_opus = stream.codec_context.codec.canonical_name == "opus"
    for packet in _packets(opened, [stream]):
        try:
            frames = stream.decode(packet)
        except av.FFmpegError:
            tally.lost += packet.size
            failed = follows_loss = True
        else:
            # Opus decodes zeroed bytes without complaint. No encoder writes them, but for a pause in one or two.
            zeroed = is_opus and packet.size > 2 and not any(bytes(packet))
            tally.lost += packet.size * zeroed
            tally.decoded += packet.size * (not zeroed)
            failed = failed and not packet.size
            yield from ((frame, follows_loss) for frame in frames)
            follows_loss = zeroed or not frames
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
            check_format(frame.sample_rate, frame.layout.nb_channels, self._track.name)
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
    if track.lost_s > max(_SLACK_S, _MAX_LOST_SHARE * (track.length / SAMPLE_RATE - track.paused_s)):
        raise Unscorable(
            "damaged_audio",
            f"{track.name} is damaged or cut short: about {track.lost_s:.0f} s of it cannot be read. "
            "Copy it from the recorder again, and send the whole file.",
            "partly_lost",
            seconds=round(track.lost_s),
        )
    if track.lost_s:
        seconds = round(max(float(track.lost_s), 0.1), 1)
        message = f"{track.name} is slightly damaged: about {seconds} s of it could not be read."
        return [Caution(code="minor_damage", message=message, values={"seconds": seconds})]
    return []


def _downmix(left: Samples, right: Samples) -> Samples:
    """Average the channels into `left`, with `right` turned over if they would cancel."""
    blocks = [slice(at, at + _BLOCK) for at in range(0, len(left), _BLOCK)]
    agreement = sum(float(np.multiply(left[block], right[block], dtype=np.float32).sum()) for block in blocks)
    combine = np.subtract if agreement < 0 else np.add
    for block in blocks:
        left[block] = combine(left[block], right[block], dtype=np.float32) / 2
    return left


def _add(first: Samples, second: Samples) -> Samples:
    """Add the shorter to the longer, in place."""
    shorter, longer = sorted((first, second), key=len)
    common = longer[: len(shorter)]
    with np.errstate(over="ignore"):
        np.clip(np.add(common, shorter, out=common), -_MAX_SAMPLE, _MAX_SAMPLE, out=common)
    return longer
