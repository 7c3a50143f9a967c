"""From annotation sets and detectron2's data set catalog to samples."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.structures import BoxMode

from fewbox_common.annotations import AnnotationSet, Object, assign_unique_ids
from fewbox_common.data.samples import DatasetDict, Sample
from fewbox_common.ingest.inputs import load_inputs

MIN_WEIGHT, UNSCORED_WEIGHT = 0.05, 0.5  # of a pseudo-label


def iter_dataset_dicts(
    annotations: AnnotationSet, classes: Sequence[str], use_predictions: bool = False
) -> Iterator[DatasetDict]:
    """Yield one dict per image, with one annotation per object and in the same order.

    An annotation has a `bbox` if it is ground truth, or else a `point` if it was clicked. With
    `use_predictions`, a predicted box is a `bbox` too, with its score as `weight`. Objects of other
    classes get `category_id` -1. An image's tags are its `pos_category_ids`.
    """
    class_indices = {name: index for index, name in enumerate(classes)}

    def convert_object(item: Object) -> DatasetDict:
        entry: DatasetDict = {"category_id": class_indices.get(item.label, -1)}
        entry.update(id=item.id if item.unique_id is None else item.unique_id, iscrowd=item.crowd)
        if item.has_ground_truth or (item.box and use_predictions):
            entry.update(bbox=item.box, bbox_mode=BoxMode.XYXY_ABS)
            if not item.has_ground_truth:
                score = UNSCORED_WEIGHT if item.score is None else item.score
                entry["weight"] = min(max(score, MIN_WEIGHT), 1)
        elif item.point:
            entry["point"] = item.point
        return entry

    for index, image in enumerate(annotations.images):
        yield {
            "file_name": str(image.path),
            "image_id": index if image.unique_id is None else image.unique_id,
            "width": image.width,
            "height": image.height,
            "annotations": list(map(convert_object, image.objects)),
            "pos_category_ids": [class_indices[tag] for tag in image.tags if tag in class_indices],
        }


def create_samples(
    annotations: AnnotationSet, classes: Sequence[str], use_predictions: bool = False
) -> list[Sample]:
    return list(map(Sample.from_dict, iter_dataset_dicts(annotations, classes, use_predictions)))


def register_files(name: str, files: Sequence[Path], images: Path) -> None:
    """Register annotation files of any format as a detectron2 data set."""
    register_annotations(name, lambda: load_inputs(files, images).annotations)
    MetadataCatalog.get(name).set(annotation_files=list(files), image_root=str(images))


def register_annotations(name: str, read: Callable[[], AnnotationSet]) -> None:
    def load() -> list[DatasetDict]:
        annotations = read()
        ids = assign_unique_ids(list(annotations.classes.values()))
        MetadataCatalog.get(name).set(
            thing_classes=list(annotations.classes),
            thing_dataset_id_to_contiguous_id={id: index for index, id in enumerate(ids)},
        )
        return list(iter_dataset_dicts(annotations, list(annotations.classes)))

    DatasetCatalog.register(name, load)


def load_datasets(names: Sequence[str]) -> tuple[list[Sample], dict[str, int | None]]:
    """Return the samples of registered data sets, and their classes' ids, joined by name."""
    samples: list[Sample] = []
    class_ids: dict[str, int | None] = {}
    for name in names:
        records, metadata = DatasetCatalog.get(name), MetadataCatalog.get(name)
        ids = {i: id for id, i in metadata.get("thing_dataset_id_to_contiguous_id", {}).items()}
        for index, label in enumerate(metadata.thing_classes):
            class_ids.setdefault(label, ids.get(index))
        indices = {label: index for index, label in enumerate(class_ids)}
        new_indices = [indices[label] for label in metadata.thing_classes]
        samples += (Sample.from_dict(record).remap_classes(new_indices) for record in records)
    return samples, class_ids
