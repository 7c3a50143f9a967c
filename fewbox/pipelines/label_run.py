"""One run of `fewbox label`: train a labeller or load one, and predict a box for each click."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from detectron2.config import CfgNode

from fewbox.pipelines.label_task import LabelTask, list_boxed_classes
from fewbox.pipelines.outputs import write_outputs
from fewbox.pipelines.run import Run
from fewbox.pipelines.settings import Settings
from fewbox.pipelines.summary import Summary
from fewbox.storage.run_directory import RunDirectory
from fewbox.storage.snapshot import Snapshot
from fewbox_common.annotations import AnnotationSet, Image, Origin
from fewbox_common.data.cache import DiskCache
from fewbox_common.data.catalog import create_samples
from fewbox_common.engine.saved_model import ModelBundle, save_model
from fewbox_common.metrics.estimate import estimate_quality
from group_rcnn.click_distribution import MAX_IMAGES, create_adapted_predictor, select_evenly
from group_rcnn.config import PROJECT


class LabelRun(Run):
    task: LabelTask
    project = PROJECT

    def __init__(
        self, task: LabelTask, settings: Settings, model: Path | None, shared_side: int = 0
    ) -> None:
        """A model whose VIEWS.SIDE is `shared_side` also caches the clicked images' features."""
        super().__init__(task, settings, model)
        self.shared_side = shared_side
        if (
            shared_side and self.cfg.INPUT.MAPPER == "ViewMapper"
        ):  # the detector's views have no zoom
            self.cfg.merge_from_list(["INPUT.VIEWS.LABEL_ZOOM", 1.0])
        if model and self.loaded_model:
            task.require_known_classes(self.loaded_model.classes, model)
            self.adopt_model_classes(self.loaded_model)
        self.identity = self.compute_identity()

    def execute(self) -> None:
        task = self.task
        with self.claim(self.identity):
            bundle = self.loaded_model or self.train_or_restore(self._train, self.settings.seconds)
            metadata = {**self.describe_model(bundle), "labelling": self._label_clicks(bundle)}
            clicks = (item for _, item in self.annotations.iter_objects() if item.needs_box)
            metadata["estimate"] = estimate_quality(
                bundle.validation, [o.score or 0 for o in clicks]
            )

            def write(staging: Path) -> Summary:
                save_model(bundle, staging)  # now with the user's click distribution
                task.snapshot.save(staging)
                return write_outputs(staging, task.inputs, task.export_format, metadata)

            self.commit(write, metadata)

    def execute_nested(self, work_path: Path) -> dict[str, Any]:
        """Give the clicks their boxes: from an identical finished run, or by one in `work_path`."""
        for directory in map(RunDirectory, (self.task.out, work_path)):
            if directory.holds_run(self.identity) and directory.state["finished"]:
                saved = Snapshot.load(directory.path).inputs.annotations.iter_objects()
                for (_, item), (_, old) in zip(self.annotations.iter_objects(), saved, strict=True):
                    item.box, item.score, item.origin = old.box, old.score, old.origin
                break
        else:
            self.directory, self.settings.start_time = directory, time.monotonic()
            self.execute()
        count = sum(item.origin is Origin.PREDICTED for _, item in self.annotations.iter_objects())
        return {**RunDirectory(directory.path).state["facts"], "made_boxes": count}

    def _train(self, cfg: CfgNode, seconds: float) -> dict[str, Any]:
        from group_rcnn.training import train_labeller  # slow to import, and --model needs none

        deadline, classes = time.monotonic() + seconds, list_boxed_classes(self.annotations)
        selected = self.task.select_training_images(self.settings.seconds)
        pairs = zip(create_samples(selected, classes), selected.images, strict=True)
        samples = [replace(s, can_validate=self.task.is_validation_candidate(i)) for s, i in pairs]
        result = train_labeller(
            cfg, samples, classes, selected.classes, deadline - time.monotonic()
        )
        return {"learning": self.describe_training(result)}

    def _label_clicks(self, bundle: ModelBundle) -> dict[str, float]:
        start_time = time.monotonic()
        images = [i for i in self.annotations.images if any(o.needs_box for o in i.objects)]
        probes = create_samples(AnnotationSet(select_evenly(images, MAX_IMAGES)), bundle.classes)
        is_shared = self.shared_side == bundle.cfg.INPUT.VIEWS.SIDE
        cache = DiskCache(self.cfg) if is_shared else None
        predictor = create_adapted_predictor(bundle, probes, cache)

        def predict_boxes(shard: Sequence[Image]) -> Iterator[list[Any]]:
            for objects in predictor.predict(
                create_samples(AnnotationSet([*shard]), bundle.classes)
            ):
                yield [(index, item.box, item.score) for index, item in objects.items()]

        entries = self.process_images("Labelling", images, predict_boxes)
        for image, entry in zip(images, entries, strict=True):
            for index, box, score in entry:
                item = image.objects[index]
                item.box, item.score, item.origin = tuple(box), score, Origin.PREDICTED
        return {"images": self.processed_count, "seconds": round(time.monotonic() - start_time, 2)}
