"""Reading a table's rows as boxes and points. Every table format goes through `ObjectReader`."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import cache, cached_property
from typing import Any

from fewbox_common.annotations import Box, Image
from fewbox_common.formats import columns, fields, shapes
from fewbox_common.formats.columns import CORNERS, IMAGE_SIZE, POINT, SIZE
from fewbox_common.formats.fields import IGNORE_HINT, get_unit, normalize_field_name
from fewbox_common.formats.reading import AmbiguousError, Reading
from fewbox_common.formats.table import Row, Table, create_getter
from fewbox_common.formats.table_numbers import create_number_parser
from fewbox_common.formats.values import parse_flag, parse_id, unescape_formula


class ObjectReader:
    """Claims the columns of `table`. `roles` are those that the format has already assigned."""

    def __init__(self, table: Table, reading: Reading, **roles: int | None) -> None:
        self.table, self.reading = table, reading
        table.claimed.update(column for column in roles.values() if column is not None)
        self.ignored_columns = table.claim_columns(filter(reading.is_field_ignored, table.fields))
        class_field = normalize_field_name(reading.options.class_field or "")
        if (class_column := table.claim_column(class_field)) is not None:
            roles["class"] = class_column
            reading.use_option("class_field")
        if "image" not in roles:
            roles["image"] = columns.claim_image_column(table)
        for column in {roles["image"] or 0, table.find_column("label") or 0}:
            if roles["image"] in (None, column):
                table.drop_summaries(reading, column)
        if "shape" not in roles and self._has_only("type", columns.SHAPES):
            roles["shape"] = table.claim_column("type")
        roles |= {r: table.claim_column(*columns.ROLES[r]) for r in columns.ROLES if r not in roles}
        angles = [name for name in table.fields if fields.get_role(name) == "angle"]
        roles |= {} if "angle" in roles else {"angle": table.claim_column(*angles)}
        roles["score"] = self._claim_score_column()
        self.roles = {role: column for role, column in roles.items() if column is not None}
        # These map a column to its role, since several columns may have the same.
        self.marks = table.claim_roles(*fields.MARK_ROLES)
        self.marks |= {column: role for role, column in self.roles.items() if role == "score"}
        self.planes = table.claim_roles("plane", "frame")
        self.presence = table.claim_roles("present", "absent")
        status = ["status"] if self._has_only("status", {"present", "absent"}) else []
        self.presence |= dict.fromkeys(table.claim_columns(["visibility", *status]), "present")
        self.one_based_planes = {c for c in self.planes if table.fields[c] == "slice"}
        table.claim_columns(columns.BOOKKEEPING)
        table.claimed.update([] if table.fields[0] else [0])  # a row index
        numeric = self._get_columns(*POINT, *CORNERS, *SIZE, "score", "angle")
        self.parse_number = create_number_parser(table, numeric, reading)
        self.get_image_key = create_getter(*self._get_columns("image", "directory"))
        self.images: dict[tuple[str, str], Image] = {}
        self._seen_planes: dict[tuple[tuple[str, str], int], set[float]] = defaultdict(set)

    def _has_only(self, name: str, values: set[str]) -> bool:
        column = self.table.find_column(name)
        return column is not None and {*map(str.lower, self.table.get_cells(column))} <= values

    def _claim_score_column(self) -> int | None:
        roles = {name: fields.get_role(name) for name in self.table.fields}
        names = [name for name, role in roles.items() if role in ("score", "rating")]
        for name in sorted(names, key=lambda name: (roles[name] != "score", len(name))):
            cells = set(self.table.get_cells(self.table.find_column(name))) - {""}
            if any(fields.is_score(roles[name], cell) for cell in cells):
                return self.table.claim_column(name)
            self.table.claim_columns([] if cells else [name])  # saves a scan for unused columns
        return None

    def _get_columns(self, *roles: str) -> list[int | None]:
        return list(map(self.roles.get, roles))

    def has_roles(self, *roles: str) -> bool:
        return all(role in self.roles for role in roles)

    @property
    def has_geometry(self) -> bool:
        names = {self.table.fields[self.roles[r]] for r in POINT + CORNERS if r in self.roles}
        return bool(names - {"row"})  # on its own, a row number

    @property
    def has_center(self) -> bool:
        return self.has_roles("x") and self.table.fields[self.roles["x"]] in columns.CENTER_X

    @property
    def unit(self) -> str:
        """The unit that the coordinates' headings state, if any."""
        roles = {*POINT, *CORNERS} & self.roles.keys()
        units = {get_unit(self.table.header[self.roles[role]]) for role in roles} - {""}
        if len(units) > 1:
            raise ValueError(f"the coordinates are in {' and '.join(sorted(units))}. Use one unit.")
        return "".join(units)

    def get_image(self, name: str, directory: str = "") -> Image:
        if (key := (name, directory)) not in self.images:
            if not self.has_roles("image"):
                name = self.table.image_name or self.reading.select_image_name()
            self.images[key] = self.reading.add_image(unescape_formula(name), scope=directory)
        return self.images[key]

    def read_image(self, row: Row) -> Image:
        """Return the row's image, and record the row's plane."""
        image = self.images.get(key := self.get_image_key(row)) or self.get_image(*key)
        for column in self.planes:
            if row[column]:
                plane = self.parse_number(row[column]) - (column in self.one_based_planes)
                self._seen_planes[key, column].add(max(0, plane))
        if not image.width and "image_width" in self.roles and "image_height" in self.roles:
            size = [round(self.parse_number(row[self.roles[r]] or "0")) for r in IMAGE_SIZE]
            image.width, image.height = size if min(size) > 0 else (0, 0)
        return image

    def parse_flag_cell(self, column: int, cell: str, may_be_empty: bool = True) -> bool:
        if (flag := parse_flag(cell)) is None or not (cell or may_be_empty):
            heading = self.table.header[column]
            raise ValueError(f"{heading} is '{cell}', not 1 or 0. {IGNORE_HINT} '{heading}'.")
        return flag

    def is_present(self, row: Row) -> bool:
        """Whether no presence column marks the row as absent. Absent rows are counted."""
        for column in self.presence.keys() & self.table.filled_columns:
            cell, means_absent = row[column], self.presence[column] == "absent"
            is_count = parse_flag(cell) is None and cell[0].isdecimal()  # or a degree of visibility
            if (is_count or self.parse_flag_cell(column, cell, means_absent)) == means_absent:
                self.reading.count_skipped(f"rows that {self.table.header[column]} marks as absent")
                return False
        return True

    def create_marks_parser(self, has_model_scores: bool) -> Callable[[Row], dict[str, Any]]:
        """Return a function from a row to the origin, score and crowd flag of its object."""
        get_cells = create_getter(*self.marks, None, None)

        @cache
        def parse_cells(cells: tuple[str, ...]) -> dict[str, Any]:
            marks = [
                (role, self.parse_flag_cell(column, cell) if role == "crowd" else cell)
                for (column, role), cell in zip(self.marks.items(), cells, strict=False)
            ]
            return fields.parse_marks(marks, has_model_scores, self.parse_number)

        return lambda row: parse_cells(get_cells(row))

    def check_table(self) -> None:
        """Refuse rows on several frames of one image, and write the notes on the whole table."""
        for (key, column), planes in self._seen_planes.items():
            self.reading.check_planes(self.images[key], planes)
            if len(planes) > 1 and self.planes[column] == "frame":
                heading = self.table.header[column]
                raise ValueError(
                    f"{heading} has several values for the image {self.images[key].file_name}. "
                    f"Name each frame's file in a column image. {IGNORE_HINT} '{heading}'."
                )
        for column in (column for column, role in self.marks.items() if role == "annotator"):
            pairs = {(self.get_image_key(r), r[column].casefold()) for _, r in self.table.rows}
            counts = Counter(key for key, annotator in pairs if annotator)
            count = sum(count > 1 for count in counts.values())
            self.reading.diagnostics.add_count(
                "images with several annotators' rows, all kept", count
            )
        if unused := self.table.format_headings(self.table.unused_columns):
            self.reading.diagnostics.add_count(f"tables with unused columns ({unused})")

    def read_objects(self) -> list[Image]:
        """Add an object for each row, in the table's own units, and return the images."""
        table, reading = self.table, self.reading
        box_roles = self._select_box_roles()
        table.claim_columns(columns.MEASUREMENTS)
        if not self.has_roles("class"):
            self._claim_class()
        get_box = create_getter(*self._get_columns(*box_roles or ["none"] * 4))
        get_others = create_getter(*self._get_columns(*POINT, "class", "id", "shape"))
        scores = set(table.get_cells(self.roles["score"])) if self.has_roles("score") else ()
        has_model_scores = any(cell.rstrip("0").rstrip(".,") != "1" for cell in scores if cell)
        read_marks, parse = self.create_marks_parser(has_model_scores), self.parse_number
        is_at_point = box_roles[:1] == ("x",)  # then a row without a size is a point
        is_roboflow = "detectionid" in table.fields  # its predictions' x and y are the center
        is_centered = is_at_point and (is_roboflow or self.has_center)

        def read_row(row: Row) -> None:
            image, box = self.read_image(row), None
            a, b, c, d = get_box(row)
            x, y, label, object_id, shape = get_others(row)
            if c or d or ((a or b) and not is_at_point):
                a, b, c, d = box = parse(a), parse(b), parse(c), parse(d)
                if box_roles != CORNERS:
                    box = shapes.convert_cxcywh(*box) if is_centered else (a, b, a + c, b + d)
                    x, y = ("", "") if is_at_point else (x, y)
                if shape and shape.lower() == "point" and box[2] + box[3] > a + b + 2:
                    raise ValueError("the row has the bounds of points, not their coordinates.")
                if "angle" in self.roles:
                    box = self._rotate_box(box, row, is_centered)
            point = (parse(x), parse(y)) if x or y else None
            if not (box or point or label) or (self.presence and not self.is_present(row)):
                return
            label, marks = unescape_formula(label), read_marks(row)
            if shape and shape.lower() in columns.LINE_SHAPES:
                reading.count_skipped("line shapes")
            elif box or point:
                object_id = parse_id(unescape_formula(object_id)) if object_id else None
                reading.add_object(image, label, box, point, id=object_id, **marks)
            else:
                reading.diagnostics.add_count("rows with a class and no coordinates taken as tags")
                reading.add_tag(image, label, marks.get("origin"))

        table.read_rows(reading, read_row)
        self.check_table()
        return list(self.images.values())

    def _claim_class(self) -> None:
        column = columns.claim_class_column(self.table, self.roles.get("image"), self.reading)
        if column is not None:
            self.roles["class"] = column
        elif not self.reading.options.default_class and (unused := self.table.unused_columns):
            raise AmbiguousError(
                "no column is known to be the class. Give --class NAME for all objects, or "
                f"--class-field with one of {self.table.format_headings(unused)}."
            )

    def _select_box_roles(self) -> tuple[str, ...]:
        """Return the roles of the four columns that define a box, if there are any."""
        if unsupported := self.table.format_headings(self.table.claim_columns(columns.UNSUPPORTED)):
            raise ValueError(f"{unsupported} belongs to neither a 2D point nor a 2D box.")
        layouts = (CORNERS, (*CORNERS[:2], *SIZE), (*POINT, *SIZE))
        box_roles = next((roles for roles in layouts if self.has_roles(*roles)), ())
        if self.has_roles(*SIZE) and box_roles != layouts[1] and self._are_image_sizes(box_roles):
            self.roles = dict(zip(IMAGE_SIZE, map(self.roles.pop, SIZE), strict=True)) | self.roles
            box_roles = CORNERS if box_roles == CORNERS else ()
        used = {*box_roles, *(POINT if self.has_roles(*POINT) else ())}
        for role in sorted({*POINT, *CORNERS, *SIZE, "angle"} & self.roles.keys() - used):
            if role in POINT + CORNERS and self.table.fields[self.roles[role]] != "row":
                raise ValueError(
                    f"the column {self.table.header[self.roles[role]]} lacks its partners. "
                    "A point needs x and y, and a box xmin, ymin, xmax and ymax."
                )
            if not (role == "angle" and box_roles):
                self.table.claimed.discard(self.roles.pop(role))
        return box_roles

    def _are_image_sizes(self, box_roles: tuple[str, ...]) -> bool:
        """Whether the width and height columns are the image's size, and not the box's."""
        is_named_box = "box" in self.table.fields[self.roles["width"]]
        if is_named_box or not box_roles or self.has_roles(*IMAGE_SIZE):
            return False
        far_corner = CORNERS[2:] if box_roles == CORNERS else POINT
        get_values = create_getter(*self._get_columns(*far_corner, *SIZE))
        sizes: dict[tuple[str, str], tuple[float, float]] = {}
        row_count = 0
        for _, row in self.table.rows:
            try:
                x, y, width, height = map(self.parse_number, get_values(row))
            except ValueError:
                continue  # reported when the row is read, unless it is empty
            size = sizes.setdefault(self.get_image_key(row), (width, height))
            if size != (width, height) or x > 1.1 * width or y > 1.1 * height:
                return False
            row_count += 1
        keys = (key for key in sizes if key[0] or not self.has_roles("image"))
        images = {key: self.get_image(*key) for key in keys}
        infos = {key: info for key in images if (info := self.reading.get_image_info(images[key]))}
        if any(sorted(info.size) == sorted(sizes[key]) for key, info in infos.items()):
            return True
        if len(set(sizes.values())) == row_count:
            return False
        if box_roles == CORNERS or (len(sizes) < row_count and not infos):
            return len(sizes) < row_count
        raise AmbiguousError(
            "width and height may be the size of the box or of the image. "
            "Rename them to box_width and box_height, or to image_width and image_height."
        )

    def _rotate_box(self, box: Box, row: Row, is_centered: bool) -> Box:
        heading = self.table.header[self.roles["angle"]]
        if not (angle := self.parse_number(row[self.roles["angle"]] or "0")):
            return box
        if not is_centered or not (unit := get_unit(heading) or self._angle_unit):
            raise ValueError(
                f"the box is rotated by {angle:g}, with an unknown pivot or unit. Use the columns "
                f"cx, cy, w, h and 'angle (deg)' or 'angle (rad)'. {IGNORE_HINT} '{heading}'."
            )
        return shapes.enclose_rotated_box(box, math.degrees(angle) if unit == "rad" else angle)

    @cached_property
    def _angle_unit(self) -> str:
        cells = filter(None, self.table.get_cells(self.roles["angle"]))
        return "deg" if any(abs(self.parse_number(cell)) > 7 for cell in cells) else ""
