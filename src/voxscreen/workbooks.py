"""Reads the sheets of an Excel or OpenDocument workbook as text, as their user sees them."""

import io
from collections.abc import Iterator

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from voxscreen.errors import BadInput

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read_sheets(data: bytes, *, name: str) -> dict[str, list[tuple[int, list[str]]]]:
    """Return the number and the cells of each row that is not empty, for each sheet that is not hidden."""
    merges = not name.lower().endswith(".ods")  # calamine does not read those of OpenDocument
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        return {
            sheet.name: list(_rows(workbook.get_sheet_by_name(sheet.name, load_merged_cells=merges)))
            for sheet in workbook.sheets_metadata
            if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
        }
    except CalamineError as error:
        raise BadInput(
            f"{name} cannot be read as a workbook ({error}). Save it as CSV, or without a password."
        ) from error


def _rows(sheet: CalamineSheet) -> Iterator[tuple[int, list[str]]]:
    """A cell that is merged down over several rows holds for each of them."""
    cells = [list(map(_text, row)) for row in sheet.to_python(skip_empty_area=False)]
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in cells[top + 1 : bottom + 1]:
            row[left : left + 1] = cells[top][left : left + 1]
    return ((number, row) for number, row in enumerate(cells, start=1) if any(row))


def _text(value: object) -> str:
    return f"{value:.15g}" if isinstance(value, float) else str(value).strip()
