"""CS-R-FCN on Pascal VOC, with six classes that have only tags. With --out, a rerun resumes.

DATA/tasks holds cross_boxes.json, cross_tags.csv and val_truth.json. For the last table, half of
the training images name only a parent class.
"""

import random
from collections.abc import Iterator
from pathlib import Path

from harness import Arguments, Row, create_parser, print_table, read_scores, run_train_net

from fewbox_common.annotations import AnnotationSet
from fewbox_common.formats.coco import write_coco
from fewbox_common.ingest.inputs import load_inputs

ANIMALS = ["bird", "cat", "cow", "dog", "horse", "sheep"]
VEHICLES = ["aeroplane", "bicycle", "boat", "bus", "car", "motorbike", "train"]
PARENTS = dict.fromkeys(ANIMALS, "animal") | dict.fromkeys(VEHICLES, "vehicle")
AMBIGUOUS = [*ANIMALS, "boat", "bottle", "bus", "car", "chair", "person", "train"]
SENSES = [
    *([name, f"{name}.n.01"] for name in AMBIGUOUS),
    ["vehicle", "conveyance.n.03"],  # vehicle.n.01 has no buses or trains
    *([name, ""] for name in ("diningtable", "pottedplant", "tvmonitor")),
]
WORDNET: Row = {"MODEL.HIERARCHY.WORDNET": True, "MODEL.HIERARCHY.SENSES": SENSES}
HIERARCHIES = {
    "no_aggregation": {},
    "ancestors_dropped": {**WORDNET, "MODEL.HIERARCHY.KEEP_ANCESTOR_SAMPLES": False},
    "ancestors_kept": WORDNET,
}


def write_parent_labels(args: Arguments, files: list[Path], fraction: float, name: str) -> Path:
    """Write the files' annotations, with parent classes in `fraction` of the images."""
    images = load_inputs(files, args.images).annotations.images
    rng, labels = random.Random(0), set[str]()
    for image in images:
        if rng.random() < fraction:
            image.tags = list(dict.fromkeys(PARENTS.get(tag, tag) for tag in image.tags))
            for item in image.objects:
                item.label = PARENTS.get(item.label, item.label)
        labels |= {*image.tags, *(item.label for item in image.objects)}
    write_coco(AnnotationSet(images, dict.fromkeys(sorted(labels))), args.out / name)
    return args.out / name


def train_model(args: Arguments, name: str, train: list[Path], test: list[Path], keys: Row) -> None:
    datasets = {"DATASETS.TRAIN": [*map(str, train)], "DATASETS.TEST": [*map(str, test)]}
    keys = {**keys, **datasets, "CACHE.DIR": args.out / "cache"}
    run_train_net(args, name, Path("CSRFCN/configs/small.yaml"), keys)


def measure_hierarchies(args: Arguments, files: list[Path], truth: Path) -> Iterator[Row]:
    mixed = write_parent_labels(args, files, 0.5, "mixed.json")
    parents = write_parent_labels(args, [truth], 1, "val_parents.json")
    for name, keys in HIERARCHIES.items():
        train_model(args, name, [mixed], [truth, parents], keys)
        by_class = read_scores(args, name, parents.stem)["per_class"]
        row = {"mAP, ILSVRC metric": name, **read_scores(args, name, truth.stem)["mAP"]}
        yield row | {parent: by_class.get(parent) for parent in ("animal", "vehicle")}


if __name__ == "__main__":
    args = create_parser(__doc__).parse_args(namespace=Arguments())
    files = [args.tasks / "cross_boxes.json", args.tasks / "cross_tags.csv"]
    truth = args.tasks / "val_truth.json"
    train_model(args, "cross", files, [truth], {})
    scores = read_scores(args, "cross", truth.stem)
    print_table(
        {"Classes": group, "mAP, ILSVRC metric": value, **scores[f"proposals-{group}"]}
        for group, value in scores["mAP"].items()
    )
    print_table(measure_hierarchies(args, files, truth))
