"""A training run: features, most of the steps, validation, and the last steps on all images."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from detectron2.config import CfgNode
from detectron2.engine import PeriodicWriter
from detectron2.utils import comm
from detectron2.utils.events import CommonMetricPrinter, JSONWriter
from torch import nn

from fewbox_common.data.cache import DiskCache
from fewbox_common.data.loader import Source
from fewbox_common.data.near_duplicates import NearDuplicates
from fewbox_common.data.randomness import fork_generators
from fewbox_common.data.samples import Sample
from fewbox_common.data.validation_split import choose_validation_split
from fewbox_common.engine.hooks import CheckpointHook, EvaluationHook, ProgressHook, TimeLimitHook
from fewbox_common.engine.saved_model import ModelBundle, save_model
from fewbox_common.engine.trainer import Collate, Trainer
from fewbox_common.files import write_text
from fewbox_common.progress import report_progress

CHECKPOINT_DIRECTORY = "checkpoints"  # in OUTPUT_DIR
LOG_PERIOD = 20
FEATURE_TIME_FRACTION = 0.4  # of a time limit
FINAL_STEP_FRACTION = 1 / 3  # of the steps come after the validation split has joined
FINAL_LR_FACTOR = 0.4
SPLIT_SEED = 0  # not SEED: runs on the same boxes share a validation split, and differ less

type Evaluate = Callable[[ModelBundle], dict[str, float]]  # for TEST.EVAL_PERIOD


@dataclass
class TrainingResult:
    bundle: ModelBundle
    step_count: int
    is_truncated: bool  # by the time limit
    image_count: int
    validation_result: Any  # None if there were too few images for a validation split


@dataclass
class TrainingPlan:
    """What a project supplies."""

    bundle: ModelBundle
    loss_model: nn.Module  # returns the losses; the bundle's model, or a wrapper of it
    step_count: int
    images: Sequence[Sample]
    views: Sequence[Sample]  # the most useful first; each has the `index` of its image
    create_sources: Callable[[list[Sample]], list[Source]]  # from some of the views
    collate: Collate
    cache: DiskCache | None = None
    # Caches the features of the first views until a deadline, and returns their count.
    precompute: Callable[[Sequence[Sample], float], int] = lambda views, _: len(views)
    validation_fraction: float = 0
    validate: Callable[[Sequence[Sample], float], Any] = lambda *_: None  # until a deadline


def run_training(
    plan: TrainingPlan, deadline: float = math.inf, evaluate: Evaluate | None = None
) -> TrainingResult:
    """Train, resuming from any checkpoints in OUTPUT_DIR, and save the model and config there."""
    cfg, output_directory = plan.bundle.cfg, Path(plan.bundle.cfg.OUTPUT_DIR)
    if comm.is_main_process():
        write_text(output_directory / "config.yaml", cfg.dump())

    def compute_deadline(fraction: float) -> float:
        return time.monotonic() + fraction * (deadline - time.monotonic())

    def run_phase(cfg: CfgNode, name: str, views: list[Sample], steps: int, until: float) -> int:
        trainer = Trainer(cfg, plan.loss_model, steps)
        path = output_directory / CHECKPOINT_DIRECTORY / f"{name.lower()}.pt"
        checkpoints = CheckpointHook(path, cfg.SOLVER.CHECKPOINT_PERIOD)
        trainer.register_hooks([TimeLimitHook(until), checkpoints])
        checkpoints.resume()
        if evaluate:
            evaluation = EvaluationHook(cfg.TEST.EVAL_PERIOD, lambda: evaluate(plan.bundle))
            trainer.register_hooks([evaluation])
        if comm.is_main_process():
            writers = [CommonMetricPrinter(steps), JSONWriter(output_directory / "metrics.json")]
            trainer.register_hooks([PeriodicWriter(writers, LOG_PERIOD)])
        with report_progress(name, trainer.max_iter, trainer.iter) as update:
            trainer.register_hooks([ProgressHook(update, checkpoints)])
            trainer.train(plan.create_sources(views), plan.collate)
        return trainer.max_iter

    views = _prepare_views(plan, compute_deadline(FEATURE_TIME_FRACTION))
    indices = sorted({view.index for view in views})
    validation_images, excluded = _split_images(plan, indices)
    final_steps = round(FINAL_STEP_FRACTION * plan.step_count) if excluded else 0
    until = compute_deadline(1 - FINAL_STEP_FRACTION) if excluded else deadline
    training_views = [view for view in views if view.index not in excluded]
    step_count = run_phase(cfg, "Training", training_views, plan.step_count - final_steps, until)
    validation_result = None
    if excluded:
        validation_result = plan.validate(validation_images, compute_deadline(0.5))
        final_cfg = cfg.clone()
        final_cfg.merge_from_list(["SOLVER.BASE_LR", FINAL_LR_FACTOR * cfg.SOLVER.BASE_LR])
        # Oversampling the late images would bias the model toward the way they were boxed.
        step_count += run_phase(final_cfg, "Finishing", views, final_steps, deadline)
    comm.synchronize()  # another process may still be reading the cache
    if comm.is_main_process():
        save_model(plan.bundle, output_directory)
        if plan.cache:
            plan.cache.discard()
    plan.bundle.model.eval()
    is_truncated = step_count < plan.step_count or len(views) < len(plan.views)
    return TrainingResult(plan.bundle, step_count, is_truncated, len(indices), validation_result)


def _prepare_views(plan: TrainingPlan, deadline: float) -> list[Sample]:
    # A resumed run keeps the views that it first had time for, and so its validation split.
    count_file = Path(plan.bundle.cfg.OUTPUT_DIR, CHECKPOINT_DIRECTORY, "samples.txt")
    if count_file.exists():
        return list(plan.views[: int(count_file.read_text())])
    with fork_generators(0):  # a mapper may draw random numbers
        count = plan.precompute(plan.views, deadline)
    if deadline < math.inf and comm.is_main_process():
        write_text(count_file, str(count))
    return list(plan.views[:count])


def _split_images(plan: TrainingPlan, indices: list[int]) -> tuple[list[Sample], set[int]]:
    """Return the images to validate on, and the indices of all that stay out of training."""
    if not plan.validation_fraction:
        return [], set()
    boxed = [index for index in indices if plan.images[index].objects.is_example.any()]
    if not (candidates := [plan.images[index] for index in boxed]):
        return [], set()
    find_duplicates = NearDuplicates(candidates).find_duplicates
    min_objects = plan.bundle.cfg.SOLVER.HELD_OUT_OBJECTS
    groups = choose_validation_split(
        candidates, plan.validation_fraction, SPLIT_SEED, find_duplicates, min_objects
    )
    excluded = {boxed[index] for group in groups.values() for index in group}
    return [candidates[index] for index in sorted(groups)], excluded
