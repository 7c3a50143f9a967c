"""One run of `fewbox train`: clicks to boxes, then a detector, then tags to boxes."""

import time
from collections import Counter
from dataclasses import replace
from itertools import batched
from pathlib import Path
from typing import Any

from detectron2.config import CfgNode

from csrfcn.training import compute_batch_sizes, resolve_classes, train_detector
from fewbox.pipelines.detect_run import DetectRun
from fewbox.pipelines.label_run import LabelRun
from fewbox.pipelines.label_task import LabelTask, list_boxed_classes
from fewbox.pipelines.settings import Settings
from fewbox.pipelines.train_task import TrainTask
from fewbox.storage.run_directory import FEATURE_CACHE, LABELLER, RunDirectory
from fewbox_common.annotations import AnnotationSet, Origin
from fewbox_common.config.loading import get_config_value
from fewbox_common.data.cache import DiskCache
from fewbox_common.data.catalog import create_samples
from fewbox_common.data.loader import fit_batch_sizes
from fewbox_common.data.samples import Sample
from fewbox_common.engine.saved_model import ModelBundle, build_bundle, load_model
from fewbox_common.ingest.inputs import Inputs

LABELLER_TIME_FRACTION = 0.45
MACHINE_KEYS = ("MODEL.DEVICE", "MODEL.PRECISION", "CACHE.DIR", "CACHE.MAX_GB")
SHARED_KEYS = ("SEED", "MODEL.PRETRAINED", "MODEL.TRUNK.NAME", "MODEL.TRUNK.WEIGHTS")


class TrainRun(DetectRun):
    task: TrainTask

    def __init__(self, task: TrainTask, settings: Settings, labeller: Path | None) -> None:
        super().__init__(task, settings, None)
        # The labeller, the detector and the tags share one cache, which the commit deletes.
        # A run's config.yaml names that run's cache, which is not one for other runs to keep.
        is_inherited = Path(self.cfg.CACHE.DIR).name == FEATURE_CACHE and (
            "CACHE.DIR" not in settings.overrides
            and RunDirectory(Path(self.cfg.CACHE.DIR).parent).is_used
        )
        if is_inherited or not self.cfg.CACHE.DIR:
            self.cfg.CACHE.DIR, self.cache_paths = str(task.out / FEATURE_CACHE), []
        if task.pairs:
            self.cfg.MODEL.HIERARCHY.PAIRS = task.pairs
            self.cfg.MODEL.HIERARCHY.WORDNET = False
        scores = [item.score for _, item in self.annotations.iter_objects()]  # before corrections
        self.labeller = self._create_label_run(labeller)
        if self.labeller:
            self._check_detector_config()
            has_ids = any(id is not None for id in self.annotations.classes.values())
            if self.labeller.loaded_model and not has_ids:
                self.adopt_model_classes(self.labeller.loaded_model)
        self.identity = self.compute_identity(
            scores, task.empty_counts, self.labeller and self.labeller.identity.fingerprint
        )

    def execute(self) -> None:
        task, labeller = self.task, self.labeller
        with self.claim(self.identity, labeller.identity if labeller else None):
            labelling = labeller.execute_nested(self.work.path / LABELLER) if labeller else None
            elapsed = ((labelling or {}).get("learning") or {}).get("seconds", 0)
            bundle = self.train_or_restore(self._train, max(self.settings.seconds - elapsed, 0))
            metadata = {
                "labeller": labelling,
                "empty_images": task.empty_counts,
                "tagged_images": self._resolve_tags(bundle),
                "hierarchy": [[task.classes[index] for index in pair] for pair in task.pairs],
            }
            boxes = self.annotations.select_objects(lambda o: o.origin is not Origin.ANNOTATED)
            resolved = [image for image in self.annotations.images if not task.is_unresolved(image)]
            dataset = replace(self.annotations, images=resolved)
            self.commit_detections(bundle, dataset, boxes, metadata)

    def _check_detector_config(self) -> None:
        """Raise the errors of the detector's config now, and not after the labeller has trained."""
        has_tags = any(map(self.task.list_unresolved_tags, self.annotations.images))
        fit_batch_sizes(self.cfg, compute_batch_sizes(self.cfg, has_tags))
        cfg = resolve_classes(self.cfg, self.task.classes)
        build_bundle(self.project, cfg, self.task.classes, {})

    def _create_label_run(self, labeller: Path | None) -> LabelRun | None:
        """Return the run that boxes the clicks in place. Clicks of unknown classes act as tags."""
        model = labeller if labeller and not labeller.is_file() else None
        known = set(list_boxed_classes(self.annotations))
        if model:
            known = set(load_model(LabelRun.project, model, ["MODEL.DEVICE", "cpu"]).classes)
        selected = self.annotations.select_objects(
            lambda item: item.has_ground_truth or (not item.box and item.label in known)
        )
        if labeller:
            self.input_paths += [labeller / "model", labeller] if model else [labeller]
        if all(item.box for _, item in selected.iter_objects()):
            return None
        pairs = batched([] if model else self.settings.overrides, 2, strict=True)
        overrides = [word for pair in pairs if pair[0] in SHARED_KEYS for word in pair]
        overrides += [
            word for k in MACHINE_KEYS for word in (k, str(get_config_value(self.cfg, k)))
        ]
        minutes = self.settings.minutes and LABELLER_TIME_FRACTION * self.settings.minutes
        settings = Settings(
            config=None if model else labeller, overrides=overrides, minutes=minutes
        )
        out = self.task.out / LABELLER
        task = LabelTask(Inputs(selected, [], "coco"), self.task.files, self.task.images, None, out)
        self.task.revision, self.task.revises_version_1 = task.revision, task.revises_version_1
        run = LabelRun(task, settings, model, shared_side=self.cfg.INPUT.VIEWS.SIDE)
        self.input_paths += run.input_paths
        return run

    def _train(self, cfg: CfgNode, seconds: float) -> dict[str, Any]:
        deadline, classes = time.monotonic() + seconds, self.task.classes
        selected = self.task.select_training_images(seconds)
        samples = create_training_samples(selected, classes)
        result = train_detector(
            cfg, samples, classes, selected.classes, deadline - time.monotonic()
        )
        training = {**self.describe_training(result), "images": len(self.annotations.images)}
        return {"learning": training, "estimate": result.validation_result}

    def _resolve_tags(self, bundle: ModelBundle) -> dict[str, Any]:
        """Box the tags, and the clicks that the labeller did not, and return the counts."""
        task = self.task
        images = list(filter(task.is_unresolved, self.annotations.images))
        cache = DiskCache(self.cfg)
        cache.is_full = True  # no new entry would be read again
        for image, objects in zip(images, self.detect_objects(bundle, images, cache), strict=True):
            task.resolve_objects(image, objects, bundle.cfg.TEST.CONFIDENT_SCORE)
        unresolved = list(filter(task.is_unresolved, images))
        class_counts = Counter(
            name
            for image in unresolved
            for name in {
                *task.list_unresolved_tags(image),
                *(o.label for o in image.objects if not o.box),
            }
        )
        return {
            "resolved": len(images) - len(unresolved),
            "unresolved": len(unresolved),
            "unresolved_per_class": dict(class_counts),
            "unresolved_images": [image.file_name for image in unresolved],
        }


def create_training_samples(annotations: AnnotationSet, classes: list[str]) -> list[Sample]:
    """Return samples that include the pseudo-labels, each weighted by its score."""
    samples = create_samples(annotations, classes, use_predictions=True)
    for index, image in enumerate(annotations.images):
        # A detector's own predictions, which have no click, may miss objects.
        is_complete = all(o.point for o in image.objects if o.origin is Origin.PREDICTED)
        can_validate = all(item.origin is Origin.ANNOTATED for item in image.objects)
        samples[index] = replace(samples[index], is_complete=is_complete, can_validate=can_validate)
    return samples
