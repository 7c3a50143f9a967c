"""What the benchmarks share: arguments, timed processes, AP by pycocotools and Markdown tables."""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import redirect_stdout
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

FEWBOX = Path(sys.executable).with_name("fewbox")
PROJECTS = Path(__file__).parents[1] / "projects"

type Row = dict[str, Any]  # by column heading


class Arguments(argparse.Namespace):
    def __init__(self) -> None:
        self.temporary_directory = TemporaryDirectory()  # deleted when the process exits
        self.out = Path(self.temporary_directory.name)

    @property
    def tasks(self) -> Path:
        return self.data / "tasks"

    @property
    def images(self) -> Path:
        return path if (path := self.data / "JPEGImages").is_dir() else self.data / "images"

    @property
    def overrides(self) -> list[str]:
        return ["MODEL.DEVICE", self.device, *self.opts] if self.device else self.opts


def create_parser(description: str | None, has_data: bool = True) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    if has_data:
        parser.add_argument("data", type=Path, help="holds tasks/, and images/ or JPEGImages/")
    parser.add_argument("--out", type=Path, help="keep the runs and generated files here")
    parser.add_argument("--device", help="cpu, cuda or cuda:N")
    parser.add_argument("--opts", nargs=argparse.REMAINDER, default=[], help="KEY VALUE...; last")
    return parser


def print_table(rows: Iterable[Row]) -> None:
    """Print Markdown. A float gets one decimal, or three significant digits if it is below 10."""

    def format_cell(value: object) -> str:
        if isinstance(value, float):
            return f"{value:,.1f}" if value >= 10 else f"{value:.3g}"
        return "" if value is None else str(value)

    rows = list(rows)
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    body = ([format_cell(row.get(heading)) for heading in headings] for row in rows)
    for cells in (headings, ["---"] * len(headings), *body):
        print(f"| {' | '.join(cells)} |")
    print(flush=True)


def time_process(*command: object) -> Row:
    """Its peak memory starts from the caller's, which therefore must not import torch."""
    words, start_time = list(map(str, command)), time.perf_counter()
    with subprocess.Popen(words, stdout=sys.stderr) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"This command failed: {' '.join(words)}")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {"Command, s": time.perf_counter() - start_time, "Peak memory, GB": peak_bytes / 1e9}


def run_fewbox(
    args: Arguments, name: str, *words: object, opts: Sequence[object] = ()
) -> tuple[dict[str, Any], Row]:
    """Write the run `args.out / name`, and return its summary and the process's costs."""
    options = ["--images", args.images, "--out", args.out / name, "--overwrite"]
    options += ["--device", args.device] if args.device else []
    costs = time_process(FEWBOX, *words, *options, "--opts", *opts)
    return json.loads((args.out / name / "summary.json").read_bytes()), costs


def run_train_net(args: Arguments, name: str, config: Path, keys: Mapping[str, object]) -> Row:
    """Run the train_net.py of the project that holds `config`, a path below projects/."""
    keys = {"DATASETS.IMAGES": args.images, "OUTPUT_DIR": args.out / name, **keys}
    script = [PROJECTS / config.parts[0] / "train_net.py", "--config-file", PROJECTS / config]
    pairs = (word for pair in keys.items() for word in pair)
    return time_process(sys.executable, *script, "--resume", *args.overrides, *pairs)


def read_scores(args: Arguments, name: str, dataset: str) -> dict[str, dict[str, float]]:
    return json.loads((args.out / name / "inference" / dataset / "scores.json").read_bytes())


def load_stock_config(name: str, device: str) -> Any:
    """Return one of detectron2's own configs. Its `model_zoo` needs the removed `pkg_resources`."""
    from detectron2.config import get_cfg  # only now, since it imports torch

    cfg = get_cfg()
    cfg.merge_from_file(str(files("detectron2") / "model_zoo/configs/COCO-Detection" / name))
    cfg.MODEL.DEVICE, cfg.MODEL.WEIGHTS = device, ""
    return cfg


def compute_ap(truth_file: Path, boxes_file: Path, classes: Sequence[str] = ()) -> Row:
    """Return AP and AP50 in percent, of all classes or of those named."""
    if not (predictions := json.loads(boxes_file.read_bytes())["annotations"]):
        return {"AP": 0.0, "AP50": 0.0}
    with redirect_stdout(sys.stderr):
        truth = COCO(truth_file)
        truth.dataset.setdefault("info", {})
        evaluation = COCOeval(truth, truth.loadRes(predictions), "bbox")
        evaluation.params.catIds = truth.getCatIds(catNms=list(classes))
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return {"AP": 100 * evaluation.stats[0], "AP50": 100 * evaluation.stats[1]}
