"""The images on which `fewbox detect` runs."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from fewbox.storage.run_directory import OWNED
from fewbox_common.annotations import AnnotationSet, Image
from fewbox_common.diagnostics import Diagnostics, Problem, escape_unprintable
from fewbox_common.errors import UserError
from fewbox_common.formats.sources import read_file
from fewbox_common.images.directory import ImageDirectory, walk_files
from fewbox_common.images.names import IMAGE_SUFFIX
from fewbox_common.ingest.inputs import Inputs, ReadOptions, load_inputs

MAX_LISTED = 20


def list_images(
    file: Path | None, images: Path, out: Path, options: ReadOptions
) -> tuple[Inputs, list[str]]:
    """Return validated images without objects, and the names of the files that were skipped."""
    names = _read_name_list(file, options.encoding) if file else None
    skipped: list[str] = []
    if file and not names:
        inputs = load_inputs([file], images, options)  # its images keep their ids
        annotations = inputs.annotations
        annotations.images = [replace(image, objects=[], tags=[]) for image in annotations.images]
    else:
        directory, diagnostics = ImageDirectory(images), Diagnostics(options.skip_bad)
        outputs = OWNED if out.resolve() == images.resolve() else ()  # other runs are skipped
        files = [] if file else walk_files(images, diagnostics.warnings)
        candidates = [name for name in files if name.split("/")[0] not in outputs]
        for name in names or ():
            try:
                candidates.append(directory.find_image(name, file or images))
            except LookupError as error:
                diagnostics.add_problem(Problem.MISSING_IMAGE, f"{file}: {error}")
        image_names = list(filter(IMAGE_SUFFIX.search, candidates))
        valid = _inspect_images(image_names, directory, diagnostics)
        diagnostics.raise_problems(with_hints=True)
        inputs = Inputs(AnnotationSet(valid), diagnostics.notes)
        if skipped := sorted({*candidates} - {image.file_name for image in valid}):
            rest = ", ... (all are in summary.json)" * (len(skipped) > MAX_LISTED)
            inputs.notes.append(
                f"{len(skipped):,} of {len(candidates):,} files were skipped, as they are not "
                f"readable images: {escape_unprintable(', '.join(skipped[:MAX_LISTED]))}{rest}"
            )
    if not inputs.annotations.images:
        raise UserError("\n".join([f"{file or images} has no readable image.", *inputs.notes]))
    return inputs, skipped


def _read_name_list(file: Path, encoding: str) -> list[str] | None:
    """Return the names in a file that has one per line, with an optional header."""
    if file.suffix.lower() in (".txt", ".csv", ".lst"):
        with suppress(ValueError):  # load_inputs reports it
            lines = [line.strip('" \t') for line in read_file(file).decode(encoding).splitlines()]
            lines = list(filter(None, lines))
            names = list(filter(IMAGE_SUFFIX.search, lines))
            if names and names in (lines, lines[1:]) and not re.search("[,;\t|]", lines[0]):
                return names
    return None


def _inspect_images(
    names: list[str], directory: ImageDirectory, diagnostics: Diagnostics
) -> list[Image]:
    directory.inspect_images(directory.root / name for name in names)
    images = []
    for name in dict.fromkeys(names):
        if isinstance(info := directory.get_info(directory.root / name), str):
            # HEIF holds many codecs, so such a file is skipped as unsupported, and is not corrupt.
            if not name.lower().endswith((".heic", ".heif")):
                diagnostics.add_problem(Problem.BAD_IMAGE, info)
        else:
            diagnostics.add_count("stacks of which only the first plane was read", info.is_stack)
            images.append(Image(name, *info.size, path=directory.root / name))
    return images
