"""Group R-CNN's speed at 800x1088, with 80 classes and random weights. Each time is the best of 3.

The authors' code (jshilong/GroupRCNN 5e9fe03, fp32) is not run. On two cores of an AMD EPYC it took
fixed multiples of the time of detectron2's RetinaNet R50, which is timed here on the CPU.
"""

from collections.abc import Callable
from timeit import repeat

import numpy as np
import torch
from detectron2.modeling import build_model
from detectron2.utils.events import EventStorage
from harness import Arguments, create_parser, load_stock_config, print_table

from fewbox_common.config.devices import enable_autocast
from fewbox_common.config.loading import load_config
from fewbox_common.data.batch import ImageInput
from fewbox_common.data.samples import Objects, Sample
from fewbox_common.engine.features import ImageCollator
from fewbox_common.engine.trainer import Trainer
from fewbox_common.memory import keep_freed_memory
from group_rcnn.config import PROJECT
from group_rcnn.data.batch import ClickBatch, ClickInput, collate_clicks

WIDTH, HEIGHT = 1088, 800
AUTHORS_MULTIPLES = {
    "labelling, 7 points": 1.33,
    "labelling, 50 points": 3.38,
    "training step, 2 images of 7 objects": 10.1,
}


def time_call(function: Callable[[], object]) -> float:
    return min(repeat(function, number=1, repeat=3))


@torch.inference_mode()
def time_retinanet() -> float:
    cfg = load_stock_config("retinanet_R_50_FPN_1x.yaml", "cpu")
    model, image = build_model(cfg).eval(), torch.randn(1, 3, HEIGHT, WIDTH)
    return time_call(lambda: model.head(list(model.backbone(image).values())))


def create_input(object_count: int, rng: np.random.Generator) -> ClickInput:
    """Return noise, with boxes of 32 to 400 pixels a side and a click in each."""
    annotations = []
    for size in 32 * 12.5 ** rng.random((object_count, 2)):
        corner = rng.random(2) * ((WIDTH, HEIGHT) - size)
        box, point = (*corner, *corner + size), corner + rng.random(2) * size
        annotations.append({"bbox": box, "point": point, "category_id": rng.integers(80)})
    pixels = rng.integers(256, size=(HEIGHT, WIDTH, 3), dtype=np.uint8)
    image = ImageInput(pixels, (0, 0, WIDTH, HEIGHT))
    return ClickInput(Sample("", WIDTH, HEIGHT), image, Objects.from_dicts(annotations))


def time_group_rcnn(overrides: list[str]) -> list[float]:
    recipe = PROJECT.presets_directory / "group_rcnn_R_50_FPN_50e.yaml"
    cfg = load_config(PROJECT, recipe, ["MODEL.PRETRAINED", "False", *overrides])
    model, rng = build_model(cfg), np.random.default_rng(0)
    sparse, dense, other = (create_input(count, rng) for count in (7, 50, 7))
    collator, trainer = ImageCollator(model.encoder), Trainer(cfg, model, 10**5)

    def collate_inputs(*inputs: ClickInput) -> ClickBatch:
        return collate_clicks(inputs, collator.collate_images([x.image for x in inputs]), 1.0)

    def label_image(entry: ClickInput) -> object:
        with torch.no_grad(), enable_autocast(cfg):
            return model.eval()(collate_inputs(entry)).boxes.cpu()

    seconds = [time_call(lambda: label_image(sparse)), time_call(lambda: label_image(dense))]
    model.train()
    with EventStorage() as trainer.storage:
        return [*seconds, time_call(lambda: trainer.run_step(collate_inputs(sparse, other)))]


if __name__ == "__main__":
    args = create_parser(__doc__, has_data=False).parse_args(namespace=Arguments())
    torch.manual_seed(0)
    unit = time_retinanet()
    keep_freed_memory()  # as train_net.py does
    rows = zip(AUTHORS_MULTIPLES.items(), time_group_rcnn(args.overrides), strict=True)
    print_table(
        {"Job": job, "Seconds": seconds, "The authors' time over it": multiple * unit / seconds}
        for (job, multiple), seconds in rows
    )
