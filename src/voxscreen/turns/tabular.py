"""Turns with one to a line: CSV and its relatives, Audacity's labels, and RTTM."""

from voxscreen.errors import BadInput
from voxscreen.tables import Row, read_rows, read_table
from voxscreen.turns.names import plain
from voxscreen.turns.turn import Turn, is_time, seconds, span

_COLUMNS = ("start", "end", "speaker")
_ALIASES = {
    f"{word}{unit}": column
    for column, words in (("start", ("start", "begin", "onset")), ("end", ("end", "stop", "offset")))
    for word in words
    for unit in ("", "_time", "_s", "_sec", "_seconds", "_time_s")
} | {"role": "speaker", "label": "speaker"}
_RTTM_COLUMNS = ("type", "file", "channel", "start", "duration", "orthography", "subtype", "speaker")


def is_rttm(text: str) -> bool:
    return any(len(fields) >= 8 and is_time(fields[3]) for _, fields in _speaker_records(text))


def read_rttm(text: str, name: str) -> list[Turn]:
    rows = [Row(name, line, dict(zip(_RTTM_COLUMNS, fields, strict=False))) for line, fields in _speaker_records(text)]
    if len({row.get("file") for row in rows}) > 1:
        raise BadInput(
            f"{name} describes several recordings. Keep the lines of this one, on a single clock.", "several_recordings"
        )
    return [_turn(row, start_s := seconds(row, "start"), start_s + seconds(row, "duration")) for row in rows]


def read_csv(data: bytes, name: str) -> list[Turn]:
    return [_turn(row, seconds(row, "start"), seconds(row, "end")) for row in _csv_rows(data, name)]


def _speaker_records(text: str) -> list[tuple[int, list[str]]]:
    lines = enumerate((line.split() for line in text.splitlines()), start=1)
    return [(line, fields) for line, fields in lines if fields and fields[0].upper() == "SPEAKER"]


def _csv_rows(data: bytes, name: str) -> list[Row]:
    # Audacity's label files have no header, and a line that starts with a backslash under a label with frequencies.
    rows = {line: cells for line, cells in read_rows(data, name=name) if cells[0] != "\\"}
    if rows and all(any(map(is_time, cells[:2])) and not any(cells[3:]) for cells in rows.values()):
        return [Row(name, line, dict(zip(_COLUMNS, cells, strict=False))) for line, cells in rows.items()]
    return read_table(data, name=name, required=_COLUMNS, aliases=_ALIASES)


def _turn(row: Row, start_s: float, end_s: float) -> Turn:
    if not (speaker := plain(row.get("speaker"))):
        raise row.error("the turn has no speaker.", "no_speaker")
    return Turn(span(row, start_s, end_s), speaker)
