"""Scaling samples of any type to 8 bits."""

import numpy as np

BIT_DEPTHS = (1, 8, 10, 12, 14, 16)
PERCENTILES = (0.1, 99.9)  # of the value range, so that a hot pixel has no effect
HIGH_SENTINELS = (9999, 32767, 65535, 99999)  # and any value from 2**31 - 1
MIN_SENTINEL_GAP = 12  # in value ranges of the other samples


def scale_to_uint8(pixels: np.ndarray, nodata: float | None = None) -> np.ndarray:
    """Scale by the bit depth that the values use, or stretch them if the contrast would be low.

    NaN and `nodata` become 0. They and unmarked sentinels have no effect on the scale.
    """
    values: np.ndarray = pixels.astype(np.float64 if pixels.itemsize == 8 else np.float32)
    if nodata is not None:
        values[np.isclose(pixels, nodata, rtol=1e-7, atol=0)] = np.nan
    is_finite = np.isfinite(values)
    samples = values if is_finite.all() else values[is_finite]
    if not samples.size:
        return np.zeros(pixels.shape, np.uint8)
    low, high = np.percentile(samples, PERCENTILES).tolist()
    if sentinels := _find_sentinels(samples, low, high):
        samples = samples[~np.isin(samples, sentinels)]
        low, high = np.percentile(samples, PERCENTILES).tolist()
    peak = float(samples.max())
    depths = (*BIT_DEPTHS, 32) if pixels.dtype == np.uint32 else BIT_DEPTHS
    black, white = 0.0, next((2**bits - 1 for bits in depths if peak <= 2**bits - 1), peak)
    if low < high and (low < 0 or high - low < white / 8):
        black, white = low, high
    values[~is_finite] = black
    scaled = (values.clip(black, white) - black) / (white - black)
    return np.rint(scaled * 255).astype(np.uint8)


def _find_sentinels(samples: np.ndarray, low: float, high: float) -> list[float]:
    """Return those of `low` and `high` that are typical nodata values, far from all others."""
    min_gaps = {}
    if low <= -999:
        min_gaps[low] = 1
    elif low <= 0 and np.mean(samples == low) < 0.5:  # if more frequent, it is the background
        min_gaps[low] = MIN_SENTINEL_GAP
    if high in HIGH_SENTINELS or high >= 2**31 - 1:
        min_gaps[high] = MIN_SENTINEL_GAP
    if not (min_gaps and (others := samples[~np.isin(samples, list(min_gaps))]).size):
        return []
    start, stop = np.percentile(others, PERCENTILES).tolist()
    return [v for v, gap in min_gaps.items() if max(start - v, v - stop) > gap * (stop - start) > 0]


def scale_alpha(alpha: np.ndarray) -> np.ndarray:
    """Scale an alpha channel of more than 8 bits so that its maximum is opaque."""
    return np.rint(alpha * (255 / (alpha.max(initial=0) or 1))).astype(np.uint8)
