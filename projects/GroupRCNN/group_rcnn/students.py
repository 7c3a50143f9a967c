"""Training and scoring an ordinary detector on boxed and pseudo-boxed images."""

from dataclasses import replace
from pathlib import Path

from detectron2.config import CfgNode
from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.data.datasets import register_coco_instances
from detectron2.utils import comm

from fewbox_common.annotations import Object
from fewbox_common.config.devices import enable_autocast
from fewbox_common.config.loading import copy_with_class_count
from fewbox_common.data.catalog import load_datasets
from fewbox_common.data.loader import Source
from fewbox_common.data.samples import Sample
from fewbox_common.engine.processes import map_in_processes
from fewbox_common.engine.saved_model import ModelBundle, build_bundle
from fewbox_common.engine.schedule import Evaluate, TrainingPlan, run_training
from fewbox_common.engine.solver import compute_step_count
from fewbox_common.errors import UserError
from fewbox_common.geometry import compute_sizes
from fewbox_common.ops.threads import map_in_threads
from fewbox_common.progress import track_progress
from group_rcnn.config import PROJECT
from group_rcnn.evaluation import Scores, compute_ap
from group_rcnn.paper.mapper import StudentMapper
from group_rcnn.paper.self_training import PseudoLabelLoss


def train_student(cfg: CfgNode, evaluate: Evaluate | None = None) -> ModelBundle:
    """Train, resuming from any checkpoint in OUTPUT_DIR, and save the model there."""
    boxed, pseudo, class_ids = _load_training_samples(cfg)
    cfg = copy_with_class_count(cfg, len(class_ids))
    cfg.freeze()
    bundle = build_bundle(PROJECT, cfg, list(class_ids), class_ids)
    batch_size, weight = cfg.SOLVER.IMS_PER_BATCH, cfg.SOLVER.STRONG_WEIGHT if pseudo else 0
    samples = [replace(s, index=i) for i, s in enumerate(boxed if weight else boxed + pseudo)]
    strong_mapper = StudentMapper(cfg, True, is_strong=True)
    strong = [Source(pseudo, strong_mapper, batch_size)] if weight else []
    plan = TrainingPlan(
        bundle,
        PseudoLabelLoss(bundle.model, weight) if weight else bundle.model,
        compute_step_count(cfg.SOLVER, len(samples)),
        samples,
        samples,
        lambda views: [Source(views, StudentMapper(cfg, True), batch_size), *strong],
        lambda parts: parts if weight else parts[0],
    )
    return run_training(plan, evaluate=evaluate).bundle


def _load_training_samples(
    cfg: CfgNode,
) -> tuple[list[Sample], list[Sample], dict[str, int | None]]:
    """Return the boxed images, the pseudo-boxed ones, and their classes' ids."""
    boxed, class_ids = load_datasets(cfg.DATASETS.TRAIN)
    if any(sample.objects.has_point.any() for sample in boxed):
        raise UserError(
            "A student trains on boxes, and DATASETS.TRAIN holds clicks. Export their boxes "
            "with --eval-only, and name that file in DATASETS.PSEUDO_BOXES."
        )
    pseudo: list[Sample] = []
    if file := cfg.DATASETS.PSEUDO_BOXES:
        if not Path(file).is_file():
            raise UserError(f"{file} is missing. The teacher's --eval-only exports it.")
        name = f"pseudo boxes in {file}"
        if name not in DatasetCatalog:  # with detectron2's own reader, which takes predictions
            images = cfg.DATASETS.IMAGES or MetadataCatalog.get(cfg.DATASETS.TRAIN[0]).image_root
            register_coco_instances(name, {}, file, images)
        joined, class_ids = load_datasets([*cfg.DATASETS.TRAIN, name])
        pseudo = joined[len(boxed) :]
    boxed, pseudo = (list(filter(_has_visible_box, samples)) for samples in (boxed, pseudo))
    if not boxed:
        raise UserError("There is no box to train on.")
    return boxed, pseudo, class_ids


def _has_visible_box(sample: Sample) -> bool:
    """detectron2's FCOS fails on an image without one."""
    limits = [sample.width, sample.height] * 2
    boxes = sample.objects.boxes[sample.objects.is_example].clip(0, limits)
    return bool((compute_sizes(boxes) >= 1).all(1).any())


def score_student(bundle: ModelBundle, name: str) -> Scores:
    """Return AP on a boxed data set. Only the main process gets it."""
    samples, class_ids = load_datasets([name])
    truths, mapper = [sample.objects for sample in samples], StudentMapper(bundle.cfg, False)
    if not any(objects.has_box.any() for objects in truths):
        raise UserError(f"{name} holds no ground truth to score a student on.")

    def detect_objects(sample: Sample) -> list[Object]:
        with enable_autocast(bundle.cfg):
            output = bundle.model([mapper(sample)])[0]["instances"]
        columns = output.pred_classes, output.pred_boxes.tensor, output.scores
        rows = zip(*(column.tolist() for column in columns), strict=True)
        return [Object(bundle.classes[k], tuple(box), score=score) for k, box, score in rows]

    results = map_in_processes(lambda part: map_in_threads(detect_objects, part), samples)
    predictions = list(track_progress("Detecting", results, len(samples)))
    if not comm.is_main_process():
        return {}
    metrics = {"bbox": "coco"} | ({m: m} if (m := MetadataCatalog.get(name).get("metric")) else {})
    return {key: compute_ap(truths, list(class_ids), predictions, m) for key, m in metrics.items()}
