"""Tiny labellers, and samples and batches for them."""

from dataclasses import replace
from functools import cache

import numpy as np
import PIL.Image
import torch
from paths import TINY_LABELLER_CONFIG

from fewbox_common.config.loading import load_config
from fewbox_common.data.catalog import create_samples
from fewbox_common.data.samples import Objects, Sample
from fewbox_common.engine.features import ImageCollator
from fewbox_common.engine.saved_model import build_bundle
from fewbox_common.geometry import compute_iou, compute_sizes
from fewbox_common.ingest.inputs import load_inputs
from group_rcnn.config import PROJECT
from group_rcnn.data.batch import collate_clicks
from group_rcnn.data.mappers import build_mapper
from group_rcnn.predictor import ClickPredictor
from group_rcnn.resolution import resolve_config
from group_rcnn.training import train_labeller

CLASS_IDS = {"berry": 3, "leaf": 18, "stone": 44}
CLASSES = list(CLASS_IDS)


def create_config(*overrides, path=TINY_LABELLER_CONFIG):
    return load_config(PROJECT, path, list(map(str, overrides)))


def build_tiny_bundle(*overrides, path=TINY_LABELLER_CONFIG):
    """Return an untrained model of three classes."""
    samples = [create_sample(128, 96, [create_box(10, 10, 40, 40)])]
    cfg = resolve_config(create_config(*overrides, path=path), samples, len(CLASSES))
    return build_bundle(PROJECT, cfg, CLASSES, CLASS_IDS)


def train_tiny_model(output_directory, samples, *overrides, steps=12, **options):
    limits = ("SOLVER.MIN_ITER", steps, "SOLVER.MAX_ITER", steps)
    cfg = create_config("OUTPUT_DIR", output_directory, *limits, *overrides)
    return train_labeller(cfg, samples, CLASSES, CLASS_IDS, **options)


@cache
def load_samples(task, name="boxes.json"):
    return create_samples(load_inputs([task / name], task / "images").annotations, CLASSES)


def create_box(*corners, label=0, **fields):
    return {"bbox": corners, "category_id": label, **fields}


def create_click(x, y, label=0):
    return {"point": (x, y), "category_id": label}


def create_sample(width, height, annotations=()):
    """Return a sample whose image cannot be read."""
    return Sample("missing.png", width, height, Objects.from_dicts(annotations))


def write_sample(path, pixels, annotations=()):
    PIL.Image.fromarray(pixels).save(path)
    return Sample(str(path), *pixels.shape[1::-1], Objects.from_dicts(annotations))


def create_noise(width, height, seed=0):
    return np.random.default_rng(seed).integers(256, size=(height, width, 3), dtype=np.uint8)


def create_clicks(sample, fraction=0.5):
    """Replace each box by a click at `fraction` of its width and height."""
    boxes, classes = sample.objects.boxes, sample.objects.classes
    points = boxes[:, :2] + fraction * compute_sizes(boxes)
    return replace(
        sample, objects=Objects.from_dicts(list(map(create_click, *points.T, classes, strict=True)))
    )


def map_samples(cfg, samples, is_train=False, cache=None):
    mapper = build_mapper(cfg, is_train, cache)
    return list(map(mapper, mapper.split_samples(samples)))


def create_batch(model, inputs):
    images = ImageCollator(model.encoder).collate_images([entry.image for entry in inputs])
    return collate_clicks(inputs, images, 0.45)


def predict_objects(bundle, samples, cache=None):
    return list(ClickPredictor(bundle, cache).predict(samples))


def stack_boxes(objects):
    return np.reshape([item.box for item in objects.values()], (-1, 4))


def compute_click_ious(bundle, sample):
    """Click the center of each box, and return its IoU with the predicted one."""
    (objects,) = predict_objects(bundle, [create_clicks(sample)])
    return compute_iou(stack_boxes(objects), sample.objects.boxes)


def assert_equal_weights(first, second):
    torch.testing.assert_close(first.state_dict(), second.state_dict(), atol=0, rtol=0)


def assert_finite_gradients(model, losses):
    """Assert that every trainable parameter gets a finite gradient."""
    model.zero_grad()
    sum(losses.values()).backward()
    gradients = {name: p.grad for name, p in model.named_parameters() if p.requires_grad}
    assert [name for name, g in gradients.items() if g is None or not g.isfinite().all()] == []
