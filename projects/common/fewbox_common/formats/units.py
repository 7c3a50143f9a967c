"""Converting a table's coordinates to pixels."""

import statistics

from fewbox_common.annotations import Image
from fewbox_common.formats import shapes
from fewbox_common.formats.reading import AmbiguousError, Reading

IMAGE_EXTENTS = {"fractions": 1, "percent": 100}


def convert_to_pixels(images: list[Image], unit: str, reading: Reading) -> None:
    """`unit` is the one that the headings state, as `get_unit` returns it."""
    if unit == "pixels":
        return
    if unit in ("", *IMAGE_EXTENTS):
        unit = reading.use_option("units") or unit
    if extent := IMAGE_EXTENTS.get(unit):
        for image in images:
            scale_objects(image, *reading.compute_scale(image, extent))
    elif unit != "pixels" and (pixel_size := _select_pixel_size(images, unit, reading)):
        for image in images:
            scale_objects(image, 1 / pixel_size, 1 / pixel_size)
    elif not unit and (relative_unit := _detect_relative_unit(images, reading)):
        raise AmbiguousError(
            f"the coordinates are so small that they may be {relative_unit} of the image's size. "
            f"Say which with --units {relative_unit} or --units pixels."
        )


def convert_fractions(reading: Reading) -> None:
    """Scripts write fractions into formats that define pixels. All values must be that small."""
    images = [image for image in reading.annotations.images if image.objects]
    if images and all(max(get_coordinates(image)) < 1.1 for image in images):
        convert_to_pixels(images, "", reading)


def _select_pixel_size(images: list[Image], unit: str, reading: Reading) -> float | None:
    """Without a `unit`, --pixel-size may be meant for another file, so a note says what applied."""
    if unit and not reading.options.pixel_size:
        raise AmbiguousError(f"the coordinates are in {unit}. Give --pixel-size, a pixel's width.")
    if not unit and reading.options.pixel_size not in (None, 1):
        add_count = reading.diagnostics.add_count
        if all(value.is_integer() for image in images for value in get_coordinates(image)):
            add_count(
                "tables of integers read as pixels despite --pixel-size (or head them 'x (um)')"
            )
            return None
        add_count("tables with no unit divided by --pixel-size (--units pixels prevents that)")
    return reading.use_option("pixel_size") if unit or reading.options.pixel_size != 1 else None


def _detect_relative_unit(images: list[Image], reading: Reading) -> str | None:
    for image in images:  # one such image is enough, since a table may mix units
        item = image.objects[0] if image.objects else None
        if item and max(item.box or item.point or ()) <= 1.5:
            values = get_coordinates(image)
            if statistics.median(values) < 1 and not all(map(float.is_integer, values)):
                return "fractions"
    if any(abs(value) > 110 for image in images for value in get_coordinates(image)):
        return None
    values = [value for image in images for value in get_coordinates(image)]
    if len(values) < 6 or all(map(float.is_integer, values)):
        return None
    # Several objects are unlikely to all lie in the first hundred pixels of large images.
    sides = (min(reading.get_image_size(image)) for image in images if image.objects)
    return "percent" if min(sides) > 200 else None


def get_coordinates(image: Image) -> list[float]:
    return [value for item in image.objects for value in (*(item.box or ()), *(item.point or ()))]


def scale_objects(image: Image, x_scale: float, y_scale: float) -> None:
    for item in image.objects:
        item.box = item.box and shapes.scale_box(item.box, x_scale, y_scale)
        item.point = item.point and (item.point[0] * x_scale, item.point[1] * y_scale)
