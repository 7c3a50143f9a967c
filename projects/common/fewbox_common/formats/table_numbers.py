"""Numbers in a table's cells, with either decimal mark and with thousands separators."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from itertools import chain

from fewbox_common.formats.reading import AmbiguousError, Reading
from fewbox_common.formats.table import Table, create_getter
from fewbox_common.formats.values import MAX_MAGNITUDE, parse_number

DECIMAL = {mark: re.compile(rf"[-+]?[\d.,]*\{mark}\d+([eE][-+]?\d+)?") for mark in ".,"}
GROUPED = {mark: re.compile(rf"-?[1-9]\d{{0,2}}(\{mark}\d{{3}})+") for mark in ".,"}


def create_number_parser(
    table: Table, columns: Iterable[int | None], reading: Reading
) -> Callable[[str], float]:
    """Return a parser for the cells of `columns`, which share one decimal mark."""
    get_cells = create_getter(None, *(column for column in columns if column is not None), None)
    cells = list(filter(None, chain.from_iterable(get_cells(row) for _, row in table.rows)))
    mark = _detect_decimal_mark(cells, table.separator, reading)
    thousands = "," if mark == "." else "."

    def parse_cell(cell: str) -> float:
        try:
            if mark == "." and -MAX_MAGNITUDE < (value := float(cell)) < MAX_MAGNITUDE:
                return value
        except ValueError:
            pass
        cell = _normalize_number(cell)
        if GROUPED[thousands].fullmatch(cell.partition(mark)[0]):
            cell = cell.replace(thousands, "")
        return parse_number(cell.replace(",", ".") if DECIMAL[","].fullmatch(cell) else cell)

    return parse_cell


def _normalize_number(cell: str) -> str:
    cell = unicodedata.normalize("NFKC", cell).replace("\u2212", "-")
    return re.sub(r"[\s'\u2019]|px$", "", cell)


def _detect_decimal_mark(cells: list[str], separator: str, reading: Reading) -> str:
    """A cell such as 1,5 or 0.25 determines the mark. 1,234 and 1.234 do not."""
    marks, ambiguous = [], {}
    for mark in ".,":
        for cell in (_normalize_number(cell) for cell in cells if mark in cell):
            if GROUPED[mark].fullmatch(cell):
                ambiguous[mark] = cell
                if mark == "." and cell.index(".") < 3:
                    continue  # otherwise over 100,000 pixels if it were a thousands separator
            if DECIMAL[mark].fullmatch(cell) and (mark == "." or cell != ambiguous.get(mark)):
                marks.append(mark)
                break
    if len(marks) == 1 or not ambiguous:
        return marks[0] if marks else "."
    if option := reading.use_option("decimal"):
        return "." if option == "point" else ","
    if not marks and [*ambiguous] == [","] and separator == ";":
        return ","
    may_group = separator == ";" or (separator in ("\t", "|") and any(map(str.isdecimal, cells)))
    if not marks and [*ambiguous] == ["."] and not may_group:
        return "."
    raise AmbiguousError(
        f"the separator in {ambiguous.popitem()[1]} could mark decimals or thousands. "
        "Give the table's decimal mark with --decimal point or --decimal comma."
    )
