"""Reading a table without coordinates as tags: a class column, or a 0/1 column per class."""

import re
from collections import defaultdict

from fewbox_common.formats import columns
from fewbox_common.formats.reading import AmbiguousError
from fewbox_common.formats.table import Row, create_getter
from fewbox_common.formats.table_objects import ObjectReader
from fewbox_common.formats.values import parse_flag, unescape_formula

NUMERIC = re.compile(r"[-+]?\d[\d.,]*( ?PX)?")
GEOMETRY = re.compile(r"[A-Z ]*[(\[{].*\d.*[)\]}]|(\w+ )?-?[\d.]+(\s?[,; ]\s?-?[\d.]+)+")
IDS = ("", "id", "index", "unnamed0", "fold", "split", "count")
LIST_FIELDS = ("classes", "labels", "tags")
COORDINATE_LISTS = ("bbox", "box", "point", "points", "xy", "coordinates", "position", "geometry")


class NoAnnotationsError(AmbiguousError):
    """The table names images, but has no recognized classes or coordinates."""


def read_tags(reader: ObjectReader) -> None:
    table, reading = reader.table, reader.reading
    if (class_column := reader.roles.get("class")) is None:
        class_column = columns.claim_class_column(table, reader.roles.get("image"), reading)
    if class_column is None:
        class_column = table.claim_column(*columns.CLASS_TIERS[0])  # an empty one
    if class_column is not None:
        reader.presence |= dict.fromkeys(table.claim_columns(["count"]), "present")
    flag_columns = _claim_flag_columns(reader, is_one_hot=class_column is None)
    is_list = class_column is not None and table.fields[class_column] in LIST_FIELDS
    # Among tags, a score of 1 is a person's verification, as in Open Images.
    get_label, read_marks = create_getter(class_column), reader.create_marks_parser(False)

    def read_row(row: Row) -> None:
        image = reader.read_image(row)
        names = re.split("[;|,]" if is_list else "[;|]", unescape_formula(get_label(row)))
        flags = ((column, cell) for column, cell in enumerate(row) if column in flag_columns)
        names += [table.header[c] for c, cell in flags if reader.parse_flag_cell(c, cell)]
        if (names := list(filter(str.strip, names))) and reader.is_present(row):
            for name in names:
                reading.add_tag(image, name, read_marks(row).get("origin"))

    table.read_rows(reading, read_row)
    reader.check_table()


def _claim_flag_columns(reader: ObjectReader, is_one_hot: bool) -> set[int]:
    """Return the 0/1 columns of classes. Refuse unused columns that look like coordinates."""
    table = reader.table
    flags, others = set(), defaultdict(set)
    for _, row in table.rows:
        for column, cell in enumerate(row[: len(table.header)]):
            if parse_flag(cell) is None:
                others[column].add(cell.upper())
            elif cell and is_one_hot and table.fields[column] not in IDS:
                flags.add(column)
    # A column of only 0 and 1 is a class, even if it is named "plane" or "crowd".
    flags -= {reader.roles.get("image"), *reader.ignored_columns, *reader.presence}
    flags -= table.claimed & others.keys()
    reader.roles = {role: column for role, column in reader.roles.items() if column not in flags}
    reader.marks = {c: r for c, r in reader.marks.items() if c not in flags and r != "crowd"}
    reader.planes = {column: role for column, role in reader.planes.items() if column not in flags}
    unused = table.unused_columns
    numeric = [column for column in unused if any(map(NUMERIC.fullmatch, others[column]))]
    suspects = (numeric if len(numeric) > 1 else []) + [
        column
        for column in unused
        if table.fields[column] in COORDINATE_LISTS
        or any(GEOMETRY.fullmatch(cell) and not NUMERIC.fullmatch(cell) for cell in others[column])
    ]
    if suspects := suspects or ([*unused, *reader.presence] if is_one_hot and not flags else []):
        raise (NoAnnotationsError if is_one_hot else AmbiguousError)(
            f"the columns {table.format_headings(suspects)} are not understood. Name coordinates "
            "x, y or xmin, ymin, xmax, ymax; select the class with --class-field; "
            "or exclude a column with --ignore-column."
        )
    table.claimed |= flags
    return flags
