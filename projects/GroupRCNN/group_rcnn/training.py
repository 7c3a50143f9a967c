"""Training a labeller on boxed images. `fewbox label` and train_net.py both do it this way."""

import math
import time
from collections.abc import Mapping, Sequence
from functools import partial

from detectron2.config import CfgNode

from fewbox_common.data.cache import DiskCache
from fewbox_common.data.loader import Source
from fewbox_common.data.samples import Sample
from fewbox_common.engine.features import ImageCollator
from fewbox_common.engine.saved_model import build_bundle
from fewbox_common.engine.schedule import Evaluate, TrainingPlan, TrainingResult, run_training
from fewbox_common.engine.solver import compute_step_count
from fewbox_common.errors import UserError
from group_rcnn.config import PROJECT
from group_rcnn.data.batch import ClickBatch, ClickInput, collate_clicks
from group_rcnn.data.mappers import build_mapper
from group_rcnn.paper.self_training import SelfTraining, create_clicked_source
from group_rcnn.resolution import resolve_config
from group_rcnn.validation import calibrate_model


def train_labeller(
    cfg: CfgNode,
    samples: Sequence[Sample],
    classes: Sequence[str],
    class_ids: Mapping[str, int | None],
    seconds: float = math.inf,
    evaluate: Evaluate | None = None,
) -> TrainingResult:
    """Train, resuming from any checkpoints in OUTPUT_DIR, and save the model there."""
    deadline = time.monotonic() + seconds
    if not (images := [sample for sample in samples if sample.objects.is_example.any()]):
        raise UserError("There is no box to train on.")
    cfg = resolve_config(cfg, images, len(classes))
    clicked = [create_clicked_source(cfg, samples)] if cfg.SOLVER.SELF_TRAINING_WEIGHT else []
    bundle, cache = build_bundle(PROJECT, cfg, classes, class_ids), DiskCache(cfg)
    mapper, collator = build_mapper(cfg, True, cache), ImageCollator(bundle.model.encoder, cache)

    def collate(inputs: list[ClickInput]) -> ClickBatch:
        image_batch = collator.collate_images([entry.image for entry in inputs])
        return collate_clicks(inputs, image_batch, cfg.INPUT.UNIFORM_CLICK_SHARE)

    plan = TrainingPlan(
        bundle,
        SelfTraining(bundle.model, cfg) if clicked else bundle.model,
        compute_step_count(cfg.SOLVER, len(images)),
        images,
        mapper.split_samples(images),
        lambda views: [Source(views, mapper, cfg.SOLVER.IMS_PER_BATCH), *clicked],
        lambda parts: list(map(collate, parts)) if clicked else collate(parts[0]),
        cache,
        partial(collator.precompute_features, mapper),
        cfg.SOLVER.HELD_OUT_SHARE,
        partial(calibrate_model, bundle, cache),
    )
    return run_training(plan, deadline, evaluate)
