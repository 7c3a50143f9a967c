#!/usr/bin/env python
"""Draw clicks and the boxes that a saved model gives them.

--input is one image, with --click, or else annotation files that hold clicks, with --images.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

from fewbox_common.annotations import AnnotationSet, Image, Object
from fewbox_common.data.catalog import create_samples
from fewbox_common.engine.demo import create_demo_parser, run_demo
from fewbox_common.engine.saved_model import ModelBundle
from fewbox_common.errors import UserError
from fewbox_common.images.decoding import read_displayed_size
from fewbox_common.ingest.inputs import load_inputs
from group_rcnn.click_distribution import create_adapted_predictor
from group_rcnn.config import PROJECT
from group_rcnn.export import select_clicked_samples


def read_clicks(args: argparse.Namespace) -> AnnotationSet:
    if args.images and not args.click:
        return load_inputs(args.input, args.images).annotations
    if args.images or not args.click or len(args.input) > 1:
        raise UserError("Give one image with --click X Y CLASS, or annotation files with --images.")
    (path,) = args.input
    image = Image(path.name, *read_displayed_size(path), path=path)
    for x, y, label in args.click:
        try:
            point = (float(x), float(y))
        except ValueError:
            raise UserError(f"--click takes X Y CLASS, not {x} {y} {label}.") from None
        if not (0 <= point[0] <= image.width and 0 <= point[1] <= image.height):
            raise UserError(f"{path} is {image.width}x{image.height}, so {x} {y} is outside it.")
        image.objects.append(Object(label, point=point))
    return AnnotationSet([image], {item.label: None for item in image.objects})


def predict(bundle: ModelBundle, args: argparse.Namespace) -> Iterator[tuple[Path, list[Object]]]:
    clicks = read_clicks(args)
    classes, name = list(clicks.classes), args.input[0]
    samples = select_clicked_samples(name, create_samples(clicks, classes), classes, bundle)
    results = create_adapted_predictor(bundle, samples).predict(samples)
    for sample, objects in zip(samples, results, strict=True):
        yield Path(str(sample.source)), list(objects.values())


if __name__ == "__main__":
    parser = create_demo_parser(__doc__)
    parser.add_argument("--click", nargs=3, action="append", metavar=("X", "Y", "CLASS"))
    parser.add_argument("--images", type=Path, help="the directory of the annotation files' images")
    run_demo(PROJECT, parser, predict)
