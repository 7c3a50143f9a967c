"""Decoding image files to 8-bit RGB, as a viewer displays them."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import BinaryIO, NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps

from fewbox_common.errors import UserError
from fewbox_common.files import get_file_version
from fewbox_common.images.scaling import scale_alpha, scale_to_uint8

# An allowlist, since Pillow passes some other formats (EPS) to external programs.
FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "BMP", "GIF", "PPM", "JPEG2000", "AVIF")
TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
TRANSPOSED_ORIENTATIONS = (5, 6, 7, 8)  # EXIF orientations that swap width and height
FLIPPED_ORIENTATIONS = (2, 3, 6, 7), (3, 4, 7, 8)  # those that then flip x, and y
MAX_PIXELS = 178_956_970  # Pillow's default limit


@dataclass(frozen=True, slots=True)
class ImageInfo:
    size: tuple[int, int]  # width and height as displayed
    orientation: int  # EXIF's, where 1 is upright
    is_stack: bool  # whether more frames follow the one that is read


class OpenImage(NamedTuple):
    info: ImageInfo
    verify: Callable[[], object]  # decodes the whole file as cheaply as possible
    decode: Callable[[float], np.ndarray]  # takes `shrink`


def read_image(path: Path, shrink: float = 1) -> np.ndarray:
    """Return (H, W, 3) uint8 RGB, composited on white. A JPEG may be `shrink` times smaller."""
    with _open_image(path) as image:
        return image.decode(shrink)


def inspect_image(path: Path) -> ImageInfo:
    """Return the image's metadata, after verifying that the whole file decodes."""
    with _open_image(path) as image:
        image.verify()
        return image.info


def read_cached_image(path: Path) -> np.ndarray:
    """Like `read_image`, but the last two results are cached. Do not modify the array."""
    lock, read = _get_cached_reader(path, get_file_version(path))
    with lock:  # several threads request the tiles of one image at once
        return read()


def prefetch_image(path: Path) -> None:
    """Fill the cache of `remembered_image` in a thread. Its next caller gets any error."""
    pool = ThreadPoolExecutor(1)
    pool.submit(read_cached_image, path)
    pool.shutdown(wait=False)


@lru_cache(maxsize=2)  # the tiles of an image are consecutive
def _get_cached_reader(path: Path, version: object) -> tuple[Lock, Callable[[], np.ndarray]]:
    return Lock(), lru_cache(lambda: read_image(path))


def read_displayed_size(path: Path) -> tuple[int, int]:
    """Return the width and height. They are cached, since finding a PNG's EXIF decodes it."""
    if not path.is_file():
        raise UserError(f"{path}: no such image.")
    return _read_size(path, get_file_version(path))


@lru_cache(maxsize=64)
def _read_size(path: Path, version: object) -> tuple[int, int]:
    with _open_image(path) as image:
        return image.info.size


def convert_pil_to_rgb(image: Image.Image) -> np.ndarray:
    """Like `read_image`, for a Pillow image."""
    if _get_orientation(image) != 1:
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        image = Image.fromarray(scale_to_uint8(np.asarray(image)))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return np.array(image if image.mode == "RGB" else image.convert("RGB"))


def convert_array_to_rgb(pixels: np.ndarray) -> np.ndarray:
    """Like `read_image`, for gray, RGB or RGBA samples of any type."""
    channels = np.atleast_3d(pixels)
    is_image = pixels.ndim in (2, 3) and channels.shape[2] in (1, 3, 4) and pixels.size
    if not (is_image and pixels.dtype.kind in "buif"):
        raise UserError(
            "An image is an array of numbers with the shape (H, W), (H, W, 3) or (H, W, 4), not "
            f"one of {pixels.dtype} with {pixels.shape}."
        )
    if channels.dtype != np.uint8:
        channels = np.dstack([scale_to_uint8(channels[..., :3]), scale_alpha(channels[..., 3:])])
    if channels.shape[2] == 3:
        return channels.copy()
    return convert_pil_to_rgb(
        Image.fromarray(channels if channels.shape[2] == 4 else channels[..., 0])
    )


@contextmanager
def _open_image(path: Path) -> Iterator[OpenImage]:
    try:
        with Path(path).open("rb") as file:
            is_tiff = file.peek(4).startswith(TIFF_SIGNATURES)
            image = (_open_tiff if is_tiff else _open_with_pillow)(file)
            if image.info.size[0] * image.info.size[1] > MAX_PIXELS:
                raise Image.DecompressionBombError(f"The limit is {MAX_PIXELS:,} pixels.")
            yield image
    except Image.DecompressionBombError as error:
        raise UserError(f"{path}: the image is too large. Cut it into tiles. {error}") from error
    except Image.UnidentifiedImageError as error:
        raise UserError(
            f"{path}: this is not an image in a supported format. Save it as PNG, JPEG or TIFF."
        ) from error
    except Exception as error:  # each codec raises its own types
        raise UserError(
            f"{path}: the image cannot be decoded ({error}). Copy it again, or leave it out."
        ) from error


def _open_tiff(file: BinaryIO) -> OpenImage:
    from fewbox_common.images import tiff  # tifffile is slow to import

    page, is_stack = tiff.select_page(tiff.TiffFile(file))
    if page.size > 4 * MAX_PIXELS:
        raise Image.DecompressionBombError(f"The limit is {MAX_PIXELS:,} pixels of four samples.")
    orientation = int(page.tags.valueof("Orientation", 1))
    orientation = orientation if orientation in range(1, 9) else 1
    size = _orient_size((page.imagewidth, page.imagelength), orientation)
    info = ImageInfo(size, orientation, is_stack)
    needs_pillow = page.photometric not in tiff.COLOR_SPACES

    def decode(shrink: float) -> np.ndarray:
        if needs_pillow:
            image = Image.open(file, formats=["TIFF"])
            image.seek(page.treeindex[0])
            image.load()  # applies the orientation
            return convert_pil_to_rgb(image)
        pixels = tiff.decode_page(page)
        pixels = pixels.swapaxes(0, 1) if orientation in TRANSPOSED_ORIENTATIONS else pixels
        axes = [axis for axis in (0, 1) if orientation in FLIPPED_ORIENTATIONS[1 - axis]]
        return convert_array_to_rgb(np.flip(pixels, tuple(axes)))

    return OpenImage(info, (lambda: decode(1)) if needs_pillow else page.asarray, decode)


def _open_with_pillow(file: BinaryIO) -> OpenImage:
    image: ImageFile.ImageFile
    header = file.read(64)
    file.seek(0)
    if header[4:8] == b"ftyp" and b"avif" not in header and b"avis" not in header:
        from pillow_heif import HeifImageFile  # not registered: that would change Pillow globally

        image = HeifImageFile(file)
    else:
        image = Image.open(file, formats=FORMATS)
    # Pillow keeps only the upper byte of 16-bit color. `tile` is emptied by reading a PNG's EXIF.
    is_16_bit = image.mode.startswith("RGB") and any(";16B" in str(t.args) for t in image.tile)
    is_stack = image.format != "MPO" and getattr(image, "is_animated", False)
    orientation = _get_orientation(image)
    info = ImageInfo(_orient_size(image.size, orientation), orientation, is_stack)

    def verify() -> None:
        image.draft("L", (1, 1))  # a JPEG is read to its end, but at an eighth of its size
        image.load()

    def decode(shrink: float) -> np.ndarray:
        if shrink >= 2:
            width, height = (int(side / shrink) or 1 for side in image.size)
            image.draft(None, (width, height))
        return _decode_16_bit_color(file) if is_16_bit else convert_pil_to_rgb(image)

    return OpenImage(info, verify, decode)


def _decode_16_bit_color(file: BinaryIO) -> np.ndarray:
    import cv2  # slow to import

    file.seek(0)
    data = np.frombuffer(file.read(), np.uint8)
    if (pixels := cv2.imdecode(data, cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR)) is None:
        raise ValueError("its 16-bit data is corrupt")
    return scale_to_uint8(np.ascontiguousarray(pixels[..., ::-1]))


def _get_orientation(image: Image.Image) -> int:
    tag = image.getexif().get(ExifTags.Base.Orientation, 1)
    return int(tag) if tag in range(1, 9) else 1


def _orient_size(size: tuple[int, int], orientation: int) -> tuple[int, int]:
    return size[::-1] if orientation in TRANSPOSED_ORIENTATIONS else size
