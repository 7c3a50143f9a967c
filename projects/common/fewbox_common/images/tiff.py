"""Decoding a TIFF's first full-resolution plane with tifffile."""

from itertools import islice

import numpy as np
from PIL import Image
from tifffile import EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage

from fewbox_common.images.scaling import scale_alpha, scale_to_uint8

# Pillow converts the other color spaces: CMYK, YCbCr and Lab.
COLOR_SPACES = {PHOTOMETRIC[name] for name in ("MINISWHITE", "MINISBLACK", "RGB", "PALETTE")}


def select_page(tiff: TiffFile) -> tuple[TiffPage, bool]:
    """Return the first page that is no thumbnail or mask, and whether the file is a stack."""
    pages = (page.aspage() for page in tiff.pages)
    planes = list(islice((p for p in pages if not (p.is_reduced or p.is_mask)), 2))
    page, *others = planes or [tiff.pages.first]
    is_pyramid = page.is_tiled and all(other.size < page.size for other in others)
    plane_count = page.imagedepth * (tiff.imagej_metadata or {}).get("images", 1)
    return page, plane_count > 1 or bool(others and not is_pyramid)


def decode_page(page: TiffPage) -> np.ndarray:
    """Return uint8 gray, RGB or RGBA as stored. Of three bands or more, the first three are RGB."""
    planes = page.asarray().reshape(page.shaped)[:, 0]  # (planar, H, W, interleaved)
    samples = np.moveaxis(planes, 0, -1).reshape(page.imagelength, page.imagewidth, -1)
    extras = list(page.extrasamples)
    if not extras and page.photometric == PHOTOMETRIC.RGB and samples.shape[2] == 4:
        extras = [EXTRASAMPLE.UNASSALPHA]  # OpenCV omits the tag
    # Some writers mark every extra band as alpha.
    has_alpha = bool(extras and extras[0]) and not any(extras[1:])
    band_count = samples.shape[2] - len(extras) * has_alpha
    color = _convert_samples(samples[..., : 3 if band_count >= 3 else 1], page)
    if not has_alpha:
        return color
    alpha = samples[..., band_count]
    alpha = alpha if alpha.dtype == np.uint8 else scale_alpha(alpha)
    rgba = np.dstack([np.broadcast_to(color, (*alpha.shape, 3)), alpha])
    mode = "RGBa" if extras[0] == EXTRASAMPLE.ASSOCALPHA else "RGBA"
    return np.array(Image.frombytes(mode, alpha.shape[::-1], rgba.tobytes()).convert("RGBA"))


def _convert_samples(samples: np.ndarray, page: TiffPage) -> np.ndarray:
    if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
        palette = page.colormap.T >> (8 if page.colormap.max() > 255 else 0)
        pixels = palette.astype(np.uint8, order="C").take(samples[..., 0], axis=0)
    elif samples.dtype == np.uint8 and page.bitspersample not in (2, 4):
        pixels = samples
    elif page.bitspersample in (1, 2, 4):
        pixels = samples * np.uint8(255 // (2**page.bitspersample - 1))
    else:
        nodata = page.tags.valueof("GDAL_NODATA")
        samples = abs(samples) if samples.dtype.kind == "c" else samples
        pixels = scale_to_uint8(samples, None if nodata is None else float(nodata))
    return 255 - pixels if page.photometric == PHOTOMETRIC.MINISWHITE else pixels
