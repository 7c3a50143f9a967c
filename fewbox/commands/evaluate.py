"""Score boxes against ground truth."""

import argparse
import json
from pathlib import Path
from typing import Any

from fewbox import api
from fewbox.commands.options import add_reading_arguments, create_read_options
from fewbox_common.diagnostics import escape_unprintable
from fewbox_common.metrics import METRICS

PER_CLASS_PREFIX = "per_class_"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    file: dict[str, Any] = {"type": Path, "metavar": "FILE"}
    parser.add_argument("--truth", required=True, help="the ground truth, in any format", **file)
    parser.add_argument("--boxes", required=True, help="the boxes to score", **file)
    parser.add_argument("--metric", choices=METRICS, default="coco", help="default: coco")
    parser.add_argument(
        "--max-boxes",
        type=int,
        metavar="N",
        help="count only the best N of a class in an image; 0 for all (default: 100 for coco, "
        "unless an image has more true boxes, and otherwise all)",
    )
    parser.add_argument("--curves", help="draw precision-recall curves in this HTML file", **file)
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    add_reading_arguments(parser)
    devkit = parser.add_argument_group("ILSVRC devkit files, with a directory of XML as --truth")
    devkit.add_argument("--image-list", help="lines of <image> <index>", **file)
    devkit.add_argument("--classes", help="lines of <wnid> <id> <name>", **file)
    devkit.add_argument("--blacklist", help="lines of <index> <wnid> to leave out", **file)


def run(args: argparse.Namespace) -> int:
    files = {name: vars(args)[name] for name in ("curves", "image_list", "classes", "blacklist")}
    result = api.evaluate(
        args.truth,
        args.boxes,
        args.images,
        metric=args.metric,
        max_boxes=args.max_boxes,
        reading=create_read_options(args),
        **files,
    )
    if args.json:
        print(json.dumps(result, indent=2))
    else:
        print("\n".join([*_format_table(result), *(f"Note: {note}" for note in result["notes"])]))
    return 0


def _format_table(metrics: dict[str, Any]) -> list[str]:
    columns = {"AP": metrics["per_class"]} | {
        key.removeprefix(PER_CLASS_PREFIX): values
        for key, values in metrics.items()
        if key.startswith(PER_CLASS_PREFIX)
    }
    rows = [
        (escape_unprintable(name), [values[name] for values in columns.values()])
        for name in columns["AP"]
    ]
    rows.append(("mean", [metrics[key] for key in columns]))
    width = max(len("class"), *(len(name) for name, _ in rows))
    return ["class".ljust(width) + "".join(f"{key:>8}" for key in columns)] + [
        name.ljust(width) + "".join(f"{value:8.1f}" for value in values) for name, values in rows
    ]
