#!/usr/bin/env python
"""Write Group R-CNN's split of Pascal VOC 07+12 to $DETECTRON2_DATASETS/VOC0712."""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path

from fewbox_common.annotations import AnnotationSet, Image
from fewbox_common.errors import UserError
from fewbox_common.files import write_json
from fewbox_common.formats.coco import write_coco
from fewbox_common.ingest.inputs import load_inputs
from fewbox_common.synthetic.point_sets import (
    Coco,
    convert_to_points,
    get_datasets_root,
    write_split,
)


def read_part(root: Path, year: str, part: str) -> list[Image]:
    names = (root / year / f"ImageSets/Main/{part}.txt").read_text().split()
    files = [root / year / f"Annotations/{name}.xml" for name in names]
    images = load_inputs(files, None).annotations.images
    for image in images:  # the years' images and objects are numbered together when written
        image.file_name, image.unique_id = f"{year}/JPEGImages/{image.file_name}", None
        for item in image.objects:
            item.unique_id = None
    return images


def convert_part(root: Path, years: Sequence[str], part: str) -> Coco:
    """Write PART_truth.json, and return what it holds."""
    images = [image for year in years for image in read_part(root, year, part)]
    labels = sorted({item.label for image in images for item in image.objects})
    file = root / f"VOC0712/{part}_truth.json"
    write_coco(AnnotationSet(images, dict.fromkeys(labels)), file)
    return json.loads(file.read_bytes())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.parse_args()
    root = get_datasets_root()
    try:
        test = convert_part(root, ["VOC2007"], "test")
        boxed = convert_part(root, ["VOC2007", "VOC2012"], "trainval")
    except FileNotFoundError as error:
        parser.exit(2, f"{error.filename} is missing. datasets/README.md shows the layout.\n")
    except UserError as error:
        parser.exit(2, f"{error}\n")
    write_json(root / "VOC0712/test_points.json", convert_to_points(test))
    write_split(boxed, convert_to_points(boxed), 50, root / "VOC0712/trainval_50")
