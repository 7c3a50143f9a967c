"""Validating image records against the image files: identity, size and EXIF orientation."""

from collections import defaultdict

from fewbox_common.annotations import Box, Image, Point
from fewbox_common.diagnostics import Problem
from fewbox_common.formats.reading import Reading
from fewbox_common.images.decoding import FLIPPED_ORIENTATIONS, TRANSPOSED_ORIENTATIONS, ImageInfo
from fewbox_common.ingest.repair import order_corners

# Formats by the frame of their coordinates on an image with an EXIF orientation.
UNKNOWN_FRAME_FORMATS = {"imagej", "napari"}
DISPLAYED_FRAME_FORMATS = {"label-studio", "labelme", "yolo"}

type Entry = tuple[Reading, Image, str]  # with the image's scope: its directory or subset


def validate_images(readings: list[Reading]) -> None:
    """Validate the files of one input. An invalid image loses its path and size."""
    entries = [
        (reading, image, scope)
        for reading in readings
        for image, scope in zip(reading.annotations.images, reading.scopes, strict=True)
    ]
    if not (readings and (directory := readings[0].image_directory)):
        _qualify_duplicate_names(entries)
        return
    directory.inspect_images(image.path for _, image, _ in entries if image.path)
    _reject_foreign_images(entries)
    infos = [directory.get_info(image.path) if image.path else None for _, image, _ in entries]
    frame = _infer_frame([image for _, image, _ in entries], infos)
    for (reading, image, _), info in zip(entries, infos, strict=True):
        if isinstance(info, str):
            reading.diagnostics.add_problem(Problem.BAD_IMAGE, info)
        if not (isinstance(info, ImageInfo) and _apply_image_info(reading, image, info, frame)):
            image.path, image.width, image.height = None, 0, 0  # to report no further problem


def _qualify_duplicate_names(entries: list[Entry]) -> None:
    """Without image files, equal names in different scopes are different images."""
    scopes = defaultdict(set)
    for reading, image, scope in entries:
        scopes[reading.format, image.file_name].add(scope)
    for reading, image, scope in entries:
        if scope and len(scopes[reading.format, image.file_name]) > 1:
            image.file_name = f"{scope}/{image.file_name}"


def _reject_foreign_images(entries: list[Entry]) -> None:
    """If only p/1.jpg exists and p/1.json describes it, then q/1.json does not."""
    entries = [entry for entry in entries if entry[1].path and entry[2]]

    def is_in_scope(image: Image, scope: str) -> bool:
        return image.path is not None and image.path.parent.name == scope.rpartition("/")[2]

    owned = {(r.format, image.path) for r, image, scope in entries if is_in_scope(image, scope)}
    for reading, image, scope in entries:
        is_foreign = (reading.format, image.path) in owned and not is_in_scope(image, scope)
        if is_foreign and "/" not in image.file_name:
            cause = (
                f"the only {image.file_name} is {image.path}, which belongs to another directory's "
                "annotations. Add the missing image, or give the directories as separate inputs."
            )
            reading.report_problem(Problem.MISSING_IMAGE, "", cause)
            image.path = None


def _has_stored_size(image: Image, info: ImageInfo) -> bool:
    """Return whether the recorded size is that of the pixels before their 90-degree rotation."""
    recorded = image.width, image.height
    return info.orientation in TRANSPOSED_ORIENTATIONS and recorded == info.size[::-1] != info.size


def _infer_frame(images: list[Image], infos: list[ImageInfo | str | None]) -> str | None:
    """Return the only frame that contains all objects of the images with a stored size."""
    frames = {"displayed", "stored"}
    for image, info in zip(images, infos, strict=True):
        if isinstance(info, ImageInfo) and _has_stored_size(image, info):
            sizes = {"displayed": info.size, "stored": info.size[::-1]}
            for item in image.objects:
                x, y = item.box[2:] if item.box else item.point or (0, 0)
                frames -= {name for name, (w, h) in sizes.items() if max(x / w, y / h) > 1.02}
    return frames.pop() if len(frames) == 1 else None


def _apply_image_info(reading: Reading, image: Image, info: ImageInfo, frame: str | None) -> bool:
    """Set the image's size, and transform its objects to the displayed frame."""
    diagnostics, location = reading.diagnostics, f"image {image.file_name}"
    diagnostics.add_count("stacks or animations of which the first frame is read", info.is_stack)
    has_stored_size = _has_stored_size(image, info)
    if image.width and (image.width, image.height) != info.size and not has_stored_size:
        cause = (
            f"the recorded size is {image.width}x{image.height}, but {image.path} is "
            f"{info.size[0]}x{info.size[1]}. Give --images the images that were annotated."
        )
        reading.report_problem(Problem.SIZE, location, cause)
        return False
    is_displayed = not has_stored_size and (
        reading.format in DISPLAYED_FRAME_FORMATS
        or (info.orientation in TRANSPOSED_ORIENTATIONS and image.width != image.height)
    )
    image.width, image.height = info.size
    if info.orientation == 1 or not image.objects or is_displayed:
        return True
    frame = reading.use_option("exif") or (frame if has_stored_size else None)
    if frame == "stored":
        diagnostics.add_count("images whose objects were rotated to follow the EXIF orientation")
        for item in image.objects:
            item.point = item.point and _orient_point(item.point, info)
            item.box = item.box and orient_box(item.box, info)
    elif frame is None:
        cause = (
            f"the image has EXIF orientation {info.orientation}, and the coordinates may refer to "
            "it as displayed or as stored. Say which with --exif displayed or --exif stored."
        )
        if has_stored_size or reading.format in UNKNOWN_FRAME_FORMATS:
            reading.report_problem(Problem.AMBIGUOUS, location, cause)
            return False
        note = f"{reading.path}, {location}: {cause} The displayed frame was assumed."
        diagnostics.add_note("assumed EXIF frames", note)
    return True


def orient_box(box: Box, info: ImageInfo) -> Box:
    """Transform `box` from the stored frame to the displayed frame."""
    return order_corners(_orient_point(box[:2], info) + _orient_point(box[2:], info))


def _orient_point(point: Point, info: ImageInfo) -> Point:
    x, y = point[::-1] if info.orientation in TRANSPOSED_ORIENTATIONS else point
    return (
        info.size[0] - x if info.orientation in FLIPPED_ORIENTATIONS[0] else x,
        info.size[1] - y if info.orientation in FLIPPED_ORIENTATIONS[1] else y,
    )
