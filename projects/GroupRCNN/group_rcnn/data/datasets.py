"""The paper's splits, as the scripts in datasets/ write them under DETECTRON2_DATASETS."""

from functools import partial
from pathlib import Path

from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.data.datasets import load_coco_json

from fewbox_common.annotations import AnnotationSet
from fewbox_common.data.catalog import register_annotations
from fewbox_common.data.samples import DatasetDict
from fewbox_common.errors import UserError
from fewbox_common.formats.coco import read_coco
from fewbox_common.synthetic.point_sets import COCO_PERCENTS, get_datasets_root


def register_datasets() -> None:
    root = get_datasets_root()
    coco, voc = root / "coco", root / "VOC0712"
    for part in ("train", "val"):
        file, images = coco / f"annotations/instances_{part}2017.json", coco / f"{part}2017"
        _register_boxes(f"coco_2017_{part}_truth", file, images)
    for percent in COCO_PERCENTS:
        stem = coco / f"points/train2017_{percent}"
        _register_split("coco_2017_train", percent, stem, coco / "train2017")
    _register_points("coco_2017_val", "", coco / "points/val2017_points.json", coco / "val2017")

    for name, part in (("voc_0712_trainval", "trainval"), ("voc_2007_test", "test")):
        _register_boxes(f"{name}_truth", voc / f"{part}_truth.json", root)
    _register_split("voc_0712_trainval", 50, voc / "trainval_50", root)
    _register_points("voc_2007_test", "", voc / "test_points.json", root)
    MetadataCatalog.get("voc_2007_test_truth").set(metric="voc")


def _register_split(name_prefix: str, percent: int, stem: Path, images: Path) -> None:
    _register_boxes(f"{name_prefix}_{percent}_boxes", Path(f"{stem}_boxes.json"), images)
    _register_points(name_prefix, f"_{percent}", Path(f"{stem}_points.json"), images)


def _register_boxes(name: str, file: Path, images: Path) -> None:
    def load() -> list[DatasetDict]:
        return load_coco_json(str(_require_file(file)), str(images), name, ["area"])

    DatasetCatalog.register(name, load)
    MetadataCatalog.get(name).set(image_root=str(images))


def _register_points(name_prefix: str, suffix: str, file: Path, images: Path) -> None:
    name = f"{name_prefix}{suffix}_points"
    register_annotations(name, partial(_read_points, file, images))
    MetadataCatalog.get(name).set(image_root=str(images), truth=(f"{name_prefix}_truth",))


def _read_points(file: Path, images: Path) -> AnnotationSet:
    annotations = read_coco(_require_file(file))
    for image in annotations.images:
        assert isinstance(image.id, int)
        image.path, image.unique_id = images / image.file_name, image.id
    return annotations


def _require_file(file: Path) -> Path:
    if not file.is_file():
        raise UserError(f"{file} is missing. datasets/README.md says how to prepare it.")
    return file
