"""One run of `fewbox detect`."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from csrfcn.config import PROJECT
from csrfcn.predictor import DetectionPredictor
from fewbox.pipelines.outputs import write_outputs
from fewbox.pipelines.run import Run
from fewbox_common.annotations import AnnotationSet, Image, Object, Origin
from fewbox_common.data.cache import Cache
from fewbox_common.data.catalog import create_samples
from fewbox_common.engine.saved_model import ModelBundle
from fewbox_common.report.page import write_detector_report


class DetectRun(Run):
    project = PROJECT

    def execute(self) -> None:
        assert self.loaded_model
        bundle, images = self.loaded_model, self.annotations.images
        threshold = bundle.cfg.TEST.CONFIDENT_SCORE
        with self.claim(self.compute_identity()):
            start_time = time.monotonic()
            for image, objects in zip(images, self.detect_objects(bundle, images), strict=True):
                image.objects = objects
            seconds = round(time.monotonic() - start_time, 2)
            self.adopt_model_classes(bundle, keeps_own_ids=True)
            classes = {name: self.annotations.classes[name] for name in bundle.class_ids}
            confident = [
                replace(image, objects=[o for o in image.objects if (o.score or 0) >= threshold])
                for image in images
            ]
            metadata = {
                "all_boxes": sum(len(image.objects) for image in images),
                "images_with_nothing": sum(not image.objects for image in confident),
                "skipped_files": self.task.skipped_files,
                "detecting": {"images": self.processed_count, "seconds": seconds},
            }
            dataset, boxes = AnnotationSet(confident, classes), AnnotationSet(images, classes)
            self.commit_detections(bundle, dataset, boxes, metadata)

    def detect_objects(
        self, bundle: ModelBundle, images: Sequence[Image], cache: Cache | None = None
    ) -> Iterator[list[Object]]:
        """Yield each image's detections in descending order of score."""

        def predict_rows(shard: Sequence[Image]) -> Iterator[list[Any]]:
            samples = create_samples(AnnotationSet(list(shard)), bundle.classes)
            for result in DetectionPredictor(bundle, cache).predict(samples):
                yield [(o.label, o.box, o.score) for o in result.create_objects(bundle.classes)]

        for entry in self.process_images("Detecting", images, predict_rows):
            yield [Object(name, tuple(box), None, Origin.PREDICTED, s) for name, box, s in entry]

    def commit_detections(
        self,
        bundle: ModelBundle,
        dataset: AnnotationSet,
        boxes: AnnotationSet,
        extra: dict[str, Any],
    ) -> None:
        threshold = bundle.cfg.TEST.CONFIDENT_SCORE
        metadata = {**self.describe_model(bundle), "confident_score": threshold, **extra}
        inputs = replace(self.task.inputs, annotations=dataset)
        arguments = (inputs, self.task.export_format, metadata, boxes, write_detector_report)
        self.commit(lambda staging: write_outputs(staging, *arguments), metadata)
