"""The headings of a table's image, class and geometry. `fields` has those of the other roles.

Headings are normalized, or literal where punctuation matters. The first wins.
"""

import re

from fewbox_common.formats.reading import AmbiguousError, Reading
from fewbox_common.formats.table import Table
from fewbox_common.images.names import IMAGE_SUFFIX


def _expand(forms: str, *words: str) -> list[str]:
    """Split `forms` at spaces, and substitute each of `words` for the asterisk."""
    return [form.replace("*", word) for form in forms.split() for word in words or [""]]


POINT, CORNERS, SIZE = ("x", "y"), ("xmin", "ymin", "xmax", "ymax"), ("width", "height")
IMAGE_SIZE = ("image_width", "image_height")
IMAGE = _expand("imagepath filepath filename imagefilename imagefile imagename image img imgname")
IMAGE += _expand("imgpath file path photo picture imageid imageurl")
CLICK = "* point* click* pos* position* *pos *coord *coordinate coord* *px pixel* *pixel"
CENTER = "c* *c center* centre* *center *centre centroid* locationcenter* areashapecenter*"
MINIMUM = "*min min* *0 *1 *tl bbox*min box*min bbox*1 box*1 bbox* box* b*"
MAXIMUM = "*max max* *2 *1 *br bbox*max box*max bbox*2 box*2"
CELLPROFILER = "areashapeboundingbox"
CENTER_X = [*_expand(CENTER, "x"), "centroid1"]
ROLES = {
    "x": [*_expand(CLICK, "x"), *CENTER_X, "xm", "col", "column"],
    "y": _expand(f"{CLICK} {CENTER} centroid0 *m row", "y"),
    "xmin": _expand(f"{MINIMUM} left bboxleft bbox-1 {CELLPROFILER}minimum*", "x"),
    "ymin": _expand(f"{MINIMUM} top bboxtop bbox-0 {CELLPROFILER}minimum*", "y"),
    "xmax": _expand(f"{MAXIMUM} right bbox-3 {CELLPROFILER}maximum*", "x"),
    "ymax": _expand(f"{MAXIMUM} bottom bbox-2 {CELLPROFILER}maximum*", "y"),
    "width": _expand("bbox* box* *", "width", "w"),
    "height": _expand("bbox* box* *", "height", "h"),
    "image_width": _expand("image* img* original*", "width", "w"),
    "image_height": _expand("image* img* original*", "height", "h"),
    "directory": _expand("folder subfolder directory"),
    "id": _expand("id objectid annotationid"),
    "shape": _expand("shape shapetype shapename roi roitype"),
}
UNSUPPORTED = _expand("x3 centroid-2 bbox-4")  # neither a 2D point nor an axis-aligned box
BOOKKEEPING = _expand("index unnamed0 split subset set fold date time timestamp note notes")
BOOKKEEPING += _expand("comment comments description caption url filesize surveyid")
MEASUREMENTS = _expand("area mean stddev min max median perim perimeter intden rawintden count")
# Within a tier no heading is more likely than another to identify the class.
CLASS_TIERS = [
    _expand("class classname classlabel"),
    _expand("categoryname category labelname label labelcode species classification celltype"),
    _expand("tag classes labels tags object objecttype type kind name"),
    _expand("counter classid categoryid labelid cls scientificname commonname taxon"),
]
LINE_SHAPES = {"line", "straight line", "polyline", "freeline", "linestring", "angle"}
SHAPES = LINE_SHAPES | {*_expand("point points box bbox rect rectangle polygon oval ellipse")}
SHAPES |= {"circle", "freehand", "traced", "composite"}


def claim_image_column(table: Table) -> int | None:
    """Claim the column that is named so, or else one that starts with an image's file name."""
    first_row = table.rows[0][1] if table.rows else []
    column = table.claim_column(*IMAGE)
    for index, cell in enumerate(first_row[: len(table.header)]):
        is_file_name = index not in table.claimed and IMAGE_SUFFIX.search(cell.split(":")[0])
        if is_file_name and column is None:
            table.claimed.add(column := index)
    return column


def claim_class_column(table: Table, image_column: int | None, reading: Reading) -> int | None:
    """Claim the only plausible class column of a table that lacks --class-field's."""
    tiers = [[table.find_column(name) for name in tier] for tier in CLASS_TIERS]
    columns = [column for tier in tiers for column in tier if column is not None]
    values = {column: cells for column in columns if any(cells := table.get_cells(column))}
    # The option may be meant for another file, which is harmless if this one offers no choice.
    default = [column for column in values if column in tiers[0] + tiers[1]][:1]
    if (name := reading.options.class_field) and table.unused_columns != default:
        headings = table.format_headings(table.unused_columns)
        raise AmbiguousError(f"there is no column {name}. Give --class-field one of {headings}.")
    for column in [c for c in values if table.fields[c] in ("label", "name", "object")]:
        if _is_numbering(values[column], table.get_cells(image_column), table):
            del values[column]
    candidates = next((found for tier in tiers if (found := [c for c in values if c in tier])), [])
    if not candidates:
        return None
    if _is_numeric(values[candidates[0]]):  # prefer the names that correspond to these ids
        named = [c for c in values if _are_names_of_ids(values[c], values[candidates[0]])]
        table.claimed.update(candidates[:1] if named else [])
        candidates = named or candidates
    if any(values[column] != values[candidates[0]] for column in candidates[1:]):
        headings = table.format_headings(candidates)
        raise AmbiguousError(f"any of {headings} may be the class. Select one with --class-field.")
    table.claimed.update(candidates)
    return candidates[0]


def _is_numeric(cells: list[str]) -> bool:
    return all(re.fullmatch(r"[-\d.]*", cell) for cell in set(cells))


def _are_names_of_ids(names: list[str], ids: list[str]) -> bool:
    pair_count = len({*zip(names, ids, strict=True)})
    return not _is_numeric(names) and len({*names}) == len({*ids}) == pair_count


def _is_numbering(cells: list[str], images: list[str], table: Table) -> bool:
    """Whether the cells number each image's objects, as regionprops and TrackMate do."""
    is_measured = bool({"area", "centroid0", "centroidx", "bbox0", "boxxmin"} & {*table.fields})
    return (
        (is_measured or len(cells) >= 3 * len(set(images)))
        and all(re.fullmatch(r"\D*\d[-\d.]*", cell) for cell in cells)
        and len({*zip(images, cells, strict=True)}) == len(cells)
    )
