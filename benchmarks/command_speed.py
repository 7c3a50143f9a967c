"""Whole commands with the default models, on generated images. It prints two tables.

The first has a small and a tenfold input. The second labels about 500 objects of 20 pixels, in 100
images and in one 6000x4000 mosaic of them.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import PIL.Image
from harness import Arguments, Row, create_parser, print_table, run_fewbox, run_train_net

from fewbox_common.annotations import AnnotationSet, Image
from fewbox_common.formats.coco import read_coco, write_coco
from fewbox_common.metrics.overlap import compute_ious_by_id
from fewbox_common.synthetic.scenes import (
    create_clicks,
    draw_scenes,
    sample_central_click,
    write_task,
)

BOXED_COUNT, CLICKED_COUNT, STEP_COUNT = 3, 10, 20  # of the small input
COMMANDS = {"label": ("GroupRCNN", "label"), "train": ("CSRFCN", "detect")}
TILE_SIZE, GRID, RADII, MOSAIC_BOXED_COUNT = (600, 400), 10, (9.0, 15.0), 30
MOSAIC_OPTS = ["SOLVER.MAX_ITER", "800", "INPUT.VIEWS.PER_IMAGE", "4"]


def time_commands(args: Arguments, factor: int) -> Iterator[Row]:
    args.data, step_count = args.out / f"data_{factor}", factor * STEP_COUNT
    write_task(args.data, factor * BOXED_COUNT, factor * CLICKED_COUNT, (640, 480))
    boxes, clicks = args.data / "boxes.json", args.data / "points.json"
    steps = {"SOLVER.MIN_ITER": step_count, "SOLVER.MAX_ITER": step_count}
    keys, opts = {"DATASETS.TRAIN": [str(boxes)], **steps}, [*args.opts, *chain(*steps.items())]
    size = f"{factor * BOXED_COUNT} images, {step_count} steps"
    for train, (project, predict) in COMMANDS.items():
        _, costs = run_fewbox(args, train, train, boxes, opts=opts)
        yield {"Job": f"`{train}`", "Input": size, **costs}
        config = Path(project, "configs/default.yaml")
        costs = run_train_net(args, f"{project}_{factor}", config, keys)
        yield {"Job": f"`{project}/train_net.py`", "Input": size, **costs}
        _, costs = run_fewbox(
            args, f"{predict}_output", predict, clicks, "--model", args.out / train
        )
        yield {"Job": f"`{predict} --model`", "Input": f"{factor * CLICKED_COUNT} images", **costs}


def write_mosaic(scenes: AnnotationSet, path: Path) -> AnnotationSet:
    canvas = PIL.Image.new("RGB", (GRID * TILE_SIZE[0], GRID * TILE_SIZE[1]))
    mosaic = Image(path.name, *canvas.size, id=1)
    for index, image in enumerate(scenes.images):
        x, y = index % GRID * TILE_SIZE[0], index // GRID * TILE_SIZE[1]
        canvas.paste(PIL.Image.open(path.with_name(image.file_name)), (x, y))
        for item in image.objects:
            assert item.box
            x1, y1, x2, y2 = item.box
            mosaic.objects.append(replace(item, box=(x1 + x, y1 + y, x2 + x, y2 + y)))
    canvas.save(path)
    return replace(scenes, images=[mosaic])


def time_large_image(args: Arguments) -> Iterator[Row]:
    args.data, boxes, clicks = args.out, args.out / "boxes.json", args.out / "points.json"
    rng = np.random.default_rng(0)
    scenes = draw_scenes(args.images, GRID**2 + MOSAIC_BOXED_COUNT, TILE_SIZE, RADII, rng)
    write_coco(replace(scenes, images=scenes.images[:MOSAIC_BOXED_COUNT]), boxes)
    run_fewbox(args, "model", "label", boxes, opts=[*MOSAIC_OPTS, *args.opts])
    small = replace(scenes, images=scenes.images[MOSAIC_BOXED_COUNT:])
    for truth in (small, write_mosaic(small, args.images / "mosaic.png")):
        write_coco(create_clicks(truth, sample_central_click, np.random.default_rng(0)), clicks)
        _, costs = run_fewbox(args, "run", "label", clicks, "--model", args.out / "model")
        ious, image = (
            compute_ious_by_id(truth, read_coco(args.out / "run/boxes.json")),
            truth.images[0],
        )
        size = f"{len(truth.images)} of {image.width}x{image.height}"
        yield {"Images": size, "Objects": len(ious), "Mean IoU": 100 * ious.mean(), **costs}


if __name__ == "__main__":
    parser = create_parser(__doc__, has_data=False)
    parser.add_argument("--factors", type=int, nargs="+", default=[1, 10], help="of the input")
    args = parser.parse_args(namespace=Arguments())
    print_table(row for factor in args.factors for row in time_commands(args, factor))
    print_table(time_large_image(args))
