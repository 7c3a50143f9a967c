"""Simulating a user's clicks."""

import numpy as np

from fewbox_common.geometry import compute_sizes

EDGE_MARGIN = 0.03  # of the box's size: people do not click on the outline


def simulate_clicks(boxes: np.ndarray, deviation: float, uniform_fraction: float) -> np.ndarray:
    """Return one click in each of the (N, 4) boxes: Gaussian around its center, or uniform."""
    central = np.random.normal(0.5, deviation, (len(boxes), 2)).clip(EDGE_MARGIN, 1 - EDGE_MARGIN)
    is_uniform = np.random.random((len(boxes), 1)) < uniform_fraction
    fractions = np.where(is_uniform, np.random.random((len(boxes), 2)), central)
    return boxes[:, :2] + fractions * compute_sizes(boxes)
