"""Finding images that show nearly the same: frames of a video, crops, flipped or rotated copies."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from fewbox_common.data.samples import Sample
from fewbox_common.images import read_image
from fewbox_common.ops.threads import map_in_threads

SIDE = 24  # of a signature
LAYOUT_BLUR = 1.0  # pixels of a signature
# Correlations. Both must be met, since a fixed camera shows one scene with ever new objects.
MIN_APPEARANCE, MIN_LAYOUT = 0.8, 0.5


class NearDuplicates:
    def __init__(self, samples: Sequence[Sample]) -> None:
        self.signatures = np.stack(list(map_in_threads(_compute_signature, samples)))

    def find_duplicates(self, index: int) -> set[int]:
        """Return the indices of the samples that resemble this one, with its own."""
        rotations = [np.rot90(self.signatures[index], turns, (1, 2)) for turns in range(4)]
        poses = np.stack([*rotations, *(rotated[..., ::-1] for rotated in rotations)])
        appearance, layout = np.einsum("ncyx,pcyx->cnp", self.signatures, poses, optimize=True)
        is_similar = ((appearance > MIN_APPEARANCE) & (layout > MIN_LAYOUT)).any(1)
        return {index, *np.flatnonzero(is_similar).tolist()}


def _compute_signature(sample: Sample) -> np.ndarray:
    """Return (2, SIDE, SIDE): the brightness and the objects' density, with mean 0 and norm 1."""
    source, objects = sample.source, sample.objects
    pixels = read_image(Path(source), shrink=8) if isinstance(source, str) else source.pixels
    brightness = cv2.resize(pixels, (SIDE, SIDE), interpolation=cv2.INTER_AREA).mean(2)
    x, y = objects.positions[objects.has_box | objects.has_point].T
    counts, _, _ = np.histogram2d(y, x, SIDE, [(0, sample.height), (0, sample.width)])
    maps = np.stack([brightness, cv2.GaussianBlur(counts, (0, 0), LAYOUT_BLUR)], dtype=np.float32)
    maps -= maps.mean((1, 2), keepdims=True)
    return maps / (np.linalg.norm(maps, axis=(1, 2), keepdims=True) + 1e-6)
