"""Tables as spreadsheets save them: any separator, a title above the header, a row of units."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property, partial
from itertools import chain, islice, product, repeat
from operator import itemgetter
from typing import Any

from fewbox_common.formats.fields import UNIT, get_role, get_unit, normalize_field_name
from fewbox_common.formats.reading import Reading

type Row = list[str]
type Rows = Iterable[tuple[int | str, Row]]  # each with its position in the file
type HeaderTest = Callable[[Table], bool]

SEPARATORS = ",;\t|"
MAX_TITLE_ROWS = 50
MAX_UNIT_ROWS = 3  # TrackMate writes two more rows of names, and then the units
UNIT_CELL = re.compile(rf"|-|{UNIT}|[(\[]\D*[)\]]", re.I)
AGGREGATES = {"total", "totals", "sum", "mean", "average"}
STATISTICS = {"sd", "min", "max"}  # ordinary names, unless the table has an aggregate too


class ShortRow(list[str]):
    """A row whose missing cells read as empty. Padding to a wide header would exhaust memory."""

    def __getitem__(self, index: Any) -> Any:
        return "" if isinstance(index, int) and index >= len(self) else super().__getitem__(index)


class Table:
    """The rows under a header. Readers claim columns by normalized name; the rest are unused."""

    def __init__(self, header: Row, rows: Rows = ()) -> None:
        self.header = header
        self.fields = list(map(normalize_field_name, header))
        self.rows = list(rows)
        for index, (position, row) in enumerate(self.rows):
            if "NA" in row:  # R's missing value
                row[:] = ["" if cell == "NA" else cell for cell in row]
            row.append("")  # index -1 stands for a column that the table lacks
            if len(row) <= len(header):
                self.rows[index] = position, ShortRow(row)
        self.separator = ""
        self.position_prefix = "line "
        self.image_name = ""  # for a table without an image column; by default the file's stem
        self.claimed: set[int] = set()
        self._indexes = defaultdict(list)
        for index, (heading, field) in enumerate(zip(header, self.fields, strict=True)):
            for name in {field, heading.casefold()} - {""}:
                self._indexes[name].append(index)

    def find_column(self, *names: str) -> int | None:
        """Return the index of the unclaimed column with the earliest of `names`."""
        for name in filter(self._indexes.__contains__, names):
            if indexes := [index for index in self._indexes[name] if index not in self.claimed]:
                units = {get_unit(self.header[index]): index for index in indexes}
                if len(units) < len(indexes) and self.rows:
                    raise ValueError(f"two columns are named {name}. Rename or remove one.")
                return units.get("pixels", units.get("", indexes[0]))
        return None

    def claim_column(self, *names: str) -> int | None:
        if (index := self.find_column(*names)) is not None:
            self.claimed.add(index)
        return index

    def claim_columns(self, names: Iterable[str]) -> list[int]:
        indexes = {index for name in names for index in self._indexes.get(name, ())} - self.claimed
        self.claimed |= indexes
        return sorted(indexes)

    def claim_roles(self, *roles: str) -> dict[int, str]:
        """Claim the columns that have one of the `roles` of `fields`, and return their roles."""
        columns = self.claim_columns(name for name in self.fields if get_role(name) in roles)
        return {column: get_role(self.fields[column]) for column in columns}

    @property
    def unused_columns(self) -> list[int]:
        unclaimed = set(range(len(self.header))) - self.claimed
        return sorted(unclaimed and unclaimed & self.filled_columns)

    @cached_property
    def filled_columns(self) -> set[int]:
        return {index for _, row in self.rows for index, cell in enumerate(row) if cell}

    def get_cells(self, column: int | None) -> list[str]:
        return [""] * len(self.rows) if column is None else [row[column] for _, row in self.rows]

    def format_headings(self, columns: Iterable[int]) -> str:
        return ", ".join(self.header[index] or f"column {index + 1}" for index in columns)

    def drop_summaries(self, reading: Reading, column: int) -> None:
        """Drop the rows that say Total or Mean in `column`, or in the first if that is empty."""
        names = [row[column] or row[0] for _, row in self.rows]
        if not AGGREGATES.isdisjoint(map(str.lower, set(names))):
            pairs = zip(self.rows, map(str.lower, names), strict=True)
            self.rows = [row for row, name in pairs if name not in AGGREGATES | STATISTICS]
            reading.count_skipped("rows of totals or means", len(names) - len(self.rows))

    def read_rows(self, reading: Reading, read_row: Callable[[Row], None]) -> None:
        """Call `read_row` on each row. Its errors become problems at the row's position."""
        width = len(self.header)
        for position, row in self.rows:
            with reading.enter_location(f"{self.position_prefix}{position}"):
                if len(row) > width + 1 and any(row[width:]) and self.separator:
                    raise ValueError(
                        "the row has more cells than the header. "
                        f"Put quotes around values that contain '{self.separator}'."
                    )
                read_row(row)


def create_getter(*columns: int | None) -> Callable[[Row], Any]:
    """Like `itemgetter`, with an empty cell for a column that is None."""
    return itemgetter(*(-1 if column is None else column for column in columns))


def parse_table(text: str, *header_tests: HeaderTest) -> Table | None:
    """Parse the table in delimited text. An earlier header test has priority."""
    for is_header, separator in product(header_tests, SEPARATORS):
        top_rows = _parse_rows(text[:200_000], separator)
        if table := find_table(top_rows, is_header, partial(_parse_rows, text, separator)):
            table.separator = separator
            return table
    return None


def find_table(rows: Rows, is_header: HeaderTest, reparse: Callable | None = None) -> Table | None:
    """Find the header in `rows`. `reparse` yields all rows, given the header's length."""
    for index, (_, header) in enumerate(islice(rows, MAX_TITLE_ROWS)):
        if len(header) > 1 and is_header(Table(header)):
            rest = islice(reparse(len(header)) if reparse else rows, index + 1, None)
            body = [entry for entry in rest if entry[1] != header]
            for count, (_, row) in enumerate(body[:MAX_UNIT_ROWS], 1):
                if re.search(r"(^|\t)-?\d|\.\w", "\t".join(row)):  # numbers or file names
                    break
                if all(map(UNIT_CELL.fullmatch, row)):
                    pairs = zip(header, chain(row, repeat("")), strict=False)
                    header = [f"{a} ({b.strip('()[]')})" if b.strip("-") else a for a, b in pairs]
                    return Table(header, body[count:])
            return Table(header, body)
    return None


def _parse_rows(text: str, separator: str, column_count: int = 0) -> Rows:
    """Yield the non-empty rows. Errors are raised only once `column_count` is known."""
    # A quote that is never closed takes in this last line, which is otherwise an empty row.
    lines = chain(io.StringIO(text, newline=""), ["\n", separator * column_count])
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if column_count and reader.line_num > line:
                inner_lines = (part for cell in cells for part in cell.splitlines()[1:])
                if any(part.count(separator) >= max(1, column_count - 2) for part in inner_lines):
                    raise csv.Error("a quoted value extends over the following rows")
            if any(row := list(map(str.strip, cells))):
                yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        if column_count:
            raise ValueError(f"line {line}: {error}. Is a quote left open?") from error
