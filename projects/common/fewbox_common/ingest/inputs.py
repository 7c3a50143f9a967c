"""From the files that a user names to one validated annotation set."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from fewbox_common.annotations import AnnotationSet, Origin
from fewbox_common.diagnostics import Diagnostics
from fewbox_common.formats.options import CHOICES, ReadOptions
from fewbox_common.formats.readers import read_input
from fewbox_common.formats.reading import Reading
from fewbox_common.images.directory import ImageDirectory
from fewbox_common.ingest.class_names import check_class_names
from fewbox_common.ingest.merging import merge_readings
from fewbox_common.ingest.placeholders import find_placeholders
from fewbox_common.ingest.repair import repair_objects
from fewbox_common.ingest.validation import validate_images
from fewbox_common.memory import suspend_garbage_collection

DEFAULT_OPTIONS = ReadOptions()
OPTION_FLAGS = {"default_class": "--class", "ignore_columns": "--ignore-column"}
OPTION_FLAGS |= {"class_field": "--class-field", "pixel_size": "--pixel-size"}
OPTION_FLAGS |= {name: f"--{name}" for name in CHOICES}


@dataclass
class Inputs:
    annotations: AnnotationSet
    notes: list[str]
    click_format: str | None = None  # the format that holds the most clicks
    files: dict[Path, str] = field(default_factory=dict)  # each file that was read -> its format


def load_inputs(
    files: Sequence[Path], images: Path | None, options: ReadOptions = DEFAULT_OPTIONS
) -> Inputs:
    """Read, validate and merge files, directories and zips. One UserError lists every problem."""
    inputs, diagnostics = inspect_inputs(files, images, options)
    diagnostics.raise_problems(with_hints=True)
    return inputs


def inspect_inputs(
    files: Sequence[Path], images: Path | None, options: ReadOptions = DEFAULT_OPTIONS
) -> tuple[Inputs, Diagnostics]:
    """Like `load_inputs`, but return the problems with the readable annotations."""
    diagnostics = Diagnostics(options.skip_bad)
    inputs = read_inputs(files, images, options, diagnostics)
    report_unused_options(options, diagnostics)
    inputs.notes = diagnostics.notes
    return inputs, diagnostics


@suspend_garbage_collection()
def read_inputs(
    files: Sequence[Path], images: Path | None, options: ReadOptions, diagnostics: Diagnostics
) -> Inputs:
    """Read, validate and merge `files`, with the problems and notes in `diagnostics`."""
    directory = ImageDirectory(Path(images)) if images else None
    readings: list[Reading] = []
    for path in dict.fromkeys(map(Path, files)):
        input_readings = read_input(path, directory, options, diagnostics)
        validate_images(input_readings)
        readings += input_readings
    for item in find_placeholders(image for r in readings for image in r.annotations.images):
        item.box = None
        diagnostics.add_count("placeholder boxes around clicks dropped")
    click_counts: Counter[str] = Counter()
    for reading in readings:
        repair_objects(reading)
        if directory and options.skip_bad:
            reading.annotations.images = [i for i in reading.annotations.images if i.path]
        for image in reading.annotations.images:
            click_counts[reading.format] += sum(item.needs_box for item in image.objects)
    annotations = merge_readings(readings, diagnostics)
    if readings:
        check_class_names(annotations, readings)
    predicted_count = sum(item.origin is Origin.PREDICTED for _, item in annotations.iter_objects())
    diagnostics.add_count("predicted boxes, which do not count as ground truth", predicted_count)
    click_format = max(+click_counts, key=click_counts.__getitem__, default=None)
    return Inputs(annotations, [], click_format, {r.path: r.format for r in readings})


def report_unused_options(options: ReadOptions, diagnostics: Diagnostics) -> None:
    for name, flag in OPTION_FLAGS.items():
        if (value := getattr(options, name)) and name not in diagnostics.used_options:
            text = ", ".join(sorted(value)) if isinstance(value, frozenset) else value
            note = f"{flag} {text} was unused: it applies to no file."
            diagnostics.add_note("unused options", note)
