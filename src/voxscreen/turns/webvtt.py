"""Turns in WebVTT. Teams names a cue's speaker with `<v Name>`, and Zoom with `Name:` before the text."""

import html
import io
import re
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from voxscreen.result import Span
from voxscreen.tables import Row
from voxscreen.turns.names import key, plain
from voxscreen.turns.turn import Turn, is_time, seconds, span

_NOT_A_CUE = re.compile(r"(?:WEBVTT|NOTE|STYLE|REGION)\b", re.IGNORECASE)
_TIMES = re.compile(r"(?P<start>\S+?)\s*-->\s*(?P<end>\S*)")
_VOICE = re.compile(r"<v(?:\.[^\s<>]*)?(?:\s([^<>]*))?>|</v>", re.IGNORECASE)
_TAG = re.compile(r"<[^<>]*>")
_NAME_END = re.compile(r"[:\uff1a](?!\d)")
_LONG_NUMBER = re.compile(r"&#(?=\d{8})")  # no character has one, and `html.unescape` can fail on it


class _Cue(NamedTuple):
    span: Span
    lines: list[str]


def is_webvtt(text: str) -> bool:
    return text.lstrip()[:6].upper() == "WEBVTT"


def read_webvtt(text: str, name: str) -> list[Turn]:
    """Return a turn for each speaker of each cue. A cue with several gives each of them the whole of its time."""
    cues = [cue for block in _blocks(text) for cue in _cues(block, name)]
    if any(_VOICE.search(line) for cue in cues for line in cue.lines):
        return [Turn(cue.span, voice) for cue in cues for voice in _voices(" ".join(cue.lines))]
    prefixes = [[_prefix(line) for line in cue.lines] or [""] for cue in cues]
    # A later line may be a sentence with a colon in it, so it counts only with a name that starts some cue.
    known = {key(first) for first, *_ in prefixes if first}
    return [
        Turn(cue.span, speaker)
        for cue, (first, *later) in zip(cues, prefixes, strict=True)
        for speaker in (first, *(prefix for prefix in later if key(prefix) in known))
    ]


def _blocks(text: str) -> Iterator[list[tuple[int, str]]]:
    """Yield each run of lines that are not blank, with their numbers."""
    lines = enumerate(map(str.strip, io.StringIO(text, newline=None)), start=1)
    return (list(block) for filled, block in groupby(lines, key=lambda line: bool(line[1])) if filled)


def _cues(block: list[tuple[int, str]], name: str) -> list[_Cue]:
    """Return the block's cue, or several if the blank lines between them were left out."""
    is_cue = not _NOT_A_CUE.match(block[0][1])
    cues: list[_Cue] = []
    for number, line in block:
        times = _TIMES.match(line)
        if times and ((is_cue and not cues) or is_time(times["start"]) or is_time(times["end"])):
            row = Row(name, number, times.groupdict())
            cues.append(_Cue(span(row, seconds(row, "start"), seconds(row, "end")), []))
        elif cues:
            cues[-1].lines.append(line)
    if is_cue and not cues:
        raise Row(name, block[0][0], {}).error(
            "the cue has no times, such as 00:01:02.500 --> 00:01:04.000.", "not_a_time"
        )
    return cues


def _voices(payload: str) -> list[str]:
    """Return the names in voice tags, and an empty one for words outside them."""
    opening, *parts = _VOICE.split(payload)
    spoken = [(None, opening), *zip(parts[::2], parts[1::2], strict=True)]
    voices = [plain(_text(voice or "")) for voice, words in spoken if voice or re.search(r"\w", _text(words))]
    return voices or [""]


def _prefix(line: str) -> str:
    """Return the name before a line's colon. Captions mark a change of speaker with a dash or `>>`."""
    prefix, *rest = _NAME_END.split(_text(line), maxsplit=1)
    return plain(prefix).lstrip("-> ") if rest else ""


def _text(markup: str) -> str:
    return html.unescape(_LONG_NUMBER.sub("&amp;#", _TAG.sub("", markup)))
