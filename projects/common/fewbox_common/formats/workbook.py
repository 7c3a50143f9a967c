"""The cells of .xlsx, .xls and .ods workbooks, as text."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from fewbox_common.formats.reading import Reading
from fewbox_common.formats.table import Row
from fewbox_common.formats.table_numbers import GROUPED

MAX_UNPACKED_BYTES = 512 * 2**20
WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
ODS_MERGE = re.compile(rb'number-rows-spanned="(?!1")')


def read_sheets(data: bytes, reading: Reading) -> Iterator[tuple[str, list[tuple[int, Row]]]]:
    """Yield each visible sheet's name and non-empty rows. Other archives have no sheets."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        if data.startswith(b"PK") and not _check_archive(data):
            return
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        for metadata in workbook.sheets_metadata:
            if metadata.visible != SheetVisibleEnum.Visible:
                reading.count_skipped(f"hidden sheets ({metadata.name})")
            elif (sheet := workbook.get_sheet_by_name(metadata.name, load_merged_cells=True)).end:
                yield metadata.name, _read_rows(sheet)
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ValueError(f"the workbook is unreadable ({error}). Save it as CSV UTF-8.") from error


def _check_archive(data: bytes) -> bool:
    """Return whether the zip is a workbook. Raise ValueError if it is too large to unpack."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if WORKBOOK_PARTS.isdisjoint(archive.namelist()):
            return False
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            limit = MAX_UNPACKED_BYTES >> 20
            raise ValueError(f"the workbook unpacks to over {limit} MiB. Save it as CSV UTF-8.")
        # An understated size fails the checksum. Other methods expand without a bound.
        methods = {member.compress_type for member in archive.infolist()}
        if methods - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED} or archive.testzip():
            raise zipfile.BadZipFile("invalid checksum or compression method")
        # The library does not report the merged cells of .ods files.
        if "content.xml" in archive.namelist() and ODS_MERGE.search(archive.read("content.xml")):
            raise ValueError("it has cells that are merged over rows. Save it as .xlsx.")
    return True


def _read_rows(sheet: Any) -> list[tuple[int, Row]]:
    """A cell that is merged over several rows applies to each of them."""
    from python_calamine import MergedCellsNotSupported

    values = enumerate(sheet.iter_rows(preserve_errors=True))
    rows = {i: list(map(_format_cell, row)) for i, row in values if row.count("") < len(row)}
    last_row, last_column = sheet.end
    with suppress(MergedCellsNotSupported):
        for (top, left), (bottom, _) in sheet.merged_cell_ranges:
            column = left - last_column - 1  # from the end, as rows omit empty leading columns
            if top in rows and -len(rows[top]) <= column < 0:
                for index in filter(rows.__contains__, range(top + 1, min(bottom, last_row) + 1)):
                    rows[index][column] = rows[top][column]
    return [(index + 1, row) for index, row in rows.items() if any(row)]


def _format_cell(value: Any) -> str:
    if not isinstance(value, float):
        return str(getattr(value, "value", value)).strip()  # an error has a `value`
    cell = str(value).removesuffix(".0")
    return f"{cell}0" if GROUPED["."].fullmatch(cell) else cell  # 1.2340 is no 1234
