"""The labeller's speed beside SAM's, on DATA/tasks/val_points.json.

Decoding the images counts, and loading the models does not. To hold both models to AVX2, set
ATEN_CPU_CAPABILITY=avx2 ONEDNN_MAX_CPU_ISA=AVX2 MKL_ENABLE_INSTRUCTIONS=AVX2
"""

from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median
from timeit import timeit

from harness import Arguments, create_parser, print_table, run_fewbox
from sam_baseline import label_with_sam

from fewbox import Labeller
from fewbox_common.formats.coco import read_coco, write_coco


def write_sample(args: Arguments, count: int) -> Path:
    """Write the clicks of `count` evenly spaced images."""
    clicks, path = read_coco(args.tasks / "val_points.json"), args.out / f"{count}_images.json"
    images = clicks.images[:: max(1, len(clicks.images) // count)][:count]
    write_coco(replace(clicks, images=images), path)
    return path


def time_further_click(args: Arguments, clicks: Path) -> float:
    """Return the median seconds of `OpenImage.click`, without each image's first click."""
    labeller, seconds = Labeller(args.model, device=args.device, opts=args.opts), []
    for image in read_coco(clicks).images:
        click = labeller.open(args.images / image.file_name).click
        calls = [partial(click, *item.point, item.label) for item in image.objects if item.point]
        seconds += [timeit(call, number=1) for call in calls][1:]
    return median(seconds)


if __name__ == "__main__":
    parser = create_parser(__doc__)
    parser.add_argument("model", type=Path, help="a run of fewbox label")
    parser.add_argument("--image-count", type=int, default=100, help="for fewbox label")
    parser.add_argument("--sample-count", type=int, default=12, help="images for SAM")
    args = parser.parse_args(namespace=Arguments())
    clicks, sample = write_sample(args, args.image_count), write_sample(args, args.sample_count)
    summary, _ = run_fewbox(args, "run", "label", clicks, "--model", args.model, opts=args.opts)
    sam_seconds = label_with_sam(sample, args.images, args.out / "sam.json", args.overrides)
    seconds = summary["labelling"]["seconds"] / summary["labelling"]["images"]
    times = {"SAM 2.1 tiny, s an image": sam_seconds, "fewbox, s an image": seconds}
    times |= {"Ratio": sam_seconds / seconds, "One more click, s": time_further_click(args, sample)}
    print_table([times | {"Precision": summary["precision"]}])
