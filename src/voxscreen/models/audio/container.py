"""Opens a recording so that it can reach nothing but its own bytes, and finds out whether all of it arrived."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import BinaryIO

import av
from av.audio.stream import AudioStream
from av.container import InputContainer
from av.stream import Discard

from voxscreen.models.audio.continuity import has_lost_fragments, is_unbroken
from voxscreen.result import Unscorable
from voxscreen.tables import parse_number

MAX_TRACKS = 8

_RATES = range(4000, 768_001)  # the resampler's filter grows with the rate: to 2 GB at 250 MHz
_MAX_CHANNELS = 64
_OPTIONS = {
    # Playlists are not among these, and no protocol is allowed: a file cannot name another file or an address.
    "format_whitelist": "wav,w64,flac,mp3,ogg,mov,matroska,asf,aac,aiff,caf,amr,dss,au",
    "protocol_whitelist": "none",
    "max_probe_packets": "1",  # or FFmpeg searches megabytes of each WAV for a disguised surround stream
    "max_pixels": str(8192 * 4352),  # probing decodes a frame of each video track
}
_ESTIMATED_LENGTH = {"aac", "amr", "caf", "dss", "w64", "wav"}  # FFmpeg guesses these from the size of the file
_ENDS_EARLY = ("ended prematurely", "partial file")  # the Matroska and MP4 demuxers report this only in the log
# Recorders that cannot seek back write one of these in place of a WAV's size: sox, ALSA and the rest.
_UNKNOWN_SIZES = {0, 0x7FFFF000, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF, 2**64 - 1}
_W64_RIFF = b"riff" + bytes.fromhex("2e91cf11a5d628db04c10000")
_W64_DATA = b"data" + bytes.fromhex("f3acd3118cd100c04f8edb8a")
_W64_CHUNK = struct.Struct("<16sQ")  # a GUID, and a size that counts these 24 bytes
_MAX_W64_HEADER = 2**20
_MAX_CHUNKS = 1000
_MAX_OGG_PAGE = 65_307
_ASF_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")

av.logging.set_level(av.logging.ERROR)
av.logging.set_skip_repeated(False)


@dataclass(frozen=True)
class Opened:
    """A recording's audio tracks."""

    file: BinaryIO
    container: InputContainer
    tracks: list[AudioStream]
    declares_length: bool
    bare_bytes: int
    """The size of the audio in bare AAC, which has neither timestamps nor a length; 0 in other formats."""
    log: list[tuple[int, str, str]]
    """The level, source and text of each error that FFmpeg has reported so far."""

    def is_unbroken(self) -> bool:
        """Say, once all packets are read, whether the file shows that none is missing between them."""
        kind = self.container.format.name
        return all(source != kind for _, source, _ in self.log) and is_unbroken(self.file, kind)

    def declared_s(self, track: AudioStream) -> float:
        """Return the length that the file states for `track`, or 0 if it states none."""
        if not self.declares_length:
            return 0
        if track.duration and track.time_base:
            return float(track.duration * track.time_base)
        if "DURATION" in track.metadata:  # Matroska
            hours, _, rest = track.metadata["DURATION"].partition(":")
            minutes, _, seconds = rest.partition(":")
            return sum((parse_number(part) or 0) * unit for part, unit in ((hours, 3600), (minutes, 60), (seconds, 1)))
        return (self.container.duration or 0) / av.time_base if len(self.container.streams) == 1 else 0


class _Nameless:
    """Hides a file's name, so that its content alone decides its format, and remembers a failure to read it.

    `header` is read in place of the file's first bytes.
    """

    def __init__(self, file: BinaryIO, header: bytes) -> None:
        self._file = file
        self._header = header
        self.seek, self.tell = file.seek, file.tell
        self.failure: Exception | None = None

    def read(self, size: int) -> bytes:
        try:
            at = self._file.tell()
            data = self._file.read(size)
        except Exception as error:
            self.failure = error
            return b""
        replaced = self._header[at : at + len(data)]
        return replaced + data[len(replaced) :]


@contextmanager
def open_recording(file: BinaryIO, name: str) -> Iterator[Opened]:
    """Open `file`, which messages call `name`. A failure of the storage under it is never blamed on the recording."""
    options = _OPTIONS | ({"ignore_length": "1"} if _wav_runs_past_its_size(file, name) else {})
    if _is_plain_wav(file):  # its packets are otherwise so small that handling them is most of the work
        options["max_size"] = "262144"
    if _ends_inside_ogg_page(file) or _stated_size(file) > file.seek(0, io.SEEK_END):
        raise cut_short(name)
    if has_lost_fragments(file):
        raise partly_damaged(name)
    tag_size = _id3_size(file)
    # Without a Xing or VBRI header in its first frame, an MP3's length is a guess from its first bit rate.
    has_frame_count = any(mark in _read_at(file, tag_size, 64) for mark in (b"Xing", b"Info", b"VBRI"))
    untagged_size = file.seek(0, io.SEEK_END) - tag_size
    source = _Nameless(file, _wave64_header(file, name))
    file.seek(0)
    try:
        with av.logging.Capture() as log, av.open(source, "r", options=options, metadata_errors="ignore") as container:
            kind = container.format.name
            declares_length = has_frame_count if kind == "mp3" else kind not in _ESTIMATED_LENGTH
            if kind == "asf" and container.streams.video:  # each track is given the length of the longest
                declares_length = False
            tracks = _audio_tracks(container, name)
            yield Opened(file, container, tracks, declares_length, untagged_size if kind == "aac" else 0, log)
    except av.FFmpegError as error:
        raise unreadable(name) from error
    finally:
        if source.failure:
            raise source.failure
    if any(words in message for _, _, message in log for words in _ENDS_EARLY):
        raise cut_short(name)


def unreadable(name: str) -> Unscorable:
    """Return the refusal of a file that holds no audio that we can decode."""
    return Unscorable(
        "unreadable_audio",
        f"{name} could not be read as audio. Check that it is the right file and that it plays, "
        "then send it again, as WAV, FLAC, MP3, M4A, Ogg or WebM.",
    )


def cut_short(name: str) -> Unscorable:
    """Return the refusal of a file whose end is missing."""
    return Unscorable(
        "damaged_audio",
        f"{name} stops before its end. Copy it from the recorder again, and send the whole file.",
        "cut_short",
    )


def partly_damaged(name: str) -> Unscorable:
    """Return the refusal of a file that cannot be read past some damage."""
    return Unscorable("damaged_audio", f"{name} is damaged in part. Copy it from the recorder again, and send that.")


def check_format(rate: int, channels: int, name: str) -> None:
    """Refuse a sample rate or a number of channels that no recorder of speech writes."""
    if rate not in _RATES or channels > _MAX_CHANNELS:
        raise unreadable(name)


def _run_together(name: str) -> Unscorable:
    return Unscorable(
        "damaged_audio", f"{name} is several WAV files run together. Send them as separate files.", "run_together"
    )


def _audio_tracks(container: InputContainer, name: str) -> list[AudioStream]:
    if not container.streams.audio:
        raise Unscorable(
            "no_audio_track", f"{name} has no sound track. Send a recording made with the microphone on.", "no_track"
        )
    tracks = [track for track in container.streams.audio if track.codec_context is not None]
    if not 0 < len(tracks) <= MAX_TRACKS:
        raise unreadable(name)
    for track in tracks:
        if track.sample_rate:  # some codecs show it only once they decode
            check_format(track.sample_rate, track.channels, name)
    for stream in container.streams:
        if stream.type != "audio":
            stream.discard = Discard.all
    return tracks


def _read_at(file: BinaryIO, offset: int, size: int) -> bytes:
    file.seek(offset)
    return file.read(size)


def _is_plain_wav(file: BinaryIO) -> bool:
    """Say whether it holds integers or floats. A compressed WAV does not decode in large packets."""
    head = _read_at(file, 0, 46)
    tag = head[44:46] if head[20:22] == b"\xfe\xff" else head[20:22]
    return head[8:16] == b"WAVEfmt " and tag in (b"\x01\0", b"\x03\0")


def _wav_runs_past_its_size(file: BinaryIO, name: str) -> bool:
    """Say whether a WAV holds more audio than its header states, and refuse one that holds less. FFmpeg hides both."""
    head = _read_at(file, 0, 36).ljust(36)
    if head[:4] not in (b"RIFF", b"RF64", b"BW64") or head[8:12] != b"WAVE":
        return False
    file_size = file.seek(0, io.SEEK_END)
    offset = 12
    for _ in range(_MAX_CHUNKS):
        kind, size = struct.unpack("<4sI", _read_at(file, offset, 8).ljust(8, b"\0"))
        offset += 8
        if kind == b"data":
            break
        offset += size + size % 2
        if offset > file_size:
            return False
    else:
        raise unreadable(name)
    if head[12:16] == b"ds64":
        (size,) = struct.unpack("<Q", head[28:36])
    if size in _UNKNOWN_SIZES:
        return True
    if offset + size > file_size * 1.001:
        raise cut_short(name)
    end = offset + size + size % 2
    kind, size = struct.unpack("<4sI", _read_at(file, end, 8).ljust(8, b"\0"))
    if kind == b"RIFF":
        raise _run_together(name)
    is_metadata = kind.strip().replace(b"_", b"").isalnum() and end + size < file_size
    return not is_metadata


def _wave64_header(file: BinaryIO, name: str) -> bytes:
    """Return a Wave64's header with its true sizes, since FFmpeg has no `ignore_length` for it. Others have none."""
    if _read_at(file, 0, 16) != _W64_RIFF:
        return b""
    header = bytearray(_read_at(file, 0, _MAX_W64_HEADER))
    file_size = file.seek(0, io.SEEK_END)
    offset = 40
    for _ in range(_MAX_CHUNKS):
        if offset + _W64_CHUNK.size > len(header):
            break
        kind, size = _W64_CHUNK.unpack_from(header, offset)
        if kind == _W64_DATA:
            _W64_CHUNK.pack_into(header, 0, _W64_RIFF, file_size)
            _W64_CHUNK.pack_into(header, offset, kind, _wave64_data_size(file, offset, size, name))
            return bytes(header[: offset + _W64_CHUNK.size])
        offset += size + -size % 8
    raise unreadable(name)


def _wave64_data_size(file: BinaryIO, offset: int, stated: int, name: str) -> int:
    """Return the size of the data chunk at `offset`. It runs to the end of the file unless another chunk follows."""
    rest = file.seek(0, io.SEEK_END) - offset
    if stated <= _W64_CHUNK.size or stated >= 2**62 or {stated, stated - _W64_CHUNK.size} & _UNKNOWN_SIZES:
        return rest
    if stated > rest * 1.001:
        raise cut_short(name)
    for end in (stated, stated + -stated % 8):  # not every writer pads its chunks
        kind, size = _W64_CHUNK.unpack(_read_at(file, offset + end, _W64_CHUNK.size).ljust(_W64_CHUNK.size, b"\0"))
        if kind == _W64_RIFF:
            raise _run_together(name)
        if len(set(kind)) > 8 and _W64_CHUNK.size <= size <= rest - end:  # a GUID, and not near-silent samples
            return stated
    return rest if rest >= stated + 8 else min(stated, rest)


def _stated_size(file: BinaryIO) -> int:
    """Return the size that a WMA or CAF header states. FFmpeg drops their stated length if the file is smaller."""
    head = _read_at(file, 0, 65_536)
    if head.startswith(b"caff") and (at := head.find(b"data")) > 0:
        return at + int.from_bytes(head[at + 4 : at + 12], "big", signed=True)
    if (at := head.find(_ASF_PROPERTIES)) > 0:
        return int.from_bytes(head[at + 40 : at + 48], "little")
    return 0


def _ends_inside_ogg_page(file: BinaryIO) -> bool:
    """An Ogg file states its length nowhere, but each of its pages does."""
    if _read_at(file, 0, 4) != b"OggS":
        return False
    tail = _read_at(file, max(0, file.seek(0, io.SEEK_END) - _MAX_OGG_PAGE), _MAX_OGG_PAGE)
    page = tail[tail.rfind(b"OggS\0") :]
    return len(page) < 27 or len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]])


def _id3_size(file: BinaryIO) -> int:
    tag = _read_at(file, 0, 10)
    if not tag.startswith(b"ID3"):
        return 0
    return 10 + sum(byte << shift for byte, shift in zip(tag[6:], (21, 14, 7, 0), strict=False))
