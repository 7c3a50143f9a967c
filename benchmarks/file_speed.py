"""The commands that need no model, on generated annotations: 20 to an image, without --images."""

import argparse
import random
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import FEWBOX, Row, print_table, time_process

from fewbox_common.annotations import AnnotationSet, Image, Object, Origin
from fewbox_common.formats import OUTPUT_FORMATS, export
from fewbox_common.formats.coco import write_coco
from fewbox_common.ingest.inputs import Inputs

FORMATS = [name for name in OUTPUT_FORMATS if name != "yolo"]  # which needs the images
OBJECTS_PER_IMAGE = 20
CLASSES = [f"class {index}" for index in range(20)]


def write_files(count: int, formats: list[str], directory: Path) -> list[Path]:
    """Write ground truth and predictions as COCO, then half boxes and half clicks in `formats`."""
    rng, paths = random.Random(0), [directory / "truth.json", directory / "predictions.json"]
    images = [Image(f"{index}.jpg", 1280, 960) for index in range(count // OBJECTS_PER_IMAGE)]
    annotations = AnnotationSet(images, dict.fromkeys(CLASSES))
    for image in images * OBJECTS_PER_IMAGE:
        x, y = rng.uniform(0, 1200), rng.uniform(0, 900)
        image.objects.append(Object(rng.choice(CLASSES), (x, y, x + 60, y + 40)))
    write_coco(annotations, paths[0])
    for _, item in annotations.iter_objects():
        assert item.box
        item.box = (*item.box[:2], item.box[2] + rng.uniform(-20, 20), item.box[3])
        item.origin, item.score = Origin.PREDICTED, rng.random()
    write_coco(annotations, paths[1])
    for index, image in enumerate(images):
        for item in image.objects:
            assert item.box
            item.box, item.point = (None, item.box[:2]) if index % 2 else (item.box, None)
            item.origin, item.score = Origin.ANNOTATED, None
    return paths + [export(Inputs(annotations, []), name, directory / name)[0] for name in formats]


def time_commands(count: int, formats: list[str]) -> Iterator[Row]:
    with TemporaryDirectory() as directory:
        with ProcessPoolExecutor(1) as pool:  # a child's peak memory starts from its parent's
            future = pool.submit(write_files, count, formats, Path(directory))
        truth, boxes, *paths = future.result()
        jobs = {f"`check`, {n}": ["check", path] for n, path in zip(formats, paths, strict=True)}
        output = Path(directory, "converted.xml")
        jobs["`convert`, coco to cvat"] = ["convert", truth, "--to", "cvat", "--out", output]
        jobs["`eval`"] = ["eval", "--truth", truth, "--boxes", boxes]
        for job, words in jobs.items():
            yield {"Job": job, "Annotations": f"{count:,}", **time_process(FEWBOX, *words)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--counts", type=int, nargs="+", default=[10_000, 1_000_000])
    parser.add_argument("--formats", nargs="*", choices=FORMATS, default=FORMATS)
    args = parser.parse_args()
    print_table(row for count in args.counts for row in time_commands(count, args.formats))
