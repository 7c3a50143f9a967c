#!/usr/bin/env python
"""Write Group R-CNN's splits of COCO 2017 to $DETECTRON2_DATASETS/coco/points."""

import argparse
import json

from fewbox_common.files import write_json
from fewbox_common.synthetic.point_sets import (
    COCO_PERCENTS,
    convert_to_points,
    get_datasets_root,
    write_split,
)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.parse_args()
    root = get_datasets_root() / "coco"
    train, val = (root / f"annotations/instances_{part}2017.json" for part in ("train", "val"))
    for file in (train, val):
        if not file.is_file():
            parser.exit(2, f"{file} is missing. datasets/README.md shows the layout.\n")
    write_json(root / "points/val2017_points.json", convert_to_points(json.loads(val.read_bytes())))
    boxed = json.loads(train.read_bytes())
    points = convert_to_points(boxed)
    for percent in COCO_PERCENTS:
        write_split(boxed, points, percent, root / f"points/train2017_{percent}")
