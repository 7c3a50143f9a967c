#!/usr/bin/env python
"""Build CS-R-FCN's data sets from an ILSVRC tree. projects/CSRFCN/README.md gives the rules."""

import argparse
import os
import shutil
import sys
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import PIL.Image
from PIL import ExifTags

from fewbox_common.annotations import AnnotationSet, Box, Image, Object
from fewbox_common.errors import UserError
from fewbox_common.formats.coco import write_coco
from fewbox_common.images.decoding import FORMATS, TRANSPOSED_ORIENTATIONS, ImageInfo
from fewbox_common.ingest.validation import orient_box
from fewbox_common.metrics.ilsvrc_files import read_class_map, read_image_list, read_xml
from fewbox_common.progress import track_progress

BLACKLIST = "ILSVRC2014_det_validation_blacklist.txt"


class IlsvrcTree:
    """An ILSVRC directory. Classes are wnids, since their names repeat ("crane")."""

    def __init__(self, root: Path, devkit: Path) -> None:
        self.root = root
        self.det = list(read_class_map(devkit / "data/map_det.txt").values())
        self.clsloc = list(read_class_map(devkit / "data/map_clsloc.txt").values())
        self.classes = dict.fromkeys(self.det + self.clsloc)
        self.notes: Counter[str] = Counter()

    def build_cross_train(self) -> AnnotationSet:
        """Return DET's boxed images, and CLS-LOC's images of the classes that those lack."""
        images = list(self._iter_boxed_images("DET/train", self.classes))
        boxed = {item.label for image in images for item in image.objects}
        for wnid in self.clsloc:
            if wnid not in boxed:
                directory = f"CLS-LOC/train/{wnid}"
                paths = self._require_directory("Data", directory).glob("*.JPEG")
                names = sorted(path.name for path in paths)
                images += [Image(f"{directory}/{name}", tags=[wnid]) for name in names]
        return _create_set(images, self.classes)

    def build_clsloc_train(self) -> AnnotationSet:
        """DET's classes are listed too, so that the model can sum them from CLS-LOC's."""
        return _create_set(self._iter_boxed_images("CLS-LOC/train", {*self.clsloc}), self.classes)

    def build_det_val(self) -> AnnotationSet:
        self._require_directory("Annotations", "DET/val")
        names, classes = read_image_list(self.root / "ImageSets/DET/val.txt"), {*self.det}
        images = []
        for index, name in track_progress("DET/val", sorted(names.items()), len(names)):
            images.append(self._read_image(Path("DET/val", f"{name}.xml"), classes))
            images[-1].id = index
        return _create_set(images, self.det)

    def build_clsloc_val_hard(self) -> AnnotationSet:
        images = self._iter_boxed_images("CLS-LOC/val", {*self.clsloc})
        return _create_set((image for image in images if len(image.objects) > 1), self.clsloc)

    def _require_directory(self, *parts: str) -> Path:
        if not (directory := self.root.joinpath(*parts)).is_dir():
            raise NotADirectoryError(f"there is no {directory}")
        return directory

    def _iter_boxed_images(self, part: str, classes: Collection[str]) -> Iterator[Image]:
        directory = self._require_directory("Annotations", part)
        files = sorted(
            Path(parent, name).relative_to(self.root / "Annotations")
            for parent, _, names in os.walk(directory, followlinks=True)
            for name in names
            if name.endswith(".xml")
        )
        for file in track_progress(part, files, len(files)):
            if (image := self._read_image(file, classes)).objects:
                yield image

    def _read_image(self, file: Path, classes: Collection[str]) -> Image:
        """Boxes count in the XML's size, whatever the image file's own is."""
        name, xml = file.with_suffix(".JPEG").as_posix(), self.root / "Annotations" / file
        with PIL.Image.open(self.root / "Data" / name, formats=FORMATS) as pixels:
            stored, orientation = pixels.size, pixels.getexif().get(ExifTags.Base.Orientation, 1)
        size, objects = read_xml(xml) if xml.exists() else (stored, [])
        width, height = size if all(size) else stored
        if (
            orientation in TRANSPOSED_ORIENTATIONS
            and (width - height) * (stored[0] - stored[1]) < 0
        ):
            orientation = 1  # the boxes were drawn on the upright image
        displayed = (height, width) if orientation in TRANSPOSED_ORIENTATIONS else (width, height)
        image, info = Image(name, *displayed), ImageInfo(displayed, orientation, is_stack=False)
        for item in objects:
            # Some CLS-LOC files name a class in words, and their directory gives its wnid.
            directory = file.parent.name if file.parts[0] == "CLS-LOC" else ""
            known = [wnid for wnid in (item.finer_wnid, item.wnid, directory) if wnid in classes]
            if known:
                box = orient_box(self._sort_corners(item.box), info)
                image.objects.append(Object(sys.intern(known[0]), box))
            else:
                self.notes["boxes of other classes, left out"] += 1
        return image

    def _sort_corners(self, box: Box) -> Box:
        (x1, x2), (y1, y2) = sorted((box[0], box[2] - 1)), sorted((box[1], box[3] - 1))
        if (x1, y1) != box[:2]:
            self.notes["boxes whose min exceeded their max, swapped"] += 1
        return x1, y1, x2 + 1, y2 + 1


def _create_set(images: Iterable[Image], classes: Iterable[str]) -> AnnotationSet:
    return AnnotationSet(list(images), {wnid: id for id, wnid in enumerate(classes, 1)})


def _describe_set(dataset: AnnotationSet) -> str:
    boxed = {item.label for _, item in dataset.iter_objects()}
    tagged = [image.tags[0] for image in dataset.images if image.tags]
    return (
        f"{len(dataset.images):,} images and {len(dataset.classes):,} classes: {len(boxed):,} with "
        f"boxes, and {len({*tagged}):,} as the tags of {len(tagged):,} images"
    )


def prepare_sets(root: Path, devkit: Path, output: Path) -> None:
    """Write each set that the tree has the directories for."""
    tree, data = IlsvrcTree(root, devkit), (root / "Data").resolve(strict=True)
    output.mkdir(parents=True, exist_ok=True)
    if (output / "Data").resolve() != data:
        if (output / "Data").exists():
            raise UserError(f"{output} belongs to another ILSVRC tree. Name another --out.")
        (output / "Data").unlink(missing_ok=True)  # a link to a tree that has moved
        (output / "Data").symlink_to(data, target_is_directory=True)
    shutil.copyfile(devkit / "data" / BLACKLIST, output / "det_val_blacklist.txt")
    for name in ("cross_train", "clsloc_train", "det_val", "clsloc_val_hard"):
        try:
            dataset = getattr(tree, f"build_{name}")()
        except NotADirectoryError as error:
            print(f"{name}: skipped, since {error}")
            continue
        write_coco(dataset, output / f"{name}.json")
        print(f"{name}: {_describe_set(dataset)}")
    for note, count in tree.notes.items():
        print(f"{note}: {count:,}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="holds Annotations, Data and ImageSets")
    parser.add_argument("--devkit", type=Path, help="default: ROOT/devkit")
    default = Path(os.getenv("DETECTRON2_DATASETS", "datasets"), "ilsvrc").expanduser()
    parser.add_argument("--out", type=Path, default=default, help="default: %(default)s")
    args = parser.parse_args()
    try:
        prepare_sets(args.root, args.devkit or args.root / "devkit", args.out)
    except (UserError, OSError) as error:
        parser.exit(2, f"{error}\n")


if __name__ == "__main__":
    main()
