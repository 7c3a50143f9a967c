"""From an image in any of the forms that callers have to a sample."""

import os
from pathlib import Path

import numpy as np
import PIL.Image

from fewbox.api.arguments import PathLike
from fewbox_common.data.samples import InMemoryImage, Sample
from fewbox_common.errors import UserError
from fewbox_common.images.decoding import (
    convert_array_to_rgb,
    convert_pil_to_rgb,
    read_displayed_size,
)

type ImageLike = PathLike | PIL.Image.Image | np.ndarray


def create_sample(image: ImageLike) -> Sample:
    """A file is decoded later, while the model works on other images."""
    if isinstance(image, str | os.PathLike):
        return Sample(os.fspath(image), *read_displayed_size(Path(image)))
    if not isinstance(image, PIL.Image.Image | np.ndarray):
        raise UserError(
            f"An image is a path, a PIL image or a NumPy array, not a {type(image).__name__}. "
            "For several, call label_batch or detect_batch."
        )
    pixels = (
        convert_array_to_rgb(image) if isinstance(image, np.ndarray) else convert_pil_to_rgb(image)
    )
    return Sample(InMemoryImage(pixels), pixels.shape[1], pixels.shape[0])


def require_batch(images: object) -> None:
    """A path would be iterated character by character, and one color image row by row."""
    is_one_array = isinstance(images, np.ndarray) and images.ndim < 4 and images.shape[-1] <= 4
    if is_one_array or isinstance(images, str | os.PathLike | PIL.Image.Image):
        raise UserError("A batch is a list of images. Put a single one in a list.")
