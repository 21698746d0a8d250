"""Removes what Whisper wrote and nobody said.

Repetition alone proves nothing, since people repeat themselves. The evidence is a decoder that never stopped, or more
text than the voice had time for.
"""

import re
from itertools import accumulate, takewhile

_MIN_VOICE_S = 0.2
# Nobody keeps up these rates; ordinary speech is about half as fast. Tokens would vary tenfold between languages.
_MAX_CHARACTERS_PER_S = 30
_MAX_WORDS_PER_S = 6
_SLACK_S = 0.5  # voice detection clips the edges of words
_MIN_LOOP_CHARACTERS = 12

_ENDLESS = re.compile(r"(.{1,20}?)\1{20,}", re.DOTALL)
_REPEATED = re.compile(r"(.{1,7}?)\1{3,}|(.{8,}?)\2+", re.DOTALL)
_STOPS = ".!?\u3002\uff01\uff1f\u061f\u0964"  # Latin, Chinese, Arabic and Devanagari
_SENTENCE_END = re.compile(f"[{_STOPS}]")
_WORD_END = re.compile(r"\S(?=\s)")
_CLAUSE_END = re.compile(f"(?<=[{_STOPS},\uff0c\u3001\u060c])")


def spoken(text: str, speech_s: float, *, finished: bool) -> str:
    """Return the part of a window's `text` that `speech_s` seconds of voice can have said.

    `finished` says whether the decoder ended by itself, rather than at its limit of tokens.
    """
    if speech_s < _MIN_VOICE_S:
        return ""
    text = text.replace("\ufffd", "")  # half a character
    if not finished:
        text = _without_final_loop(text)
    text = _ENDLESS.sub(r"\1", text)
    while not _fits(text, speech_s):
        run = max(_REPEATED.finditer(text), key=lambda match: len(match[0]), default=None)
        if run is None:
            return _opening(text, speech_s).strip()
        text = text[: run.start()] + (run[1] or run[2]) + text[run.end() :]
    return text.strip()


def _fits(text: str, speech_s: float) -> bool:
    needed_s = max(len(text.strip()) / _MAX_CHARACTERS_PER_S, len(text.split()) / _MAX_WORDS_PER_S)
    return needed_s <= speech_s + _SLACK_S


def _without_final_loop(text: str) -> str:
    """If `text` ends by repeating something, end it after the first time."""
    backwards = text[::-1]
    repeats = {
        period: sum(takewhile(bool, map(str.__eq__, backwards, backwards[period:])))
        for period in range(1, len(text) // 2 + 1)
    }
    loops = [period for period, repeated in repeats.items() if repeated >= max(period, _MIN_LOOP_CHARACTERS)]
    if not loops:
        return text
    period = max(loops, key=repeats.__getitem__)
    cut = len(text) - repeats[period]
    # The cut comes early if the words before the loop end as it does.
    end = _SENTENCE_END.search(text, cut - 1, cut + period) or _WORD_END.search(text, cut - 1, cut + period)
    return text[: end.end() if end else cut]


def _opening(text: str, speech_s: float) -> str:
    """Invented text follows the real words: keep the first clauses, once each, as far as an ordinary pace allows."""
    clauses = dict.fromkeys(_CLAUSE_END.split(text))
    return max((opening for opening in accumulate(clauses) if _fits(opening, speech_s / 2)), key=len, default="")
