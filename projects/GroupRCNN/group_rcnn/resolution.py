"""Resolving a labeller's config from the statistics of its training boxes."""

from collections.abc import Sequence

import numpy as np
from detectron2.config import CfgNode

from fewbox_common.config.defaults import DEFAULT_SIDE
from fewbox_common.config.loading import copy_with_class_count
from fewbox_common.data.samples import Sample
from fewbox_common.data.views import collect_box_sizes, resolve_tiling
from fewbox_common.geometry import compute_centers, compute_sizes
from group_rcnn.lite.click_evidence import MIN_NESTED_FRACTION, NESTING_RADIUS

SMALL_SIDE = 42  # backbone pixels, which are three patches
LARGE_SIDE = 98  # backbone pixels, from which an object's edges lose little by FAST_ZOOM
FINE_SIDE = 546  # twice the patches of DEFAULT_SIDE
FAST_ZOOM = 0.875  # near the middle of the training views' zooms, and a quarter faster than 1
ENSEMBLE_PARTS = ("ProjectionNeck", "SizeProposals", "EdgeCascadeHeads")


def resolve_config(cfg: CfgNode, samples: Sequence[Sample], class_count: int) -> CfgNode:
    """Return a frozen copy of `cfg` with every automatic value filled in."""
    cfg = copy_with_class_count(cfg, class_count)
    if cfg.INPUT.MAPPER == "ViewMapper":
        _resolve_by_object_size(cfg, samples)
        resolve_tiling(cfg.INPUT.VIEWS, samples)
    cfg.MODEL.NECK.MAPS = cfg.MODEL.NECK.MAPS or 1
    if cfg.MODEL.ROI_HEADS.NAME == "EdgeCascadeHeads" and not cfg.MODEL.EDGE_HEADS.NESTED_SHARE:
        cfg.MODEL.EDGE_HEADS.NESTED_SHARE = max(measure_nesting(samples), MIN_NESTED_FRACTION)
    if cfg.MODEL.PROPOSAL_GENERATOR.NAME == "SizeProposals":
        count = 3 if cfg.MODEL.NECK.MAPS > 1 else 4  # an ensemble runs each proposal several times
        cfg.MODEL.SIZE_PROPOSALS.TRAIN_PER_IMAGE = cfg.MODEL.SIZE_PROPOSALS.TRAIN_PER_IMAGE or count
    cfg.freeze()
    return cfg


def measure_nesting(samples: Sequence[Sample]) -> float:
    """Return the fraction of boxes that have the center of another of their class near theirs."""
    is_nested = []
    for sample in samples:
        objects = sample.objects[sample.objects.is_example]
        centers = compute_centers(objects.boxes)
        radii = NESTING_RADIUS * compute_sizes(objects.boxes)
        for center, radius, label in zip(centers, radii, objects.classes, strict=True):
            is_near = (abs(centers[objects.classes == label] - center) < radius).all(1)
            is_nested.append(is_near.sum() > 1)
    return float(np.mean(is_nested))


def _resolve_by_object_size(cfg: CfgNode, samples: Sequence[Sample]) -> None:
    """Set those of SIDE, LABEL_ZOOM and NECK.MAPS that are 0.

    Large objects are labelled at a lower resolution, and by an ensemble with a member for each
    proposal of a group. Small objects among large ones get a higher resolution.
    """
    views, model = cfg.INPUT.VIEWS, cfg.MODEL
    sizes, image_sizes = collect_box_sizes(samples)
    sides = (views.SIDE or DEFAULT_SIDE) * np.sqrt(sizes.prod(1) / image_sizes.prod(1))
    small, median, large = np.quantile(sides, [0.25, 0.5, 0.9])
    are_large = median >= LARGE_SIDE
    # Where all objects are small, the pixel stage finds them, and more patches gain nothing.
    are_mixed = small < SMALL_SIDE and large >= LARGE_SIDE and not are_large
    if not views.SIDE:
        views.SIDE = FINE_SIDE if are_mixed else DEFAULT_SIDE
        views.MAX_TOTAL = round(views.MAX_TOTAL * (DEFAULT_SIDE / views.SIDE) ** 2)  # as much work
    views.LABEL_ZOOM = views.LABEL_ZOOM or (FAST_ZOOM if are_large else 1.0)
    parts = (model.NECK.NAME, model.PROPOSAL_GENERATOR.NAME, model.ROI_HEADS.NAME)
    if are_large and parts == ENSEMBLE_PARTS:
        model.NECK.MAPS = model.NECK.MAPS or model.SIZE_PROPOSALS.GROUP_SIZE
