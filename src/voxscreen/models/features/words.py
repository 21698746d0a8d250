"""Words in any script: also where no spaces part them, and where a language is written in two ways."""

from collections.abc import Callable
from functools import cache, partial

import regex

# Unicode's line-breaking classes name the scripts without spaces: Chinese, Japanese, Thai, Lao, Khmer and Burmese.
_UNSPACED = r"[[\p{lb=ID}\p{lb=CJ}\p{lb=SA}]&&\w]"
_WORD = regex.compile(rf"{_UNSPACED}\p{{M}}*|[\w--{_UNSPACED}]+", regex.VERSION1)
_WORD_OR_MARK = regex.compile(rf"{_WORD.pattern}|\S", regex.VERSION1)


def split_words(text: str, *, punctuation: bool = False) -> list[str]:
    """In a script without spaces, each character counts as a word, with its vowel signs and tones."""
    return (_WORD_OR_MARK if punctuation else _WORD).findall(text)


def in_one_script(text: str, language: str) -> str:
    """Whisper picks a script anew for each segment, and a model would take that for a difference between patients."""
    return _converter(language)(text)


@cache
def _converter(language: str) -> Callable[[str], str]:
    """Toward the script that can be reached without guessing: simplified characters, and Latin letters."""
    if language in ("zh", "yue"):
        from opencc import OpenCC

        return OpenCC("t2s").convert
    if language in ("sr", "bs", "hr"):
        from cyrtranslit import to_latin

        return partial(to_latin, lang_code="sr")
    return str
