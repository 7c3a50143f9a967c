"""Registering the data sets that datasets/prepare_ilsvrc.py builds."""

from functools import partial
from pathlib import Path

from detectron2.data import DatasetCatalog, MetadataCatalog

from fewbox_common.data.catalog import iter_dataset_dicts
from fewbox_common.data.samples import DatasetDict
from fewbox_common.errors import UserError
from fewbox_common.formats.coco import read_coco

SETS = ("cross_train", "clsloc_train", "det_val", "clsloc_val_hard")


def register_ilsvrc(directory: Path) -> None:
    """Register each set in the script's output `directory` as "ilsvrc_<set>"."""
    for name in SETS:
        dataset, file = f"ilsvrc_{name}", directory / f"{name}.json"
        DatasetCatalog.register(dataset, partial(_load_dataset, dataset, file))
    MetadataCatalog.get("ilsvrc_det_val").blacklist_file = str(directory / "det_val_blacklist.txt")


def _load_dataset(dataset: str, file: Path) -> list[DatasetDict]:
    if not file.is_file():
        raise UserError(f"{file} is missing. Build it with datasets/prepare_ilsvrc.py.")
    # Unlike a user's own files, these are not checked against their million images.
    annotations = read_coco(file)
    images = (file.parent / "Data").resolve()
    classes = MetadataCatalog.get(dataset).thing_classes = list(annotations.classes)
    records = iter_dataset_dicts(annotations, classes)
    return [
        record | {"file_name": f"{images}/{image.file_name}", "image_id": image.id}
        for record, image in zip(records, annotations.images, strict=True)
    ]
