"""JPEG thumbnails of images and crops, to embed in a page."""

import base64
import io
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import PIL.Image

from fewbox_common.annotations import Box, Image, Object
from fewbox_common.images.decoding import read_cached_image, read_image

IMAGE_SIDE, CROP_SIDE = 720, 200
CROP_CONTEXT = 1.6
MAX_DRAWN_BOXES = 300  # boxes per thumbnail
GOLDEN_ANGLE = 137.5  # degrees of hue, which keeps any number of colors apart


@dataclass
class Thumbnail:
    image: Image
    objects: list[Object]
    roi: Box  # in the image
    side: int  # the maximum width and height
    url: str = ""

    @property
    def shrink(self) -> float:
        x1, y1, x2, y2 = self.roi
        return max(x2 - x1, y2 - y1) / self.side


def assign_class_hues(classes: Iterable[str]) -> dict[str, int]:
    return {name: round(50 + GOLDEN_ANGLE * index) % 360 for index, name in enumerate(classes)}


def create_overview(image: Image) -> Thumbnail:
    objects = sorted(image.objects, key=lambda item: item.score or 0)[:MAX_DRAWN_BOXES]
    return Thumbnail(image, objects, (0, 0, image.width, image.height), IMAGE_SIDE)


def create_crop(image: Image, item: Object) -> Thumbnail:
    assert item.box
    x1, y1, x2, y2 = item.box
    radius = max(x2 - x1, y2 - y1, 20) * CROP_CONTEXT / 2
    # The RoI is a square, shifted and clipped to the image.
    width, height = (min(round(2 * radius), side) for side in (image.width, image.height))
    x = min(max(0, round((x1 + x2 - width) / 2)), image.width - width)
    y = min(max(0, round((y1 + y2 - height) / 2)), image.height - height)
    return Thumbnail(image, [item], (x, y, x + width, y + height), CROP_SIDE)


def render_thumbnails(thumbnails: Sequence[Thumbnail]) -> None:
    """Fill in each thumbnail's `url`, decoding each image once."""
    by_path = defaultdict(list)
    for thumbnail in thumbnails:
        by_path[thumbnail.image.path].append(thumbnail)
    with ThreadPoolExecutor(min(4, os.cpu_count() or 1)) as pool:
        list(pool.map(_render_image, by_path.values()))


def _render_image(thumbnails: Sequence[Thumbnail]) -> None:
    image = thumbnails[0].image
    assert image.path
    shrink = min(thumbnail.shrink for thumbnail in thumbnails)
    pixels = read_image(image.path, shrink) if shrink > 1 else read_cached_image(image.path)
    scale = pixels.shape[1] / image.width
    for thumbnail in thumbnails:
        x1, y1, x2, y2 = (round(value * scale) for value in thumbnail.roi)
        crop = PIL.Image.fromarray(pixels[y1 : max(y2, y1 + 1), x1 : max(x2, x1 + 1)])
        jpeg = encode_jpeg(crop, thumbnail.side, quality=80)
        thumbnail.url = "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()


def encode_jpeg(crop: PIL.Image.Image, side: int, quality: int) -> bytes:
    """Encode `crop`, after downscaling it in place to at most `side` pixels."""
    crop.thumbnail((side, side), PIL.Image.Resampling.BILINEAR)
    buffer = io.BytesIO()
    crop.save(buffer, "JPEG", quality=quality)
    return buffer.getvalue()
