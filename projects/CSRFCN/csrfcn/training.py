"""Training a detector on boxed and tagged images."""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

from detectron2.config import CfgNode

from csrfcn.config import PROJECT
from csrfcn.data.batch import DetectionBatch, DetectionInput, collate_targets
from csrfcn.data.mappers import MAPPER_REGISTRY, build_mapper
from csrfcn.hierarchy.aggregation import get_dropped_classes
from csrfcn.hierarchy.wordnet import find_ancestor_pairs
from csrfcn.validation import validate_detector
from fewbox_common.config.loading import copy_with_class_count, set_derived_value
from fewbox_common.data.cache import DiskCache
from fewbox_common.data.loader import Source
from fewbox_common.data.samples import NO_OBJECTS, Sample
from fewbox_common.data.views import interleave_samples, resolve_tiling
from fewbox_common.engine.features import ImageCollator
from fewbox_common.engine.saved_model import build_bundle
from fewbox_common.engine.schedule import Evaluate, TrainingPlan, TrainingResult, run_training
from fewbox_common.engine.solver import compute_step_count
from fewbox_common.errors import UserError

NO_BOX = "There is no box to train on. Tags alone do not show what an object is."
NO_BACKGROUND = (
    "No image shows what background is: each has a tag or a click without a box, or boxes that a "
    "detector predicted. Box all objects in a few images, or --ignore tags that name no object."
)

logger = logging.getLogger(__name__)


def train_detector(
    cfg: CfgNode,
    samples: Sequence[Sample],
    classes: Sequence[str],
    class_ids: Mapping[str, int | None],
    seconds: float = math.inf,
    evaluate: Evaluate | None = None,
) -> TrainingResult:
    """Train, resuming from any checkpoints in OUTPUT_DIR, and save the model there."""
    deadline, cfg = time.monotonic() + seconds, resolve_config(cfg, samples, classes)
    boxed, tagged = split_by_supervision(cfg, samples)
    batch_sizes = compute_batch_sizes(cfg, bool(tagged))
    parts = [boxed, tagged][: len(batch_sizes)]
    bundle = build_bundle(PROJECT, cfg, classes, class_ids)
    cache = DiskCache(cfg) if bundle.model.encoder.backbone.is_frozen else None
    mapper, collator = build_mapper(cfg, True, cache), ImageCollator(bundle.model.encoder, cache)
    complete = (sample for sample in boxed if sample.is_complete and sample.can_validate)
    eligible = {sample.index for sample in complete if not sample.objects.is_pseudo_label.any()}

    def create_sources(views: list[Sample]) -> list[Source]:
        by_kind = [v for v in views if not v.tags], [v for v in views if v.tags]
        pairs = zip(by_kind, batch_sizes, strict=False)
        return [Source(part, mapper, size) for part, size in pairs if part]

    def collate(by_source: list[list[DetectionInput]]) -> DetectionBatch:
        inputs = list(chain(*by_source))
        return collate_targets(inputs, collator.collate_images([entry.image for entry in inputs]))

    plan = TrainingPlan(
        bundle,
        bundle.model,
        compute_step_count(cfg.SOLVER, sum(map(len, parts))),
        [replace(sample, can_validate=index in eligible) for index, sample in enumerate(samples)],
        interleave_samples(map(mapper.split_samples, parts)),
        create_sources,
        collate,
        cache,
        partial(collator.precompute_features, mapper),
        cfg.SOLVER.HELD_OUT_SHARE * len(eligible) / len(boxed),
        partial(validate_detector, bundle, cache),
    )
    return run_training(plan, deadline, evaluate)


def resolve_classes(cfg: CfgNode, classes: Sequence[str]) -> CfgNode:
    """Return a validated copy of `cfg` with the values that follow from `classes` alone."""
    cfg = copy_with_class_count(cfg, len(classes))
    if cfg.INPUT.MAPPER not in MAPPER_REGISTRY:
        raise UserError(f"INPUT.MAPPER {cfg.INPUT.MAPPER} is not a registered mapper.")
    if not cfg.INPUT.VIEWS.SIDE:
        raise UserError("INPUT.VIEWS.SIDE is automatic only for the labeller. Remove it.")
    hierarchy = cfg.MODEL.HIERARCHY
    if hierarchy.WORDNET:
        if any(isinstance(pair, str) or len(pair) != 2 for pair in hierarchy.SENSES):
            raise UserError('MODEL.HIERARCHY.SENSES holds pairs: [["cat", "cat.n.01"], ...]')
        pairs = find_ancestor_pairs(classes, dict(hierarchy.SENSES))
        set_derived_value(cfg, "MODEL.HIERARCHY.PAIRS", pairs, [])
    return cfg


def resolve_config(cfg: CfgNode, samples: Sequence[Sample], classes: Sequence[str]) -> CfgNode:
    """Return a frozen copy of `cfg` with every value that follows from the data filled in."""
    cfg = resolve_classes(cfg, classes)
    pairs = cfg.MODEL.HIERARCHY.PAIRS
    boxed = {label for sample in samples for label in _get_boxed_classes(sample)}
    tagged = {label for sample in samples for label in sample.tags}
    if not boxed:
        raise UserError(NO_BOX)
    for labels in (boxed, tagged):
        labels |= {ancestor for ancestor, descendant in pairs if descendant in labels}
    set_derived_value(cfg, "MODEL.TAG_ONLY_CLASSES", sorted(tagged - boxed), [])
    if cfg.INPUT.MAPPER == "ViewMapper":
        resolve_tiling(cfg.INPUT.VIEWS, samples, cfg.INPUT.VIEWS.OBJECT_SIDE)
    cfg.freeze()
    return cfg


def split_by_supervision(
    cfg: CfgNode, samples: Sequence[Sample]
) -> tuple[list[Sample], list[Sample]]:
    """Return the boxed and the tagged images, each with its `index` in `samples`.

    A click without a box counts as a tag. An image with a tag that no box explains is in both
    lists, and is not complete.
    """
    dropped, ancestors = get_dropped_classes(cfg), defaultdict(set)
    for ancestor, descendant in cfg.MODEL.HIERARCHY.PAIRS:
        ancestors[descendant].add(ancestor)
    boxed, tagged = [], []
    for index, sample in enumerate(samples):
        labels, objects = _get_boxed_classes(sample), sample.objects
        explained = labels.union(*(ancestors[label] for label in labels))
        weak = {*sample.tags} - explained | {*objects.classes[~objects.has_box].tolist()}
        if labels - dropped or (sample.is_complete and not (len(objects) or weak)):
            is_complete = sample.is_complete and not weak
            boxed.append(replace(sample, index=index, tags=(), is_complete=is_complete))
        if tags := tuple(sorted(weak - dropped)):
            tagged.append(replace(sample, index=index, tags=tags, objects=NO_OBJECTS))
    if not any(len(sample.objects) for sample in boxed):
        raise UserError(NO_BOX)
    if not any(sample.is_complete for sample in boxed):
        raise UserError(NO_BACKGROUND)
    logger.info(
        f"Of {len(samples):,} images, {len(boxed):,} train with boxes and {len(tagged):,} with "
        f"tags. The samples of {len(dropped):,} ancestor classes are dropped."
    )
    return boxed, tagged


def compute_batch_sizes(cfg: CfgNode, has_tags: bool) -> list[int]:
    """Return a batch's count of boxed images and, if `has_tags`, of tagged ones: 1 or more."""
    size, fraction = cfg.SOLVER.IMS_PER_BATCH, cfg.DATALOADER.TAGGED_SHARE
    if not (has_tags and fraction):
        return [size]
    if size < 2 or not 0 < fraction < 1:
        raise UserError(
            "A batch needs boxed and tagged images, so SOLVER.IMS_PER_BATCH is at least 2 and "
            f"DATALOADER.TAGGED_SHARE is below 1, not {size} and {fraction}."
        )
    tagged_count = min(max(round(fraction * size), 1), size - 1)
    return [size - tagged_count, tagged_count]


def _get_boxed_classes(sample: Sample) -> set[int]:
    return {*sample.objects.classes[sample.objects.is_example].tolist()}
