"""The state of reading one file, with the operations that all readers share."""

import re
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np

from fewbox_common.annotations import AnnotationSet, Box, Image, Object, Origin, Point
from fewbox_common.diagnostics import Diagnostics, Problem
from fewbox_common.formats import fields, shapes, values
from fewbox_common.formats.options import ReadOptions
from fewbox_common.formats.parsing import Record
from fewbox_common.formats.sources import Source
from fewbox_common.geometry import contains_points
from fewbox_common.images.decoding import ImageInfo
from fewbox_common.images.directory import ImageDirectory
from fewbox_common.images.names import NO_RENAMING, ROBOFLOW, Renaming, get_stem, split_name

# The exceptions that parsed data of an unexpected structure causes in a reader.
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)
NO_CLASS = "(no class)"
AFFIXES = (r"[\W_]+[^\W\d_]+$", r"^[^\W\d_]+[\W_]+")  # a word after or before an image's stem

type Rule = Renaming | None


class AmbiguousError(ValueError):
    """A file has two plausible interpretations. The message names the option that selects one."""


@dataclass
class Reading:
    """One file being read. In a `with enter_location(...)` block, an error becomes a problem."""

    path: Path
    options: ReadOptions = field(default_factory=ReadOptions)
    diagnostics: Diagnostics = field(default_factory=Diagnostics)
    image_directory: ImageDirectory | None = None
    scope: str = ""  # the file's directory, relative to the input
    format: str = ""
    source: Source = field(default_factory=Source)
    annotations: AnnotationSet = field(default_factory=AnnotationSet)
    scopes: list[str] = field(default_factory=list)  # one per image
    has_model_scores: bool = False  # whether any score in the file differs from 1
    _locations: list[str] = field(default_factory=list)
    _labels: dict[Any, str | None] = field(default_factory=dict)
    _groups: dict[Any, Object] = field(default_factory=dict)

    def enter_location(self, location: str) -> Reading:
        self._locations.append(location)
        return self

    def __enter__(self) -> None:
        pass

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> bool:
        location = self._locations.pop()
        if error is None or not isinstance(error, (*MALFORMED, OSError)):
            return False
        kind = Problem.ENTRY if location else Problem.FILE
        match error:
            case AmbiguousError():
                kind, cause = Problem.AMBIGUOUS, str(error)
            case UnicodeDecodeError():
                cause = (
                    f"the text is not {error.encoding} (byte {error.start}). Save it as CSV UTF-8, "
                    "or give its --encoding, such as cp1252 or utf-16."
                )
            case ValueError() | OSError():
                cause = str(error)
            case RecursionError():
                cause = "the data is nested far too deeply to be annotations."
            case KeyError():
                cause = f"{error} is missing. Add it, or export the file again."
            case _:
                cause = f"this is not laid out as {self.format} data is ({error}). Export it again."
        self.report_problem(kind, location, cause)
        return True

    def report_problem(self, kind: Problem, location: str, cause: str) -> None:
        position = f"{self.path}, {location}" if location else self.path
        self.diagnostics.add_problem(kind, f"{position}: {cause}")

    def count_skipped(self, description: str, times: int = 1) -> None:
        if times:
            self.diagnostics.add_count(f"{description} skipped", times)

    def add_note(self, kind: str, message: str) -> None:
        """Record a note once, for the first file of the input to which it applies."""
        if (kind, message) not in self.source.cache:
            self.source.cache[kind, message] = True
            self.diagnostics.add_note(kind, f"{self.path}: {message}")

    def use_option(self, name: str) -> Any:
        """Return a field of `options`, and record that it applied to a file."""
        self.diagnostics.used_options.add(name)
        return getattr(self.options, name)

    def is_field_ignored(self, name: str) -> bool:
        ignored = map(fields.normalize_field_name, self.options.ignore_columns)
        return fields.normalize_field_name(name) in ignored and self.use_option("ignore_columns")

    def add_image(
        self, name: str, size: Sequence = (), id: Any = None, scope: str = "", rule: Rule = None
    ) -> Image:
        """Add an image, and resolve `name` if there is an image directory."""
        if not (name := values.validate_text(name).strip()):
            raise ValueError("the image has no name. Fill it in.")
        size = [max(0, round(values.parse_number(side or 0))) for side in size]
        image = Image(name, id=values.parse_id(id))
        image.width, image.height = size if size and all(size) else (0, 0)
        self.annotations.images.append(image)
        self.scopes.append(values.validate_text(scope) or self.scope)
        if self.image_directory:
            self._resolve_image(image, self.image_directory, rule or NO_RENAMING)
        return image

    def _resolve_image(self, image: Image, directory: ImageDirectory, rule: Renaming) -> None:
        try:
            path = directory.find_image(image.file_name, self.path, self.scopes[-1], rule)
        except LookupError as error:
            return self.report_problem(Problem.MISSING_IMAGE, "", str(error))
        image.path = directory.root / path
        *parents, name = split_name(image.file_name)
        is_renamed = rule is not NO_RENAMING and get_stem(name) != get_stem(path)
        if is_renamed and rule is ROBOFLOW:
            self.add_note("renamed images", "Roboflow's names resolved to the original images.")
        # Two directories, subsets or uploads of one export must not resolve to the same file.
        export = self.path.parent if is_renamed and self.format in ("voc", "yolo") else self.path
        claim = "/".join(filter(None, [self.scopes[-1], *parents, name * is_renamed]))
        first = self.source.cache.setdefault((export, path), claim)
        if first and claim and first != claim:
            cause = (
                f"the images of {first} and of {claim} would both be {image.path}. "
                "Give --images a directory that has each under that name."
            )
            self.report_problem(Problem.AMBIGUOUS, "", cause)
        is_unique = name == split_name(path)[-1] and self.count_images(path) <= 1
        if not is_unique or image.file_name.startswith(".."):
            image.file_name = values.validate_text(path)

    def count_images(self, name: str) -> int:
        return self.image_directory.count_images(name) if self.image_directory else 0

    def select_image_name(self, recorded: str | None = None, is_strict: bool = False) -> str:
        """Return the image name of a one-image file, which may have been renamed with its image.

        The file's stem has priority over `recorded`. With `is_strict`, a conflict is an error.
        """
        own, directory = self.path.stem, self.image_directory
        if not (recorded := (recorded or "").strip()):  # a1.csv and a1_points.csv pair with a1.tif
            matches = [name for a in AFFIXES if self.count_images(name := re.sub(a, "", own))]
            is_partial = len(matches) == 1 and not self.count_images(own)
            self.diagnostics.add_count(
                "files paired with an image by a part of their name", is_partial
            )
            return matches[0] if is_partial else own
        file_name = split_name(recorded)[-1]
        if own.casefold() in (file_name.casefold(), get_stem(file_name).casefold()):
            if not directory or self.count_images(file_name):
                return recorded
            # The image may have been converted. A file elsewhere could be its mask.
            nearby = self.path.parent, self.path.parent / "../JPEGImages", directory.root
            return directory.find_by_path(own, *nearby) or recorded
        # In a renumbered set, the file that is named after `recorded` records yet another image.
        sibling = self.path.with_stem(get_stem(file_name) or own)
        is_renumbered = file_name.isascii() and self.source.exists(sibling)
        is_renumbered = is_renumbered and file_name.encode() not in self.source.read(sibling)
        if not (is_renumbered or self.count_images(own)):
            return recorded
        if not directory or (is_strict and self.count_images(file_name)):
            raise AmbiguousError(
                f"the file is named after the image {own}, but records the image {recorded}. "
                f"Correct one of the names{'' if directory else ', or give --images'}."
            )
        note = f"{self.path} records the image {recorded}, but was paired with {own} by its name."
        self.diagnostics.add_note("stale image names", note)
        return own

    def get_image_info(self, image: Image) -> ImageInfo | None:
        info = self.image_directory and image.path and self.image_directory.get_info(image.path)
        return info if isinstance(info, ImageInfo) else None

    def get_image_size(self, image: Image) -> tuple[int, int]:
        return info.size if (info := self.get_image_info(image)) else (image.width, image.height)

    def compute_scale(self, image: Image, extent: float) -> Point:
        """Return the pixels per unit, where `extent` units span the image."""
        width, height = self.get_image_size(image)
        if not (width or self.image_directory):
            cause = "its values are fractions of the image's size, which it lacks. Give --images."
            self.report_problem(Problem.AMBIGUOUS, "", cause)
        return (width / extent, height / extent) if width else (1, 1)

    def check_planes(self, image: Image, planes: Iterable[float]) -> None:
        """Only plane 0 of a stack is read. A single-plane image may be the stack's projection."""
        if any(planes):
            if (info := self.get_image_info(image)) and info.is_stack:
                raise ValueError(
                    f"it marks later planes of the stack {image.file_name}. Save each plane, "
                    "or a projection, as an image of its own."
                )
            self.diagnostics.add_count(
                "images whose marks on a stack's planes were put on one plane"
            )

    def read_fields(self, image: Image, record: Mapping[str, Any], known: Set[str]) -> Record:
        """Return the `Object` attributes in the fields of a shape other than the `known` ones.

        A field is used or refused if it could change the result, and otherwise named in a note.
        """
        marks = []
        for name in () if record.keys() <= known else sorted(record.keys() - known):
            role, value = fields.get_role(name), record[name]
            is_unset = value in (None, "") or (not value and role not in ("score", "present"))
            if is_unset or (self.options.ignore_columns and self.is_field_ignored(name)):
                continue
            if role in fields.MARK_ROLES or fields.is_score(role, value):
                marks.append((role if role in fields.MARK_ROLES else "score", value))
            elif role in ("absent", "present") and values.parse_flag(str(value)) is not None:
                if values.is_true(value) == (role == "absent"):
                    cause = f"'{name}' is {value}, so the object is absent. Remove the object"
                    raise ValueError(f"{cause}. {fields.IGNORE_HINT} '{name}'.")
            elif role not in ("plane", "frame", "angle") or not fields.NUMBER.fullmatch(str(value)):
                self.add_note("unused fields", f"the field '{name}' was not used.")
            elif role != "angle":
                self.check_planes(image, [values.parse_number(value)])
            elif values.parse_number(value):
                cause = f"the unit and pivot of '{name}' are unknown"
                raise ValueError(f"{cause}. {fields.IGNORE_HINT} '{name}'.")
        return fields.parse_marks(marks, self.has_model_scores) if marks else {}

    def declare_class(self, name: Any, id: Any = None) -> str | None:
        """Register a class. Return its name after renaming, or None if it is ignored."""
        if name not in self._labels:
            original = values.parse_class_name(name)
            label = self.options.rename.get(original, original)
            is_ignored = original in self.options.ignore or label in self.options.ignore
            self._labels[name] = None if is_ignored else label
            if not is_ignored:
                self.annotations.classes.setdefault(label, id if isinstance(id, int) else None)
        return self._labels[name]

    @property
    def class_names(self) -> set[str]:
        """The registered class names, before renaming."""
        return set(map(values.parse_class_name, self._labels))

    def add_object(
        self,
        image: Image,
        name: Any,
        box: Box | None = None,
        point: Point | None = None,
        group: Any = None,
        **details: Any,
    ) -> None:
        """Add an object. A point inside a box of its class and `group` belongs to that box."""
        if name is None or name == "":
            name = self.use_option("default_class") or self._report_missing_class()
        if not (label := self._labels.get(name) or self.declare_class(name)):
            return self.diagnostics.add_count("objects left out by --ignore")
        item = Object(label, box, point, location=self._locations[-1], **details)
        if group is not None:
            key = (id(image), label, group)
            owner = self._groups.setdefault(key, item) if box else self._groups.get(key)
            if point and owner and owner.box:
                ordered = shapes.enclose_points([owner.box[:2], owner.box[2:]])
                if contains_points(np.array(ordered), np.array(point)):
                    self.count_skipped("further landmarks of an object", owner.point is not None)
                    owner.point = owner.point or point
                    return
        image.objects.append(item)

    def _report_missing_class(self) -> str:
        if NO_CLASS not in self._labels and NO_CLASS not in self.options.ignore:
            cause = (
                "the object has no class. Name one for all such objects with --class NAME, "
                f'or leave them out with --ignore "{NO_CLASS}".'
            )
            self.report_problem(Problem.AMBIGUOUS, self._locations[-1], cause)
        return NO_CLASS

    def select_keypoint(self, keypoints: Sequence[Any], width: int = 3) -> Point | None:
        """Return the most visible of an object's keypoints, each x, y and an optional v."""
        rows = batched(keypoints, width, strict=False)
        labelled = (row for row in rows if any(map(values.parse_number, row[2:] or row)))
        present = [values.parse_numbers(row, width) for row in labelled]
        self.count_skipped("further landmarks of an object", len(present[1:]))
        best = max(present, key=lambda row: row[2:], default=None)
        return (best[0], best[1]) if best else None

    def add_tag(self, image: Image, name: Any, origin: Origin | None = None) -> None:
        if origin is Origin.PREDICTED:
            self.count_skipped("absent or predicted tags")
        elif label := self.declare_class(name):
            image.tags.append(label)
        else:
            self.diagnostics.add_count("tags left out by --ignore")
