"""Resolving the image names in annotation files to image files, in constant time per name."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, lru_cache
from itertools import combinations
from pathlib import Path

from fewbox_common.diagnostics import Diagnostics
from fewbox_common.errors import UserError
from fewbox_common.images.decoding import ImageInfo, inspect_image
from fewbox_common.images.names import (
    IMAGE_SUFFIX,
    NO_RENAMING,
    Renaming,
    get_stem,
    normalize_path,
    split_name,
    strip_image_suffix,
)

UNSUPPORTED_SUFFIX = re.compile(
    r"\.(arw|cr[23]|czi|dcm|dng|exr|fits|jxl|lif|nd2|ndpi|nef|orf|psd|raf|rw2|svg|svs|tga)$", re.I
)


def walk_files(root: Path, notes: list[str] | None = None) -> Iterator[str]:
    """Yield sorted relative file paths, except hidden ones and runs, which go into `notes`."""
    for directory, subdirectories, names in root.walk(follow_symlinks=True):
        is_run = "run.json" in names and directory != root
        if is_run and notes is not None:
            notes.append(f"{directory} was skipped: it is the output of a fewbox run.")
        ancestors = map(Path.resolve, directory.parents)
        if is_run or (directory.is_symlink() and directory.resolve() in ancestors):
            subdirectories.clear()
            continue
        subdirectories[:] = sorted(d for d in subdirectories if not d.startswith((".", "__MACOSX")))
        prefix = "".join(f"{part}/" for part in directory.parts[len(root.parts) :])
        yield from (prefix + name for name in sorted(names) if not name.startswith("."))


class _Candidates(list[str]):
    """Relative image paths, with an index from each feature to the subset that has it."""

    @cached_property
    def subsets(self) -> dict[Hashable, _Candidates]:
        subsets: dict[Hashable, _Candidates] = defaultdict(_Candidates)
        for path in self:
            *directories, name = split_name(path)
            folded = [directory.casefold() for directory in directories]
            tails = [("tail", *folded[start:]) for start in range(len(folded))]
            words = [_split_words(directory) for directory in directories]
            names = f"/{name}", f"/{strip_image_suffix(name)}"
            for feature in {("parent", *folded), *tails, *words, *names}:
                subsets[feature].append(path)
        return subsets


class ImageDirectory:
    """The images below `root`. No name resolves to a file outside it."""

    def __init__(self, root: Path) -> None:
        if not root.is_dir():
            raise UserError(f"{root}: no such directory. --images takes a directory of images.")
        self.root = root
        self._absolute_root = normalize_path(str(root.absolute()))
        self._notes: list[str] = []
        self._images: list[str] = []
        self._by_path: dict[str, list[str]] = defaultdict(list)  # with and without the suffix
        self._indices: dict[Renaming, dict[str, _Candidates]] = {}
        self._infos: dict[Path, ImageInfo | str] = {}
        for path in walk_files(root, self._notes):
            absolute = normalize_path(posixpath.join(self._absolute_root, path))
            self._by_path[absolute].append(path)
            if IMAGE_SUFFIX.search(path):
                self._images.append(path)
                self._by_path[strip_image_suffix(absolute)].append(path)
            elif UNSUPPORTED_SUFFIX.search(path):
                self._notes.append(f"{root / path} was skipped: its image format is unsupported.")

    def report_skipped(self, diagnostics: Diagnostics) -> None:
        """Name the skipped runs and images in notes, on the first call only."""
        while self._notes:
            diagnostics.add_note("skipped images", self._notes.pop())

    def find_image(
        self, name: str, source: Path, scope: str = "", rule: Renaming = NO_RENAMING
    ) -> str:
        """Return the relative path of the image `name` of the file `source`, or raise LookupError.

        `scope`, a directory or a subset, and then the path of `source` select among equal names.
        """
        if path := self.find_by_path(name, source.parent, Path(self._absolute_root, scope)):
            return path
        matches = self._match_name(name, NO_RENAMING)
        for key in rule.get_name_keys(name):
            matches = matches or self._match_name(key, rule)
        if not matches:
            similar = self._get_index(_NEAR_MATCH).get(_simplify_name(name))
            hint = f" The nearest name is {similar[0]}." if similar else ""
            raise LookupError(
                f"the image {name} is not in {self.root}.{hint} "
                "Correct the name, or give --images the directory that contains it."
            )
        if len(matches) > 1:
            *directories, file_name = split_name(name)
            exact = [("parent", *map(str.casefold, directories)), f"/{file_name}"]
            origin = os.path.relpath(source.with_suffix(""), self._absolute_root)
            origin = origin.removesuffix(strip_image_suffix(file_name))
            for feature in (*_list_word_runs(scope), *exact, *_list_word_runs(origin)):
                matches = matches.subsets.get(feature, matches)
        if len(matches) > 1:
            raise LookupError(
                f"the image {name} could be {matches[0]} or {matches[1]} in {self.root}. "
                "Give --images the right one's directory, or put its path in the name."
            )
        return matches[0]

    def find_by_path(self, name: str, *directories: Path) -> str | None:
        """Return the image at the path `name`, with or without its suffix, in a directory."""
        for directory in directories:
            path = posixpath.join(directory.absolute(), name.replace("\\", "/"))
            if len(matches := self._by_path.get(normalize_path(path), [])) == 1:
                return matches[0]
        return None

    def _match_name(self, name: str, rule: Renaming) -> _Candidates | None:
        """Return the images whose path ends with `name`, or is the end of `name`."""
        *directories, file_name = split_name(name.casefold())
        matches = self._get_index(rule).get(file_name)
        if not (matches and directories):
            return matches
        parents = [("parent", *directories[start:]) for start in range(len(directories) + 1)]
        subsets = map(matches.subsets.get, [("tail", *directories), *parents])
        return next(filter(None, subsets), None)

    def _get_index(self, rule: Renaming) -> dict[str, _Candidates]:
        if rule not in self._indices:
            index = self._indices[rule] = defaultdict(_Candidates)
            for path in self._images:
                keys = [key.casefold() for key in rule.get_file_keys(split_name(path)[-1])]
                for key in {*keys, *map(strip_image_suffix, keys)}:
                    index[key].append(path)
        return self._indices[rule]

    @property
    def has_images(self) -> bool:
        return bool(self._images)

    def count_images(self, name: str) -> int:
        """Return the number of images with this file name or stem, in any directory."""
        return len(self._match_name(split_name(name)[-1], NO_RENAMING) or ())

    def get_info(self, path: Path) -> ImageInfo | str:
        """Return the image's properties, or the error message of decoding it."""
        if path not in self._infos:
            try:
                self._infos[path] = inspect_image(path)
            except UserError as error:
                self._infos[path] = str(error)
        return self._infos[path]

    def inspect_images(self, paths: Iterable[Path]) -> None:
        with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
            list(pool.map(self.get_info, set(paths)))


def _split_words(name: str) -> tuple[str, ...]:
    return ("words", *re.findall(r"[^\W_]+", name.casefold()))


@lru_cache(maxsize=256)
def _list_word_runs(path: str) -> list[tuple[str, ...]]:
    """Return the directory names that `path` mentions, such as `val` in `boxes_val`, last first."""
    runs = []
    for tag, *words in map(_split_words, reversed(split_name(path))):
        spans = sorted(combinations(range(len(words) + 1), 2), key=lambda span: span[0] - span[1])
        parts = [words[start:end] for start, end in spans]
        runs += [(tag, *part) for part in parts if part == words or not "".join(part).isdigit()]
    return runs


def _simplify_name(name: str) -> str:
    return re.sub(r"^[0-9a-f]{8}(-|__)|[\W_]", "", get_stem(name.casefold()))


_NEAR_MATCH = Renaming(lambda name: [], lambda name: [_simplify_name(name)])  # for hints only
