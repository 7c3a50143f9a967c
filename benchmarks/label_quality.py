"""The labeller's AP and training time, by number of boxed images, preset and seed.

DATA/tasks holds COCO files: boxes.json, val_points.json, and val_truth.json with the clicks' ids.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path

from harness import Arguments, Row, compute_ap, create_parser, print_table, run_fewbox

from fewbox_common.formats.coco import read_coco, write_coco
from fewbox_common.metrics.overlap import compute_ious_by_id

FILE_NAMES = ("boxes.json", "val_points.json", "val_truth.json")


def write_subset(args: Arguments, count: int) -> list[Path]:
    """Write the task with its first `count` boxed images, and only the classes that those show."""
    boxed, *others = (read_coco(args.tasks / name) for name in FILE_NAMES)
    boxed = replace(boxed, images=boxed.images[:count])
    labels = {item.label for _, item in boxed.iter_objects() if item.is_example}
    paths = [args.out / f"first_{count}" / name for name in FILE_NAMES]
    for path, annotations in zip(paths, (boxed, *others), strict=True):
        write_coco(annotations.select_objects(lambda item: item.label in labels), path)
    return paths


def score_boxes(truth: Path, boxes: Path) -> Row:
    ious = compute_ious_by_id(read_coco(truth), read_coco(boxes))
    return compute_ap(truth, boxes) | {"Mean IoU": 100 * ious.mean()}


def measure_quality(args: Arguments) -> Iterator[Row]:
    files = [args.tasks / name for name in FILE_NAMES]
    for count, preset, seed in product(args.boxed, args.presets, args.seeds):
        boxes, clicks, truth = write_subset(args, count) if count else files
        name, options = f"{preset}_{count or 'all'}_{seed}", ["--preset", preset, "--seed", seed]
        summary, costs = run_fewbox(args, name, "label", boxes, clicks, *options, opts=args.opts)
        yield {
            "Model": f"`{preset}`",
            "Boxed images": len(read_coco(boxes).images),
            "Seed": seed,
            **score_boxes(truth, args.out / name / "boxes.json"),
            "Estimated mean IoU": (summary["estimate"] or {}).get("mean_IoU"),
            "Training, s": summary["learning"]["seconds"],
            **costs,
        }
    if args.sam:
        from sam_baseline import label_with_sam  # only now, since it imports torch

        label_with_sam(files[1], args.images, args.out / "sam.json", args.overrides)
        yield {"Model": "SAM 2.1 tiny", **score_boxes(files[2], args.out / "sam.json")}


if __name__ == "__main__":
    parser = create_parser(__doc__)
    parser.add_argument("--boxed", type=int, nargs="+", default=[0], help="image counts; 0 for all")
    parser.add_argument("--presets", nargs="*", default=["default"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--sam", action="store_true", help="also score SAM on the same clicks")
    print_table(measure_quality(parser.parse_args(namespace=Arguments())))
