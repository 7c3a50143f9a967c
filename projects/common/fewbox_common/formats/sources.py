"""Listing and reading the files of an input, which is a file, a directory or a zip."""

import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from fewbox_common.images.directory import walk_files
from fewbox_common.images.names import IMAGE_SUFFIX, split_name

TEXT_SUFFIXES = (".json", ".xml", ".csv", ".tsv", ".txt", ".yaml", ".yml", ".names", ".labels")
SUFFIXES = (*TEXT_SUFFIXES, ".xls", ".xlsx", ".xlsm", ".ods")
MAX_BYTES = 2 * 2**30  # of a file, or of all the annotation files in a zip
MAX_COMPRESSION_RATIO = 200  # annotations reach 5 to 50, zip bombs 1,000
SMALL_ZIP_BYTES = 20 * 2**20  # uncompressed; up to this size any ratio is accepted


def read_file(path: Path) -> bytes:
    if not path.is_file():
        raise ValueError("no such file.")
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"the file is larger than {MAX_BYTES >> 30} GiB. Split it.")
    return path.read_bytes()


@dataclass
class Source:
    """The files of one input. A zip's members have paths below the zip's own path."""

    root: Path = Path()
    paths: list[Path] = field(default_factory=list)
    read: Callable[[Path], bytes] = read_file
    exists: Callable[[Path], bool] = Path.is_file
    notes: list[str] = field(default_factory=list)  # on what is not in `paths`
    cache: dict[Any, Any] = field(default_factory=dict)  # state that the files' readers share

    def get_scope(self, path: Path) -> str:
        """Return the directory of `path` below `root`, which distinguishes equal image names."""
        return "/".join(path.parts[len(self.root.parts) : -1])


def open_sources(path: Path) -> Iterator[Source]:
    """Raises ValueError or OSError if `path` cannot be opened."""
    if (path / "run.json").is_file() and (path / "dataset.json").is_file():
        raise ValueError(f"this is a fewbox run. Its annotations are in {path / 'dataset.json'}.")
    if path.is_dir():
        source = Source(path)
        names = [name for name in walk_files(path, source.notes) if not IMAGE_SUFFIX.search(name)]
        source.paths = [path / name for name in names if not name.lower().endswith(".zip")]
        yield source
        yield from (_open_zip(path / name) for name in names if name.lower().endswith(".zip"))
    else:
        yield _open_zip(path) if path.suffix.lower() == ".zip" else Source(path.parent, [path])


def _open_zip(path: Path) -> Source:
    try:
        with zipfile.ZipFile(path) as archive:
            members = {
                path.joinpath(*split_name(member.filename)): member
                for member in archive.infolist()
                if not (member.is_dir() or IMAGE_SUFFIX.search(member.filename))
                and not PurePosixPath(member.filename).name.startswith(".")
            }
            selected = {file: m for file, m in members.items() if file.suffix.lower() in SUFFIXES}
            size = sum(member.file_size for member in selected.values())
            compressed = min(sum(m.compress_size for m in selected.values()), path.stat().st_size)
            if size > min(MAX_BYTES, max(SMALL_ZIP_BYTES, MAX_COMPRESSION_RATIO * compressed)):
                raise ValueError(
                    f"{path.name} would extract to {size >> 20:,} MiB, like a zip bomb. "
                    "If you trust it, extract it and give the directory."
                )
            data = {file.absolute(): _extract_member(archive, m) for file, m in selected.items()}
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ValueError(f"{path.name} is a corrupt zip ({error}). Download it again.") from error
    files = sorted(members)
    return Source(path, files, lambda f: data[f.absolute()], lambda f: f.absolute() in data)


def _extract_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    # zipfile bounds its memory by the requested size only for these two methods.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError("the zip's compression method is unsupported. Extract it first.")
    with archive.open(member) as file:
        return file.read(member.file_size)
