#!/usr/bin/env python
"""Write a COCO file with one point for each boxed object: in its mask, or else in its box."""

import argparse
import json
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from fewbox_common.errors import UserError
from fewbox_common.files import write_json
from fewbox_common.formats.coco import write_coco
from fewbox_common.ingest.inputs import load_inputs
from fewbox_common.synthetic.point_sets import Coco, convert_to_points


def read_boxed_set(file: Path, images: Path | None) -> Coco:
    annotations = load_inputs([file], images).annotations
    if not any(item.is_example for _, item in annotations.iter_objects()):
        raise UserError(f"{file} holds no boxes to sample points from.")
    with suppress(OSError, ValueError, LookupError, TypeError):
        # Only a COCO file has masks, and the annotation set does not keep them.
        content = json.loads(file.read_bytes())
        if any(entry.get("segmentation") and entry["bbox"] for entry in content["annotations"]):
            return content
    with TemporaryDirectory() as directory:
        write_coco(annotations, Path(directory, "boxed.json"))
        return json.loads(Path(directory, "boxed.json").read_bytes())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="boxes, in any format that fewbox reads")
    parser.add_argument("--out", type=Path, required=True, help="the file to write")
    parser.add_argument("--images", type=Path, help="for formats that do not give image sizes")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    try:
        if args.out.exists():
            raise UserError(f"{args.out} exists. Delete it, or choose another --out.")
        points = convert_to_points(read_boxed_set(args.file, args.images), args.seed)
    except UserError as error:
        parser.exit(2, f"{error}\n")
    write_json(args.out, points)
    print(f"{args.out}: {len(points['annotations'])} points")
