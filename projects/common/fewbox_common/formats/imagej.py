"""ImageJ and Fiji: the Results table, the ROI Manager's list, and Cell Counter's XML."""

import re
from typing import NamedTuple
from xml.etree.ElementTree import Element

from fewbox_common.annotations import Image
from fewbox_common.formats import columns, shapes
from fewbox_common.formats.reading import AmbiguousError, Reading
from fewbox_common.formats.table import Table
from fewbox_common.formats.table_objects import ObjectReader
from fewbox_common.formats.values import parse_id, parse_number

TITLE = r"\w:\w|\w\.[a-z]\w{1,3}\b"  # a Label that has a file name or an ROI name
ROI_STYLE = ("points", "color", "fill", "lwidth", "c")


class Calibration(NamedTuple):
    pixel_width: float = 1
    pixel_height: float = 1
    x_origin: float = 0  # in pixels
    y_origin: float = 0
    y_direction: int = 1


def matches_table(table: Table) -> bool:
    fields = set(table.fields)
    if {"bx", "by"} <= fields or {"x", "lwidth"} <= fields or "Box.X.Min" in table.header:
        return True
    if not ({"x", "y"} <= fields or {"xm", "ym"} <= fields) or "width" in fields:
        return False
    is_numbered = not table.fields[0] and table.get_cells(0)[:1] != ["0"]  # pandas counts from 0
    evidence = (is_numbered, "X" in table.header, bool(fields & {"area", "mean", "counter", "xm"}))
    return any(evidence) if table.find_column(*columns.IMAGE) is None else all(evidence)


def read_table(table: Table, reading: Reading) -> None:
    is_roi_list = "lwidth" in table.fields  # always in pixels
    table.claim_columns(("ch", "xm", "ym", "value", "cpos") if "x" in table.fields else ("ch",))
    table.claim_columns(ROI_STYLE if is_roi_list else ())
    # Angle is a measurement: the bounding rectangle is axis-aligned.
    roles = {"angle": None, "counter": table.find_column("counter")}
    labels = table.get_cells(label := table.find_column("label"))
    if table.find_column(*columns.IMAGE) is None and re.search(TITLE, "".join(labels[:1])):
        roles["image"] = label
    reader = ObjectReader(table, reading, **roles)
    reader.planes |= dict.fromkeys(table.claim_columns(["pos", "zpos", "tpos"]), "plane")
    reader.one_based_planes = {*reader.planes}
    title, counter = reader.roles.get("image"), reader.roles.get("counter")
    group = table.find_column("group") if is_roi_list else None
    for _, row in table.rows:
        if title is not None:  # "Display label" writes title:ROI:slice
            row[title : title + 1] = [re.sub(r":(?![\\/]).*", "", row[title])]
        if counter is not None and row[counter]:
            row[counter] = _get_counter_class(row[counter], "0", reading)
        if group is not None and row[group] == "none":
            row[group] = ""
    table.claimed.discard(counter)
    names = table.get_cells(table.find_column("name")) if is_roi_list else ()
    if any(re.match(r"\d+-\d", name) for name in names):
        table.claim_column("name")  # the default names are positions
    if group is not None and any(table.get_cells(group)):
        reader.roles["class"] = table.claim_column("group") or 0
    unit = "pixels" if is_roi_list else reader.unit
    for image in reader.read_objects():
        if image.objects:
            _convert_to_pixels(image, _select_calibration(image, unit, reading))


def _convert_to_pixels(image: Image, calibration: Calibration) -> None:
    pixel_width, pixel_height, x_origin, y_origin, y_direction = calibration

    def convert_point(x: float, y: float) -> tuple[float, float]:
        return x_origin + x / pixel_width, y_origin + y_direction * y / pixel_height

    for item in image.objects:
        x1, y1, x2, y2 = item.box or (0, 0, 0, 0)
        size = (x2 - x1) / pixel_width, (y2 - y1) / pixel_height
        if min(size) and max(size) > 1.5:
            item.box, item.point = shapes.parse_xywh([*convert_point(x1, y1), *size]), None
        else:  # the bounding rectangle of a point is one pixel, or none
            item.box, item.point = None, convert_point(*item.point or (x1, y1))


def _select_calibration(image: Image, unit: str, reading: Reading) -> Calibration:
    """ImageJ measures in the image's calibration if one is set, and the table does not say."""
    if unit == "pixels":
        return Calibration()
    saved = _read_calibration(image, reading)
    is_scaled = saved[:2] != (1, 1)
    if size := reading.use_option("pixel_size"):
        if size == 1 and is_scaled:  # measured before the calibration was set
            return Calibration()
        return saved._replace(pixel_width=size, pixel_height=size * saved[1] / saved[0])
    # Pixel coordinates are integers, or all at pixel centers, unless clicked while zoomed in.
    fractions = {value % 1 for item in image.objects for value in item.box or item.point or ()}
    is_on_grid = fractions in ({0}, {0.5}) and not unit
    if is_scaled and not is_on_grid:
        reading.diagnostics.add_count("tables converted to pixels by their image's calibration")
        return saved
    if not is_scaled and (is_on_grid or reading.use_option("units") == "pixels"):
        return saved
    example = f"{saved[0]:g} in {image.file_name}" if is_scaled else "such as 0.325 for microns"
    raise AmbiguousError(
        "X and Y may be in pixels or in calibrated units, and ImageJ does not record which. "
        f"Give --pixel-size: 1 for pixels, or else a pixel's width ({example})."
    )


def _read_calibration(image: Image, reading: Reading) -> Calibration:
    import tifffile  # slow to import

    if not (image.path and (info := reading.get_image_info(image))):
        return Calibration()
    try:
        with tifffile.TiffFile(image.path) as file:
            metadata, resolution = file.imagej_metadata or {}, file.pages.first.resolution
    except tifffile.TiffFileError:  # another image format
        return Calibration()
    is_scaled = not str(metadata.get("unit", "pixel")).startswith("pixel") and min(resolution) > 0
    x_origin, y_origin = (parse_number(metadata.get(key, 0)) for key in ("xorigin", "yorigin"))
    width, height = (1 / resolution[0], 1 / resolution[1]) if is_scaled else (1, 1)
    if metadata.get("inverty"):
        return Calibration(width, height, x_origin, y_origin or info.size[1] - 1, -1)
    return Calibration(width, height, x_origin, y_origin)


def _get_counter_class(counter: str | None, first: str, reading: Reading) -> str:
    """A counter's class is its number, but --class names the first."""
    name = str(parse_id(counter or ""))
    return "" if name == first and reading.options.default_class else name


def matches_format(root: Element) -> bool:
    return root.tag == "CellCounter_Marker_File"


def read(root: Element, reading: Reading) -> None:
    recorded = root.findtext("Image_Properties/Image_Filename")
    image = reading.add_image(reading.select_image_name(recorded, is_strict=True))
    planes = set()
    for marker_type in root.iterfind("Marker_Data/Marker_Type"):
        counter, label = marker_type.findtext("Type"), marker_type.findtext("Name")
        is_named = label and label != f"Type {counter}"
        for index, marker in enumerate(marker_type.iterfind("Marker"), 1):
            with reading.enter_location(f"type {counter}, marker {index}"):
                planes.add(max(0, parse_number(marker.findtext("MarkerZ") or 1) - 1))
                click = shapes.parse_point([marker.findtext("MarkerX"), marker.findtext("MarkerY")])
                name = label if is_named else _get_counter_class(counter, "1", reading)
                reading.add_object(image, name, point=click, id=parse_id(f"{counter}-{index}"))
    reading.check_planes(image, planes)
