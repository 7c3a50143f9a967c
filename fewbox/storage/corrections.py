"""The edits from `fewbox review`. No run deletes them, and every run in the directory uses them."""

from collections import defaultdict
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from fewbox.storage.journal import Journal
from fewbox_common.annotations import AnnotationSet, Box, Image, Object, Origin, Point
from fewbox_common.errors import UserError
from fewbox_common.files import compute_file_digest

CORRECTIONS = "corrections.jsonl"


@dataclass(frozen=True)
class Correction:
    """It is keyed by the image's content and the click, so names, ids and paths may change."""

    image: str  # informational only
    label: str
    point: Point
    box: Box | None  # None reverts the earlier ones
    drawn: bool  # without a prediction, so its selection is unbiased
    sha256: str


class Corrections:
    def __init__(self, run: Path, byte_count: int | None = None) -> None:
        """Read the first `byte_count` bytes of the run's corrections, by default all."""
        self.journal = Journal(run / CORRECTIONS)
        size = self.journal.path.stat().st_size if self.journal.path.exists() else 0
        self.byte_count = size if byte_count is None else byte_count
        self._latest: dict[Point, dict[tuple[str, str], Correction]] = defaultdict(dict)
        for index, entry in enumerate(self.journal.read_entries(self.byte_count), 1):
            try:
                self._register(_parse_correction(entry))
            except LookupError, TypeError, ValueError:
                raise UserError(
                    f"{self.journal.path}: entry {index} is no correction. Delete its line."
                ) from None

    def __len__(self) -> int:
        return sum(map(len, self._latest.values()))

    def save_box(self, image: Image, item: Object, box: Box | None) -> None:
        """Save a box for `item`, which is as its run left it. Returns once it is on the disk."""
        assert item.point
        earlier = self.find_correction(image, item)
        label, drawn = (earlier.label, earlier.drawn) if earlier else (item.label, not item.box)
        digest = _compute_digest(image)
        correction = Correction(image.file_name, label, item.point, box, drawn, digest)
        self.journal.append_entry(asdict(correction), sync=True)
        self._register(correction)

    def find_correction(self, image: Image, item: Object) -> Correction | None:
        if not (item.point and is_reviewable(item) and (entries := self._latest.get(item.point))):
            return None
        digest = _compute_digest(image)
        # A class that no click at this point has any more was renamed.
        labels = {other.label for other in image.objects if other.point == item.point}
        renamed = (c for c in entries.values() if c.sha256 == digest and c.label not in labels)
        return entries.get((digest, item.label)) or next(renamed, None)

    def apply(self, annotations: AnnotationSet) -> list[tuple[Object, Correction]]:
        """Give the corrected objects their boxes, and return them."""
        pairs = ((o, self.find_correction(image, o)) for image, o in annotations.iter_objects())
        matches = [(item, correction) for item, correction in pairs if correction]
        for item, correction in matches:
            item.box, item.score, item.origin = correction.box, 1.0, Origin.CORRECTED
        return matches

    def _register(self, correction: Correction) -> None:
        entries, key = self._latest[correction.point], (correction.sha256, correction.label)
        entries[key] = correction
        if correction.box is None:
            del entries[key]


def is_reviewable(item: Object) -> bool:
    """A click is reviewable unless the user's files annotate its box."""
    return item.point is not None and (item.box is None or item.origin is not Origin.ANNOTATED)


def parse_box(values: Any) -> Box | None:
    if values is None:
        return None
    x1, y1, x2, y2 = map(float, values)
    if not (0 <= x1 < x2 < 1e9 and 0 <= y1 < y2 < 1e9):
        raise ValueError("the coordinates are not a valid box")
    return x1, y1, x2, y2


def _parse_correction(entry: dict[str, Any]) -> Correction:
    x, y = map(float, entry["point"])
    return Correction(**{**entry, "point": (x, y), "box": parse_box(entry["box"])})


def _compute_digest(image: Image) -> str:
    assert image.path
    return compute_file_digest(image.path)
