"""Indexing ground truth and predictions by the same images and classes."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from fewbox_common.annotations import AnnotationSet
from fewbox_common.diagnostics import Diagnostics
from fewbox_common.errors import UserError
from fewbox_common.images.names import get_stem, split_name
from fewbox_common.metrics import ilsvrc_files
from fewbox_common.metrics.tables import BoxTable

# From strict to loose.
IMAGE_KEYS = (lambda name: "/".join(split_name(name)), lambda name: split_name(name)[-1], get_stem)
CLASS_KEYS = (str, str.casefold)


@dataclass
class GroundTruth:
    """`boxes` holds indices into `images` and `classes`. The id maps give the same indices."""

    images: list[str]
    classes: list[str]
    image_ids: dict
    class_ids: dict
    boxes: BoxTable
    blacklist: list[tuple[int, int]] = field(default_factory=list)


def index_ground_truth(
    annotations: AnnotationSet, diagnostics: Diagnostics, class_names: dict | None = None
) -> GroundTruth:
    """`class_names` maps ids to names, for a file in which a class may have several ids."""
    images = annotations.images
    if all(isinstance(image.id, int) for image in images):  # pycocotools breaks ties in this order
        images = sorted(images, key=lambda image: image.id or 0)
    index = {name: position for position, name in enumerate(annotations.classes)}
    boxes = BoxTable.from_rows(
        (position, index[item.label], *item.box, item.crowd)
        for position, image in enumerate(images)
        for item in image.objects
        if item.box and item.has_ground_truth
    )
    excluded_count = sum(not item.has_ground_truth for _, item in annotations.iter_objects())
    diagnostics.add_count(
        "clicks and predicted boxes in the ground truth, left out", excluded_count
    )
    image_ids = {image.id: position for position, image in enumerate(images)}
    class_names = class_names or {id: name for name, id in annotations.classes.items()}
    class_ids = {id: index.get(name) for id, name in class_names.items()}
    names = [image.file_name for image in images]
    return GroundTruth(names, list(index), image_ids, class_ids, boxes)


def read_devkit_ground_truth(
    directory: Path, image_list: Path, class_map: Path, blacklist: Path | None
) -> GroundTruth:
    """An image of the list that has no XML file holds no objects."""
    names = dict(sorted(ilsvrc_files.read_image_list(image_list).items()))
    wnids = ilsvrc_files.read_class_map(class_map)
    index = {wnid: position for position, wnid in enumerate(wnids.values())}

    def iter_rows() -> Iterator[tuple[float, ...]]:
        for image, name in enumerate(names.values()):
            path = directory / f"{name}.xml"
            for item in ilsvrc_files.read_xml(path)[1] if path.exists() else []:
                if item.wnid not in index:
                    raise UserError(f"{path}: the class {item.wnid!r} is not in {class_map}.")
                yield image, index[item.wnid], *item.box, 0

    image_ids = {id: position for position, id in enumerate(names)}
    class_ids = {id: index[wnid] for id, wnid in wnids.items()}
    pairs = ilsvrc_files.read_blacklist(blacklist, image_ids, index) if blacklist else []
    boxes = BoxTable.from_rows(iter_rows())
    return GroundTruth(list(names.values()), list(index), image_ids, class_ids, boxes, pairs)


def index_predictions(
    predictions: AnnotationSet, truth: GroundTruth, path: Path, diagnostics: Diagnostics
) -> BoxTable:
    """Images and classes are matched by name, since two files seldom share their ids."""
    image_names = [image.file_name for image in predictions.images]
    images = _match_names(image_names, truth.images, IMAGE_KEYS)
    classes = _match_names(predictions.classes, truth.classes, CLASS_KEYS)
    boxed = [(image, item, item.box) for image, item in predictions.iter_objects() if item.box]
    if not boxed and any(image.objects or image.tags for image in predictions.images):
        raise UserError(f"{path} holds clicks or tags but no boxes. Name the boxes.json of a run.")
    for kind, known, names, true_names in (
        ("image", images, [image.file_name for image, _, _ in boxed], truth.images),
        ("class", classes, [item.label for _, item, _ in boxed], truth.classes),
    ):
        if names and not known:
            raise UserError(
                f"{path} shares no {kind} name with the ground truth: it has {names[0]!r}, "
                f"and the ground truth has {true_names[0]!r}."
            )
        unknown = sum(name not in known for name in names)
        diagnostics.add_count(f"boxes whose {kind} is not in the ground truth, left out", unknown)
    diagnostics.add_count(
        "boxes with no score, taken as 1", sum(i.score is None for _, i, _ in boxed)
    )
    return BoxTable.from_rows(
        (images[image.file_name], classes[i.label], *box, 1 if i.score is None else i.score)
        for image, i, box in boxed
        if image.file_name in images and i.label in classes
    )


def _match_names(
    names: Iterable[str], targets: Sequence[str], keys: Sequence[Callable[[str], str]]
) -> dict[str, int]:
    """Map each name to a target's index, by the first key that is unique on both sides."""
    matches: dict[str, int] = {}
    for key in keys:
        matched, unmatched = {*matches.values()}, defaultdict(list)
        for index, target in enumerate(targets):
            if index not in matched:
                unmatched[key(target)].append(index)
        remaining = {name: key(name) for name in names if name not in matches}
        counts = Counter(remaining.values())
        unique = {k for k, count in counts.items() if count == len(unmatched[k]) == 1}
        matches |= {name: unmatched[k][0] for name, k in remaining.items() if k in unique}
    return matches
