"""What every demo.py does around its project's own predictions."""

import argparse
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
from detectron2.utils.colormap import colormap
from detectron2.utils.visualizer import Visualizer
from PIL import Image

from fewbox_common.annotations import Object
from fewbox_common.config.project import Project
from fewbox_common.engine.saved_model import ModelBundle, load_model
from fewbox_common.engine.script import exit_on_user_error
from fewbox_common.files import replace_atomically
from fewbox_common.images import read_image

type Predict = Callable[[ModelBundle, argparse.Namespace], Iterable[tuple[Path, list[Object]]]]


def create_demo_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--model", type=Path, required=True, help="a run directory or OUTPUT_DIR")
    parser.add_argument("--input", type=Path, nargs="+", required=True, help="the input files")
    parser.add_argument("--output", type=Path, required=True, help="a directory for the images")
    parser.add_argument("--opts", nargs=argparse.REMAINDER, default=[], help="KEY VALUE...")
    return parser


def run_demo(project: Project, parser: argparse.ArgumentParser, predict: Predict) -> None:
    """Load the model, and draw each image with the objects that `predict` yields for it."""
    args, stem_counts = parser.parse_args(), Counter[str]()
    with exit_on_user_error():
        for path, objects in predict(load_model(project, args.model, args.opts), args):
            stem_counts[path.stem] += 1
            suffix = f".{stem_counts[path.stem]}" if stem_counts[path.stem] > 1 else ""
            output_path = args.output / f"{path.stem}.boxes{suffix}.png"
            with replace_atomically(output_path) as temporary_path:
                Image.fromarray(draw_objects(read_image(path), objects)).save(temporary_path, "PNG")
            print(f"{output_path}: {len(objects)} boxes")


def draw_objects(image: np.ndarray, objects: Sequence[Object]) -> np.ndarray:
    palette = colormap(rgb=True, maximum=1)
    colors = np.resize(palette[np.ptp(palette, axis=1) > 0.5], (len(objects), 3)).tolist()
    # matplotlib would read text between dollar signs as a formula.
    labels = [f"{item.label} {item.score:.0%}".replace("$", r"\$") for item in objects]
    boxes, visualizer = np.reshape([item.box or () for item in objects], (-1, 4)), Visualizer(image)
    visualizer.overlay_instances(boxes=boxes, labels=labels, assigned_colors=colors)
    radius = max(3, min(image.shape[:2]) / 120)
    for item, color in zip(objects, colors, strict=True):
        if item.point:
            visualizer.draw_circle(item.point, "black", 1.4 * radius)
            visualizer.draw_circle(item.point, color, radius)
    return visualizer.output.get_image()
