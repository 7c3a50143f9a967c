"""Estimating how near the center a user clicks, from the boxes predicted for some clicks."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from fewbox_common.data.cache import Cache, DiskCache, MemoryCache
from fewbox_common.data.samples import Sample
from fewbox_common.engine.processes import run_on_main
from fewbox_common.engine.saved_model import ModelBundle
from fewbox_common.geometry import compute_sizes
from group_rcnn.lite.click_evidence import compute_central_density, compute_click_density
from group_rcnn.predictor import ClickPredictor

MAX_IMAGES, MAX_CLICKS = 48, 100
FRACTIONS = (np.arange(1, 21) / 20).tolist()
MIN_LOG_ODDS = 2.5  # for a change, so that a model boxes a part of its clicks as it boxed them all


def select_evenly[T](items: Sequence[T], count: int) -> list[T]:
    count = min(count, len(items))
    return [items[index * len(items) // count] for index in range(count)]


def create_adapted_predictor(
    bundle: ModelBundle, images: Sequence[Sample], cache: DiskCache | None = None
) -> ClickPredictor:
    """Set INPUT.GIVEN_UNIFORM_SHARE from some of the clicked `images`, and keep their features."""
    options = bundle.cfg.INPUT
    if not (options.MEASURE_CLICKS and images):
        return ClickPredictor(bundle, cache)
    probe_cache = cache or MemoryCache()
    probes = select_evenly(images, MAX_IMAGES)
    offsets = run_on_main(lambda: _measure_offsets(bundle, probes, probe_cache))
    deviation, assumed = options.CLICK_DEVIATION, options.GIVEN_UNIFORM_SHARE
    fraction = estimate_uniform_fraction(offsets, deviation, assumed)
    bundle.update_config("INPUT.GIVEN_UNIFORM_SHARE", fraction)
    probe_cache.is_full |= cache is None  # or the other images would evict these
    return ClickPredictor(bundle, probe_cache)


def estimate_uniform_fraction(offsets: Tensor, deviation: float, assumed: float) -> float:
    """Return the most likely fraction for (N, 2) `offsets`, or `assumed` if about as likely."""
    central = compute_central_density(offsets, deviation).prod(1)

    def compute_log_likelihood(fraction: float) -> float:
        return compute_click_density(central, fraction).log().sum().item()

    best = max(FRACTIONS, key=compute_log_likelihood)
    log_odds = compute_log_likelihood(best) - compute_log_likelihood(assumed)
    return best if log_odds > MIN_LOG_ODDS else assumed


def _measure_offsets(bundle: ModelBundle, images: Sequence[Sample], cache: Cache) -> Tensor:
    """Return (N, 2) fractions of each click's box. The boxes assume nothing about the user."""
    clicks = [(i, row) for i, s in enumerate(images) for row in np.flatnonzero(s.objects.has_point)]
    masks = [np.zeros(len(image.objects), bool) for image in images]
    for index, row in select_evenly(clicks, MAX_CLICKS):
        masks[index][row] = True
    probes = [
        replace(s, objects=replace(s.objects, is_query=m))
        for s, m in zip(images, masks, strict=True)
    ]
    predictor = ClickPredictor(bundle, cache)
    predictor.uniform_fraction = bundle.cfg.INPUT.UNIFORM_CLICK_SHARE
    predictor.view_count, predictor.uses_sam = 1, False
    results = [result.uncalibrated for result in predictor.predict_views(probes)]
    boxes, points = (torch.cat([r.get(name) for r in results]) for name in ("boxes", "points"))
    return (points - boxes[:, :2]) / compute_sizes(boxes).clamp(min=1) - 0.5
