"""Whether a file's structure is unbroken, which tells a pause in its timestamps from bytes that were lost.

FFmpeg cannot say: it steps over damage to the next sound page or cluster, often without a word.
"""

import io
import struct
import zlib
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

_EBML, _SEGMENT, _CLUSTER = 0x1A45DFA3, 0x18538067, 0x1F43B675
# SeekHead, Info, Tracks, Cues, Tags, Chapters, Attachments
_METADATA = {0x114D9B74, 0x1549A966, 0x1654AE6B, 0x1C53BB6B, 0x1254C367, 0x1043A770, 0x1941A469}
_OUTSIDE_CLUSTERS = {_EBML, _SEGMENT, _CLUSTER, *_METADATA}
_IN_CLUSTERS = {0xE7, 0xA7, 0xAB, 0xA3, 0xA0, 0x5854}  # Timestamp, Position, PrevSize, the two blocks, SilentTracks
_ANYWHERE = {0xEC, 0xBF}  # Void, CRC-32
_MAX_TRAILER = 1024  # a tag may follow the last box, and so may any amount of padding
_NESTED = (b"moof", b"traf")
_MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


class _Box(NamedTuple):
    kind: bytes
    """Empty where the boxes break off."""
    start: int
    number: int
    """What follows the flags: a fragment's number, a track's, or a count of samples."""


def is_unbroken(file: BinaryIO, format_name: str) -> bool:
    """Say whether each part of a Matroska, Ogg or MP4 file follows the one before. Other formats cannot show it."""
    walk = {"matroska": _matroska, "ogg": _ogg, "mov": _mp4}.get(format_name.partition(",")[0])
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    return walk is not None and walk(file, size)


def has_lost_fragments(file: BinaryIO) -> bool:
    """Say whether a fragmented MP4 breaks off with more to come. FFmpeg takes the break for its end."""
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    if file.read(8)[4:] != b"ftyp":
        return False
    fragmented = False
    for kind, start, _ in _boxes(file, 0, size, nested=()):
        fragmented |= kind == b"moof"
        if fragmented and not kind:
            file.seek(start)
            blocks = iter(lambda: file.read(2**20), b"")
            return any(len(block) - block.count(0) > _MAX_TRAILER for block in blocks)
    return False


def _matroska(file: BinaryIO, size: int) -> bool:
    """Each element is a known one, and fits in its cluster and in the file. A live stream's clusters state no size."""
    cluster_end: int | None = 0
    while (start := file.tell()) < size:
        kind, _ = _ebml_number(file)
        marked, marker = _ebml_number(file)
        end = None if marked == 2 * marker - 1 else file.tell() + marked - marker
        if cluster_end is None:
            allowed, limit = kind in _IN_CLUSTERS or kind in _OUTSIDE_CLUSTERS, size
        elif start < cluster_end:
            allowed, limit = kind in _IN_CLUSTERS, cluster_end
        else:
            allowed, limit = kind in _OUTSIDE_CLUSTERS, size
        if not (allowed or kind in _ANYWHERE) or not marked or (end or 0) > limit:
            return False
        if kind == _CLUSTER:
            cluster_end = end
        elif kind != _SEGMENT:
            if end is None:
                return False
            file.seek(end)
    return True


def _ebml_number(file: BinaryIO) -> tuple[int, int]:
    """Read a number with the bit that marks its width still set, and return that bit too. An invalid number is 0."""
    first = int.from_bytes(file.read(1))
    more = 8 - first.bit_length()
    return first and int.from_bytes(bytes([first]) + file.read(more)), 1 << 7 * (more + 1)


def _ogg(file: BinaryIO, size: int) -> bool:
    """Each page has the right checksum, and the next number of its stream."""
    numbers: dict[int, int] = {}
    while file.tell() < size:
        head = file.read(27)
        if len(head) < 27 or not head.startswith(b"OggS"):
            return False
        serial, number, checksum = struct.unpack_from("<II4s", head, 14)
        lengths = file.read(head[26])
        page = head[:22] + bytes(4) + head[26:] + lengths + file.read(sum(lengths))
        is_first = head[5] & 2
        if checksum != _ogg_checksum(page) or not (is_first or numbers.get(serial) == number - 1):
            return False
        numbers[serial] = number
    return True


def _ogg_checksum(page: bytes) -> bytes:
    """Ogg's CRC is zlib's with the bits in the other order, and without its two inversions."""
    mirrored = zlib.crc32(page.translate(_MIRRORED), 0xFFFFFFFF) ^ 0xFFFFFFFF
    return mirrored.to_bytes(4).translate(_MIRRORED)


def _mp4(file: BinaryIO, size: int) -> bool:
    """The boxes fill the file, no fragment's number is skipped, and each fragment has its track and its samples."""
    fragment: int | None = None
    for kind, _, number in _boxes(file, 0, size):
        if not kind or (kind in (b"tfhd", b"trun") and not number):
            return False
        if kind == b"mfhd":
            if fragment is not None and number > fragment + 1:
                return False
            fragment = number
    return True


def _boxes(file: BinaryIO, start: int, end: int, nested: tuple[bytes, ...] = _NESTED) -> Iterator[_Box]:
    """Yield the boxes from `start` to `end`, and those within a fragment."""
    while start < end:
        file.seek(start)
        length, kind, flags, number = struct.unpack(">I4sII", file.read(16).ljust(16, b"\0"))
        length = {0: end - start, 1: flags << 32 | number}.get(length, length)
        if not 8 <= length <= end - start or not kind.strip().isalnum():
            yield _Box(b"", start, 0)
            return
        yield _Box(kind, start, number)
        if kind in nested[:1]:
            yield from _boxes(file, start + 8, start + length, nested[1:])
        start += length
