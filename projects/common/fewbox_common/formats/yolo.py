"""Reading YOLO: one text file per image, in fractions of its size, and the class names."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from fewbox_common.annotations import Box, Origin, Point
from fewbox_common.formats import shapes
from fewbox_common.formats.parsing import Record, parse_json
from fewbox_common.formats.reading import AmbiguousError, Reading
from fewbox_common.formats.sources import Source, read_file
from fewbox_common.formats.values import parse_id, parse_number
from fewbox_common.images.directory import ImageDirectory, walk_files
from fewbox_common.images.names import LABEL_STUDIO, detect_renaming, split_name, strip_image_suffix

NAME_LISTS = ("classes.txt", "obj.names", "classes.names", "_darknet.labels", "labels.txt")
CONFIGS = ("data.yaml", "data.yml", "dataset.yaml", "dataset.yml")
PREDICTIONS_FILE = "made_boxes.json"  # written by fewbox: label file -> its predicted rows
MAX_CONFIG_BYTES = 2**20
MAX_PARENT_LEVELS = 6  # of the search for a label file's class names
MAX_CLASS_INDEX = 99_999
ROW = re.compile(r"\s*\d+(\.0*)?([ \t]+[-+.\deE]+){4}")

type Row = tuple[str | int, Box, Point | None, float | None]  # with the class and the score


@dataclass
class _Dataset:
    path: Path  # of the file that names the classes
    names: dict[int, str] = field(default_factory=dict)
    config: Record = field(default_factory=dict)
    predictions: dict[str, list[str]] = field(default_factory=dict)
    is_cvat: bool = False
    is_label_studio: bool = False


def is_config(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml")


def is_metadata(reading: Reading, data: bytes) -> bool:
    """Return whether the file describes label files. labels.txt may instead label labels.png."""
    path = reading.path
    is_list = path.name in NAME_LISTS and not matches_format(data[:200].decode("latin-1"))
    return is_list or is_config(path) or path.name == PREDICTIONS_FILE


def matches_format(text: str) -> bool:
    return bool(ROW.match(text) or not text.strip())


def is_malformed(text: str, reading: Reading) -> bool:
    """Return whether a text whose first row is invalid is a label file nevertheless."""
    is_expected = reading.count_images(reading.path.stem) or "labels" in reading.path.parts[-3:-1]
    has_numbers = re.search(r"\d[\s,;]+-?\d*[.,]\d", text)
    return bool(is_expected and has_numbers) or any(map(ROW.match, text.splitlines()[1:3]))


def _parse_config(path: Path, data: bytes) -> Record:
    """Parse data.yaml. The type checks also keep nested aliases from ever being expanded."""
    if len(data) > MAX_CONFIG_BYTES:
        raise ValueError(f"{path} is larger than 1 MiB, which no list of classes is.")
    try:
        config = yaml.load(data, yaml.BaseLoader)  # strings only, so that `no` stays a name
    except yaml.YAMLError as error:
        raise ValueError(f"{path} is broken YAML: {' '.join(str(error).split())}") from error
    config = config if isinstance(config, dict) else {}
    if isinstance(names := config.get("names") or {}, list):
        names = {str(index): name for index, name in enumerate(names)}
    if not isinstance(names, dict) or not all(re.fullmatch(r"\d{1,5}", key) for key in names):
        raise ValueError(f"names in {path} must be a list, or a mapping such as '0: cat'.")
    entries = [config.get(split) or [] for split in ("train", "val", "test")]
    splits = [split for e in entries for split in (e if isinstance(e, list) else [e])]
    scalars = config.get("path", ""), *splits, *names.values(), *(config.get("kpt_shape") or ())
    if not all(isinstance(value, str) for value in scalars):
        raise ValueError(f"path, a split, a name or kpt_shape in {path} is nested. Correct it.")
    return config | {"names": {int(k): v for k, v in names.items()}, "splits": {*splits}}


def _swap_directory(path: str, old: str, new: str) -> str:
    """Replace the last directory named `old`, which is how YOLO pairs images with labels."""
    return re.sub(rf"^(.*/|){old}(?=/|$)", rf"\1{new}", path.replace("\\", "/"))


def _find_labels(entry: str, *bases: Path) -> Path | None:
    """Resolve a path. It may be another machine's, or start with Roboflow's ../ or CVAT's data/."""
    names = []
    for name in _swap_directory(entry, "images", "labels"), entry:
        parts = split_name(name) if re.match(r"/|\.\./|data/|\w:", name) else []
        names += [name, *("/".join(parts[start:]) for start in range(len(parts)))]
    return next((base / name for name in names for base in bases if (base / name).exists()), None)


def open_config(reading: Reading) -> Source:
    """List the label files of the splits in a data.yaml. A split is a directory or a list file."""
    root = reading.path.parent
    config = _parse_config(reading.path, read_file(reading.path))
    base = root / config.get("path", "")
    bases = Path(_swap_directory(str(base), "images", "labels")), base, root
    source = Source(root, cache={"config": reading.path})
    for split in sorted(config["splits"]) or ["."]:
        path = _find_labels(split, *bases)
        if path and path.is_file():
            lines = reading.options.decode_text(read_file(path)).splitlines()
            for line in filter(None, map(str.strip, lines)):
                name = f"{strip_image_suffix(line)}.txt"
                if label_file := _find_labels(name, path.parent, *bases):
                    source.paths.append(label_file)
                else:
                    source.notes.append(f"{path}: {line} was skipped: it has no label file.")
        elif path and (names := [n for n in walk_files(path, source.notes) if n.endswith(".txt")]):
            source.paths += [path / name for name in names]
        else:
            source.notes.append(f"{reading.path}: the split {split} was skipped: it has no labels.")
    if not source.paths:
        raise ValueError("its splits have no label files. Correct them, or give their directory.")
    source.paths = sorted(set(source.paths))
    return source


def _find_dataset(reading: Reading) -> _Dataset:
    """Return the class names of the given config, or else the nearest above the label file."""
    source, labels = reading.source, reading.path.parent.absolute()
    if "configs" not in source.cache:
        source.cache["configs"] = [path.absolute() for path in source.paths if is_config(path)]
    paths = [source.cache["config"]] if "config" in source.cache else []
    for directory in [labels, *labels.parents][: MAX_PARENT_LEVELS + 1]:
        others = [path for path in source.cache["configs"] if path.parent == directory]
        paths += [*(directory / n for n in CONFIGS), *others, *(directory / n for n in NAME_LISTS)]
    for path in filter(source.exists, paths):
        dataset, data = _Dataset(path.absolute()), source.read(path)
        if is_config(path):
            dataset.config = _parse_config(path, data)
            dataset.names = dataset.config["names"]
            has_list = any(split.endswith(".txt") for split in dataset.config["splits"])
            dataset.is_cvat = has_list and labels.is_relative_to(dataset.path.with_name("labels"))
            if source.exists(path.with_name(PREDICTIONS_FILE)):
                dataset.predictions = parse_json(source.read(path.with_name(PREDICTIONS_FILE)))
        elif not matches_format(text := reading.options.decode_text(data)):
            lines = enumerate(text.strip().splitlines())
            dataset.names = {index: name for index, name in lines if name.strip()}
            dataset.is_label_studio = source.exists(path.with_name("notes.json"))
        if dataset.names:
            is_outside = not dataset.path.is_relative_to(source.root.absolute())
            if is_outside or (is_config(path) and path.name not in CONFIGS and path != paths[0]):
                reading.add_note("class names", f"the class names were taken from {path}.")
            return dataset
    return _Dataset(labels / NAME_LISTS[0])


def _find_images(labels: Path, cache: dict[Any, Any]) -> ImageDirectory | None:
    """Return the directory in which YOLO looks for the images of `labels`, if it has any."""
    for root in Path(re.sub(r"(.*)/labels(/.*|$)", r"\1/images", labels.as_posix())), labels:
        if ("images", root) not in cache:
            cache["images", root] = ImageDirectory(root) if root.is_dir() else None
        if (directory := cache["images", root]) and directory.has_images:
            return directory
    return None


def read(text: str, reading: Reading) -> None:
    reading.format = "yolo"
    path, cache = reading.path.absolute(), reading.source.cache
    if path.parent not in cache:
        cache[path.parent] = None  # an invalid config is reported for one file only
        cache[path.parent] = _find_dataset(reading)
    if not (dataset := cache[path.parent]):
        return
    directory = reading.image_directory or _find_images(path.parent, cache)
    reading.image_directory = directory
    rule = LABEL_STUDIO if dataset.is_label_studio else detect_renaming(path.stem)
    rows = {i: line.strip() for i, line in enumerate(text.splitlines(), 1) if line.strip()}
    if not (rows or (directory and (directory.count_images(path.stem) or rule is LABEL_STUDIO))):
        reading.format = ""
        return
    name = _swap_directory(path.with_suffix("").as_posix(), "labels", "images")
    name = name if directory and directory.find_by_path(name, path) else path.stem
    image = reading.add_image(name, rule=rule)
    image.extras["yolo"] = {}  # tells the writer that the class ids are YOLO indices
    # CVAT and Label Studio also write an empty file for each image that nobody has labelled.
    is_export = dataset.is_cvat or rule is LABEL_STUDIO or re.search(r"/obj_\w+_data/", str(path))
    image.is_known_empty = not (rows or is_export)
    if is_export and not rows:
        reading.diagnostics.add_count(
            "empty label files, background only with --empty-is-background"
        )
    for index in range(max(dataset.names, default=-1) + 1):
        reading.declare_class(dataset.names.get(index, index), index)
    relative_path = "/".join(path.parts[len(dataset.path.parent.parts) :])
    predicted_rows = set(dataset.predictions.get(relative_path, ()))
    sixth_values = (cells[5] for cells in map(str.split, rows.values()) if len(cells) == 6)
    reading.has_model_scores = any("." in value for value in sixth_values)
    x_scale, y_scale = reading.compute_scale(image, 1)
    for line_number, row in rows.items():
        with reading.enter_location(f"line {line_number}"):
            label, box, point, score = _parse_row(row, dataset, reading)
            is_predicted = score is not None or row in predicted_rows
            origin = Origin.PREDICTED if is_predicted else Origin.ANNOTATED
            box = shapes.scale_box(box, x_scale, y_scale)
            point = point and (point[0] * x_scale, point[1] * y_scale)
            reading.add_object(image, label, box, point, origin=origin, score=score)


def _parse_row(row: str, dataset: _Dataset, reading: Reading) -> Row:
    first, *cells = row.split()
    index, values = parse_id(first), list(map(parse_number, cells))
    if not isinstance(index, int) or index > MAX_CLASS_INDEX or len(values) < 4:
        raise ValueError("a row is a class number, then cx, cy, w and h. Correct it.")
    if dataset.names and index not in dataset.names:
        raise ValueError(f"class {index} is not among the names in {dataset.path}. Add it.")
    if max(map(abs, values[:4])) > 2:
        raise ValueError("the values are not fractions of the image's size. Divide them by it.")
    if not dataset.names:  # list the lower indices too, so that this one is written unchanged
        for lower in range(index + 1) if index not in reading.annotations.classes.values() else ():
            default_class = not lower and reading.use_option("default_class")
            reading.declare_class(default_class or lower, lower)
    name = dataset.names.get(index) or index or reading.options.default_class or 0
    box, point, score, extra = shapes.convert_cxcywh(*values[:4]), None, None, values[4:]
    if shape := dataset.config.get("kpt_shape"):
        count, width = map(int, shape)
        score = extra.pop() if len(extra) % (count * width) == 1 else None
        if len(extra) not in (0, count * width):
            raise ValueError(f"kpt_shape asks for {5 + count * width} values in a row.")
        point = reading.select_keypoint(extra, width)
    elif len(extra) == 1 and reading.has_model_scores:
        score = extra[0]
    elif len(extra) == 1:
        if not dataset.is_cvat:
            raise AmbiguousError("the sixth value may be a score or a track id. Remove it.")
        reading.count_skipped("track ids")
    elif len(extra) % 2 or 2 in extra[2::3] or (len(extra) == 2 and not dataset.config):
        raise AmbiguousError(
            "the row may be a polygon, or a box with keypoints. For Label Studio's keypoint rows, "
            "export JSON instead. Otherwise add a data.yaml, with kpt_shape for keypoints."
        )
    elif extra:
        box = shapes.enclose_points(shapes.parse_points(values))
    return name, box, point, score
