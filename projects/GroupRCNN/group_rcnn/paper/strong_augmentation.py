"""Strong augmentation after STAC (Sohn et al., 2020): colour, then geometry, then cut-outs."""

from collections.abc import Callable

import cv2
import numpy as np
from PIL import Image, ImageEnhance, ImageOps

GREY = (125, 125, 125)
WHOLE_LIMITS = (0.1, 30.0)  # the largest shift, as a fraction of the side, and angle, in degrees
IN_BOX_LIMITS = (0.05, 10.0)
MAX_CUTOUTS, MAX_CUTOUT_FRACTION = 5, 0.2


def _wrap_enhancer(kind: Callable) -> Callable[[Image.Image, float], Image.Image]:
    return lambda image, level: kind(image).enhance(0.1 + 1.8 * level)


# Each takes an image and a level between 0 and 1.
COLOUR_CHANGES: list[Callable[[Image.Image, float], Image.Image]] = [
    lambda image, _: image,
    lambda image, _: ImageOps.autocontrast(image),
    lambda image, _: ImageOps.equalize(image),
    lambda image, level: ImageOps.solarize(image, round(256 * (1 - level))),
    lambda image, level: ImageOps.posterize(image, 4 - int(4 * level)),
    _wrap_enhancer(ImageEnhance.Color),
    _wrap_enhancer(ImageEnhance.Contrast),
    _wrap_enhancer(ImageEnhance.Brightness),
    _wrap_enhancer(ImageEnhance.Sharpness),
]


def augment_strongly(image: np.ndarray, boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return an augmented copy of an (H, W, 3) RGB image, and its transformed (N, 4) boxes."""
    change = COLOUR_CHANGES[np.random.randint(len(COLOUR_CHANGES))]
    image = np.array(change(Image.fromarray(image), np.random.uniform(0.1, 0.9)))
    if len(boxes) and np.random.random() < 0.5:
        x1, y1, x2, y2 = boxes[np.random.randint(len(boxes))].clip(min=0).astype(int)
        if (inside := image[y1:y2, x1:x2]).size:
            inside[:] = warp_randomly(inside, boxes[:0], *IN_BOX_LIMITS)[0]
    else:
        image, boxes = warp_randomly(image, boxes, *WHOLE_LIMITS)
    for _ in range(np.random.randint(1, MAX_CUTOUTS + 1)):
        radius = np.random.uniform(0, MAX_CUTOUT_FRACTION) * min(image.shape[:2]) / 2
        center = np.random.random(2) * image.shape[:2]
        top, left, bottom, right = np.r_[center - radius, center + radius].clip(0).astype(int)
        image[top:bottom, left:right] = GREY
    return image, boxes


def warp_randomly(
    image: np.ndarray, boxes: np.ndarray, shift: float, degrees: float
) -> tuple[np.ndarray, np.ndarray]:
    """Apply one shift in x or y, rotation or shear about the center, within the limits."""
    size = np.array(image.shape[1::-1])
    amount, kind = np.random.uniform(-1, 1), np.random.randint(4)
    angle, linear, move = np.radians(amount * degrees), np.eye(2), np.zeros(2)
    if kind < 2:
        move[kind] = amount * shift * size[kind]
    elif kind == 2:
        linear = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    else:
        linear[0, 1] = np.tan(angle)
    center = (size - 1) / 2  # OpenCV counts from the middle of the first pixel
    matrix = np.c_[linear, center + move - linear @ center]
    warped = cv2.warpAffine(image, matrix, size.tolist(), borderValue=GREY)
    corners = (boxes[:, [[0, 1], [2, 1], [0, 3], [2, 3]]] - size / 2) @ linear.T + size / 2 + move
    return warped, np.concatenate([corners.min(1), corners.max(1)], 1)
