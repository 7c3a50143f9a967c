"""The detector's speed beside Faster R-CNN's, on the images of DATA/tasks/val_truth.json.

Decoding the images counts, and loading the models does not. Faster R-CNN has detectron2's default
config and random weights.
"""

from pathlib import Path
from timeit import timeit

import torch
from detectron2.data.detection_utils import read_image
from detectron2.engine import DefaultPredictor
from harness import Arguments, create_parser, load_stock_config, print_table, run_fewbox

from fewbox_common.formats.coco import read_coco


def measure_faster_rcnn(paths: list[Path], device: str) -> float:
    """Return images per second, after one to warm up."""
    torch.manual_seed(0)
    predictor = DefaultPredictor(load_stock_config("faster_rcnn_R_50_FPN_1x.yaml", device))

    def detect_images(paths: list[Path]) -> object:
        return [predictor(read_image(path, "BGR"))["instances"].to("cpu") for path in paths]

    detect_images(paths[:1])
    return len(paths) / timeit(lambda: detect_images(paths), number=1)


if __name__ == "__main__":
    parser = create_parser(__doc__)
    parser.add_argument("model", type=Path, help="a run of fewbox train")
    parser.add_argument("--sample-count", type=int, default=6, help="images for Faster R-CNN")
    args = parser.parse_args(namespace=Arguments())
    truth = args.tasks / "val_truth.json"
    summary, costs = run_fewbox(args, "run", "detect", truth, "--model", args.model, opts=args.opts)
    sample = [args.images / i.file_name for i in read_coco(truth).images[: args.sample_count]]
    speeds = {
        "`fewbox detect`": summary["images"] / summary["detecting"]["seconds"],
        "with start-up, checks and the report": summary["images"] / costs["Command, s"],
        "Faster R-CNN R50-FPN": measure_faster_rcnn(sample, summary["device"]),
    }
    print_table({"Job": job, "Images per second": speed} for job, speed in speeds.items())
