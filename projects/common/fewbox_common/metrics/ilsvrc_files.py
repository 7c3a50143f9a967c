"""The files of the ILSVRC devkit. Their pixels are inclusive, so a box ends one past its max.

Boxes are read without clipping or repair, as the devkit does.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fewbox_common.annotations import Box
from fewbox_common.errors import UserError
from fewbox_common.formats.parsing import parse_xml
from fewbox_common.formats.values import parse_numbers
from fewbox_common.metrics.tables import BoxTable

CORNERS = ("xmin", "ymin", "xmax", "ymax")


@dataclass
class XmlObject:
    wnid: str
    finer_wnid: str  # its `subcategory`, or ""
    box: Box


def read_xml(path: Path) -> tuple[tuple[int, int], list[XmlObject]]:
    """Return the recorded width and height (0 if absent), and the objects."""
    try:
        root = parse_xml(path.read_bytes())
        width, height = (int(root.findtext(f"size/{side}") or 0) for side in ("width", "height"))
        return (width, height), [
            XmlObject(
                item.findtext("name", "").strip(),
                item.findtext("subcategory", "").strip(),
                _parse_box([item.findtext(f"bndbox/{corner}") for corner in CORNERS]),
            )
            for item in root.iterfind("object")
        ]
    except ValueError as error:
        raise UserError(f"{path}: this is not an ILSVRC annotation: {error}") from error


def _parse_box(values: list[Any]) -> Box:
    x1, y1, x2, y2 = parse_numbers(values, 4)
    return x1, y1, x2 + 1, y2 + 1


def read_image_list(path: Path) -> dict[int, str]:
    """Return each image's name by its index, which is not always its line number."""
    return _index_names(
        path, _parse_lines(path, "<image> <index>", lambda name, index: (int(index), name))
    )


def read_class_map(path: Path) -> dict[int, str]:
    """Return each class's wnid by its id."""
    rows = _parse_lines(path, "<wnid> <id> <name>", lambda wnid, id, *_: (int(id), wnid))
    return _index_names(path, rows)


def read_blacklist(
    path: Path, images: Mapping[int, int], classes: Mapping[str, int]
) -> list[tuple[int, int]]:
    """Return the (image, class) pairs to exclude, as indices from `images` and `classes`."""
    pairs = _parse_lines(path, "<index> <wnid>", lambda index, wnid: (int(index), wnid))
    return [(images[i], classes[wnid]) for i, wnid in pairs if i in images and wnid in classes]


def read_predictions(path: Path, images: Mapping[int, int], classes: Mapping[int, int]) -> BoxTable:
    def parse_row(index: str, label: str, score: str, *box: str) -> tuple[float, ...]:
        image, id, value = parse_numbers([index, label, score], 3)
        if image not in images:
            raise ValueError(f"the image list has no index {index}")
        if id not in classes:
            raise ValueError(f"the class list has no id {label}")
        return images[int(image)], classes[int(id)], *_parse_box(list(box)), value

    layout = "<index> <class id> <score> <xmin> <ymin> <xmax> <ymax>"
    return BoxTable.from_rows(_parse_lines(path, layout, parse_row))


def _parse_lines[Row](path: Path, layout: str, parse_row: Callable[..., Row]) -> Iterator[Row]:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for line_number, line in enumerate(file, 1):
            try:
                if fields := line.replace(",", " ").split():
                    yield parse_row(*fields)
            except (TypeError, ValueError) as error:
                cause = f": {error}" if isinstance(error, ValueError) else ""
                raise UserError(f"{path}, line {line_number}: expected {layout}{cause}") from error


def _index_names(path: Path, rows: Iterator[tuple[int, str]]) -> dict[int, str]:
    names: dict[int, str] = {}
    for index, name in rows:
        if names.setdefault(index, name) != name:
            raise UserError(f"{path}: {names[index]} and {name} have the same id, {index}.")
    return names
