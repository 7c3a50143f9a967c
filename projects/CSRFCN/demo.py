#!/usr/bin/env python
"""Draw what a trained CS-R-FCN detects in some images."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from csrfcn.config import PROJECT
from csrfcn.predictor import DetectionPredictor
from fewbox_common.annotations import Object
from fewbox_common.data.samples import Sample
from fewbox_common.engine.demo import create_demo_parser, run_demo
from fewbox_common.engine.saved_model import ModelBundle
from fewbox_common.images.decoding import read_displayed_size


def predict(bundle: ModelBundle, args: argparse.Namespace) -> Iterator[tuple[Path, list[Object]]]:
    samples = [Sample(str(path), *read_displayed_size(path)) for path in args.input]
    for path, result in zip(args.input, DetectionPredictor(bundle).predict(samples), strict=True):
        objects = result.create_objects(bundle.classes)
        yield path, [item for item in objects if (item.score or 0) >= args.confidence_threshold]


if __name__ == "__main__":
    parser = create_demo_parser(__doc__)
    parser.add_argument(
        "--confidence-threshold", type=float, default=0.5, help="the lowest score that is drawn"
    )
    run_demo(PROJECT, parser, predict)
