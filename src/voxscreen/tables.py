"""Reads tables as people save them: any usual separator, encoding or letter case, with titles and empty rows.

What it writes, a spreadsheet can open safely.
"""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

from bs4 import UnicodeDammit

from voxscreen.errors import BadInput

if TYPE_CHECKING:
    from _csv import Reader

_SEPARATORS = "\t;|,"  # the comma is last, because tables with the other separators have it in their numbers
_MAX_TITLE_LINES = 100
_END = "end of table"

Lines = Sequence[tuple[int, list[str]]]
"""The number and the cells of each row that is not empty."""


@dataclass(frozen=True)
class Row:
    """One row of a table, by column name."""

    table: str
    line: int
    cells: Mapping[str, str]

    def get(self, column: str) -> str:
        """Return the cell, or an empty string if the table or the row has no such column."""
        return self.cells.get(column, "")

    def number(self, column: str) -> float:
        """Return the cell as a number, written with a decimal point or a decimal comma."""
        value = parse_number(self.get(column))
        if value is None:
            raise self.error(f"{column} must be a number, not {self.get(column)[:40]!r}.", "not_a_time")
        return value

    def error(self, problem: str, cause: str = "bad_line") -> BadInput:
        """Return an error that names this row."""
        return BadInput(f"{self.table}, line {self.line}: {problem}", cause, line=self.line)


def parse_number(text: str) -> float | None:
    """Return the finite number that `text` holds, if it holds one."""
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        return None
    return value if math.isfinite(value) else None


def as_seen(name: str) -> str:
    """Return one spelling for names that look the same: without invisible marks, and with accents joined."""
    visible = "".join(character for character in name if not _is_invisible(character))
    return unicodedata.normalize("NFKC", visible).strip()


def read_text(data: bytes, *, name: str) -> str:
    """Return the text of a file in one of the encodings that editors and spreadsheets write."""
    text = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup  # a byte order mark comes first
    if text is None or "\0" in text:
        raise BadInput(f"{name} is not a text file. Save it as CSV, in UTF-8.", "not_text")
    return text


def read_rows(data: bytes, *, name: str) -> list[tuple[int, list[str]]]:
    """Return the line number and the cells of each row that is not empty, of a table with no single header row."""
    text = read_text(data, name=name)
    lines = list(filter(None, text.splitlines()))
    separator = max(_SEPARATORS, key=lambda mark: sum(mark in line for line in lines))
    return _split(text, separator, name)


def read_table(
    data: bytes, *, name: str, required: Sequence[str], aliases: Mapping[str, str] | None = None
) -> list[Row]:
    """Return the rows below the first one that names every `required` column.

    Column names are compared in lower case, with `_` for spaces and punctuation. `aliases` maps other names to ours.
    """
    text = read_text(data, name=name)
    for number, line in enumerate(islice(io.StringIO(text, newline=""), _MAX_TITLE_LINES), start=1):
        for mark in _SEPARATORS:
            header = _column_names(next(_reader([line[: csv.field_size_limit()]], mark)), aliases or {})
            if set(required) <= set(header):
                return _named([row for row in _split(text, mark, name) if row[0] >= number], header, name)
    raise _no_header(name, required)


def _read_sheet(
    sheets: Mapping[str, Lines], *, name: str, required: Sequence[str], aliases: Mapping[str, str] | None = None
) -> list[Row]:
    """As `read_table`, for the one sheet of a workbook that has the `required` columns."""
    found = {}
    for title, rows in sheets.items():
        headers = enumerate(_column_names(cells, aliases or {}) for _, cells in rows[:_MAX_TITLE_LINES])
        if first := next(((at, header) for at, header in headers if set(required) <= set(header)), None):
            found[title] = (rows[first[0] :], first[1])
    if len(found) > 1:
        raise BadInput(f"{name} has several sheets that could be meant: {', '.join(found)}. Hide all but one.")
    if not found:
        raise _no_header(name, required)
    return _named(*found.popitem()[1], name)


def read_spreadsheet(data: bytes, *, name: str, required: Sequence[str], aliases: Mapping[str, str]) -> list[Row]:
    """A workbook, if that is what its name says, and otherwise CSV. It must have rows."""
    from voxscreen import workbooks

    if name.lower().endswith(workbooks.SUFFIXES):
        rows = _read_sheet(workbooks.read_sheets(data, name=name), name=name, required=required, aliases=aliases)
    else:
        rows = read_table(data, name=name, required=required, aliases=aliases)
    if not rows:
        raise BadInput(f"{name} has no rows below its header.")
    return rows


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]], *, encoding: str) -> None:
    """Write a CSV file in which no text is run as a formula. It tells of patients, so other accounts cannot read it."""
    path.touch(mode=0o660)
    with path.open("w", newline="", encoding=encoding) as file:
        csv.writer(file).writerows([header, *(map(_inert, row) for row in rows)])


def _is_invisible(character: str) -> bool:
    return unicodedata.category(character) == "Cf" or character == "\u034f" or "\ufe00" <= character <= "\ufe0f"


def _inert(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@")) else cell


def _reader(lines: Iterable[str], separator: str) -> "Reader":
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _split(text: str, separator: str, name: str) -> list[tuple[int, list[str]]]:
    # An open quote swallows the rest of the file, which shows when this last line does not come out as a row.
    reader = _reader(chain(io.StringIO(text, newline=""), [_END]), separator)
    try:
        stripped = ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
        rows = [(line, cells) for line, cells in stripped if any(cells)]
    except csv.Error as error:
        problem = f"{error}. Look for a quote that is never closed."
        raise Row(name, reader.line_num, {}).error(problem, "open_quote") from error
    if rows.pop()[1] != [_END]:
        raise Row(name, rows[-1][0] + 1 if rows else 1, {}).error("a quote is never closed.", "open_quote")
    return rows


def _column_names(cells: Sequence[str], aliases: Mapping[str, str]) -> list[str]:
    """Return our name for each column. An alias stands for a column only if the table lacks the column itself."""
    names = [re.sub(r"[\W_]+", "_", cell[:80].lower()).strip("_") for cell in cells]
    present = set(names)
    return [aliases[name] if name in aliases and aliases[name] not in present else name for name in names]


def _no_header(name: str, required: Sequence[str]) -> BadInput:
    return BadInput(
        f"{name} has no header row with the columns {', '.join(required)}. Add or rename them.", "no_header"
    )


def _named(lines: Lines, header: Sequence[str], name: str) -> list[Row]:
    """The first of the `lines` is the header. Tables that were pasted together repeat it."""
    rows = []
    for line, cells in (each for each in lines if each[1] != lines[0][1]):
        named: dict[str, str] = {}
        row = Row(name, line, named)
        if any(cells[len(header) :]):
            raise row.error(
                "there are more cells than columns. Put quotes around a cell that holds the separator.", "extra_cells"
            )
        for column, cell in zip(header, cells, strict=False):
            if column and named.setdefault(column, cell) != cell:
                raise row.error(
                    f"two columns are named {column}, and they differ. Remove or rename one.", "twin_columns"
                )
        rows.append(row)
    return rows
