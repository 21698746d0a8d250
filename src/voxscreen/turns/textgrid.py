"""Turns in Praat's TextGrid. Its long and short forms hold the same values, with and without their labels."""

import re
from collections.abc import Iterator

from voxscreen.tables import Row
from voxscreen.turns.names import key, plain
from voxscreen.turns.turn import Turn, seconds, span

_HEADER = re.compile(r'\s*(?:File\s+type\s*=\s*"ooTextFile|"ooTextFile|"Praat chronological)', re.IGNORECASE)
_TOKEN = re.compile(r'(?P<value>"[^"]*(?:""[^"]*)*"|"|[^\s"=:![]+)|![^\n]*|\[[\d ]*\]')
_LABELS = re.compile(r"file|type|object|class|xmin|xmax|tiers\?|size|item|name|intervals|text|points|number|time|mark")
_SPEAKER_TIERS = ("speaker", "speakers")
_ADVICE = "Open it in Praat, and save the TextGrid as a text file."


def is_textgrid(text: str) -> bool:
    return _HEADER.match(text) is not None


def read_textgrid(text: str, name: str) -> list[list[Turn]]:
    """Return the ways to read the file, in the order to try them.

    In a lone tier, or one called `speaker`, the intervals' texts may be the names. Otherwise each tier is a speaker.
    """
    values = _Values(text, name)
    values.text("the file's type")
    if values.text("the object's class") != "TextGrid":
        raise values.row.error(f"this is not a TextGrid in the long or the short form. {_ADVICE}", "bad_textgrid")
    values.time("xmin")
    values.time("xmax")
    count = values.count() if values.take("<exists>") == "<exists>" else 0
    tiers = [(tier, turns) for tier, turns in (_tier(values) for _ in range(count)) if turns]
    values.finish()
    by_text = [turns for tier, turns in tiers if len(tiers) == 1 or key(tier) in _SPEAKER_TIERS]
    return [*by_text, [Turn(turn.span, tier) for tier, turns in tiers for turn in turns]]


class _Values:
    """Reads the file's values in order. `row` is the place of the last one."""

    def __init__(self, text: str, name: str) -> None:
        self._tokens = _tokens(text)
        self.row = Row(name, 1, {})

    def take(self, what: str) -> str:
        if (token := next(self._tokens, None)) is None:
            raise self.row.error(f"the file ends where {what} should follow. {_ADVICE}", "bad_textgrid")
        self.row = Row(self.row.table, token[0], {what: token[1]})
        return token[1]

    def text(self, what: str) -> str:
        value = self.take(what)
        if len(value) < 2 or not value.startswith('"'):
            raise self.row.error(f"{what} must be in double quotes, not {value[:40]!r}. {_ADVICE}", "bad_textgrid")
        return plain(value[1:-1].replace('""', '"'))

    def time(self, what: str) -> float:
        self.take(what)
        return seconds(self.row, what)

    def count(self) -> int:
        self.take("size")
        return int(self.row.number("size"))

    def finish(self) -> None:
        if token := next(self._tokens, None):
            raise Row(self.row.table, token[0], {}).error(
                f"the file holds more than its sizes state. {_ADVICE}", "bad_textgrid"
            )


def _tier(values: _Values) -> tuple[str, list[Turn]]:
    """Return a tier's name, and its intervals that are not empty, each under its text. A point tier has none."""
    has_intervals = values.text("the tier's class") == "IntervalTier"
    tier = values.text("the tier's name")
    values.time("xmin")
    values.time("xmax")
    turns = []
    for _ in range(values.count()):
        start_s = values.time("xmin" if has_intervals else "a point's time")
        end_s = values.time("xmax") if has_intervals else start_s
        turns.append(Turn(span(values.row, start_s, end_s), values.text("the text")))
    return tier, [turn for turn in turns if turn.speaker and has_intervals]


def _tokens(text: str) -> Iterator[tuple[int, str]]:
    """Yield each value with its line, and skip labels, indexes and comments."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    line, counted = 1, 0
    for token in _TOKEN.finditer(text):
        if (value := token["value"]) and not _LABELS.fullmatch(value.lower()):
            line += text.count("\n", counted, token.start())
            counted = token.start()
            yield line, value
