"""Synthetic images with ground truth, for the demo and the tests."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import PIL.Image
import PIL.ImageDraw

from fewbox_common.annotations import AnnotationSet, Box, Image, Object
from fewbox_common.formats.coco import write_coco

COLORS = {"berry": (200, 50, 70), "leaf": (70, 160, 60), "stone": (90, 110, 190)}
CLICK_DEVIATION = 0.15


def write_task(
    directory: Path, boxed: int, clicked: int, size: tuple[int, int] = (320, 240)
) -> None:
    """Write images/, boxes.json, points.json and points_truth.json."""
    rng = np.random.default_rng(0)
    radii = (0.06 * min(size), 0.2 * min(size))
    truth = draw_scenes(directory / "images", boxed + clicked, size, radii, rng)
    clicked_truth = replace(truth, images=truth.images[boxed:])
    write_coco(replace(truth, images=truth.images[:boxed]), directory / "boxes.json")
    write_coco(clicked_truth, directory / "points_truth.json")
    write_coco(create_clicks(clicked_truth, sample_central_click, rng), directory / "points.json")


def sample_central_click(rng: np.random.Generator) -> np.ndarray:
    return rng.normal(0.5, CLICK_DEVIATION, 2).clip(0.05, 0.95)


def create_clicks(
    truth: AnnotationSet,
    draw: Callable[[np.random.Generator], np.ndarray],
    rng: np.random.Generator,
) -> AnnotationSet:
    """Return a copy with a click for each box. `draw` samples it, in fractions of the box."""

    def replace_box(item: Object) -> Object:
        assert item.box
        x, y = item.box[:2] + draw(rng) * np.subtract(item.box[2:], item.box[:2])
        return replace(item, box=None, point=(round(float(x), 1), round(float(y), 1)))

    images = truth.select_objects(lambda item: item.is_example).images
    return replace(
        truth, images=[replace(i, objects=list(map(replace_box, i.objects))) for i in images]
    )


def draw_scenes(
    directory: Path,
    count: int,
    size: tuple[int, int],
    radii: tuple[float, float],
    rng: np.random.Generator,
) -> AnnotationSet:
    """Draw berries, leaves and stones of many sizes, some overlapping, on smooth noise."""
    directory.mkdir(parents=True, exist_ok=True)
    scenes = AnnotationSet(classes={name: index for index, name in enumerate(COLORS, 1)})
    for index in range(1, count + 1):
        background = rng.normal(rng.uniform(150, 220), 18, (6, 8, 3)).clip(0, 255).astype(np.uint8)
        canvas = PIL.Image.fromarray(background).resize(size, PIL.Image.Resampling.BICUBIC)
        image = Image(f"scene_{index:03}.png", *size, id=index)
        # The large ones are drawn first, so that none is fully occluded.
        for radius in sorted(rng.uniform(*radii, rng.integers(3, 8)), reverse=True):
            label = str(rng.choice(list(COLORS)))
            box = _draw_object(canvas, label, radius, rng)
            image.objects.append(Object(label, box, id=100 * index + len(image.objects)))
        image.path = directory / image.file_name
        canvas.save(image.path)
        scenes.images.append(image)
    return scenes


def _draw_object(
    canvas: PIL.Image.Image, label: str, radius: float, rng: np.random.Generator
) -> Box:
    angles = np.linspace(0, 2 * np.pi, 6 if label == "stone" else 40, endpoint=False)
    outline = np.stack([np.cos(angles), np.sin(angles)], 1)
    if label == "leaf":
        outline[:, 1] *= 0.5 * np.abs(outline[:, 1]) ** 0.6
    else:
        outline[:, 1] *= rng.uniform(0.6, 1)
    angle = rng.uniform(0, np.pi)
    rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    center = rng.uniform(radius, np.array(canvas.size) - radius - 1)
    points = np.rint(center + radius * outline @ rotation)
    fill = rng.normal(COLORS[label], 20).clip(0, 255).astype(int)
    PIL.ImageDraw.Draw(canvas).polygon(
        points.flatten().tolist(), tuple(fill.tolist()), tuple((fill // 2).tolist())
    )
    (x1, y1), (x2, y2) = points.min(0).tolist(), (points.max(0) + 1).tolist()
    return x1, y1, x2, y2
