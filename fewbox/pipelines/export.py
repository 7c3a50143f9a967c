"""Writing annotations in another format: to a staging directory first, and then in one swap."""

import json
import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from fewbox.storage.run_directory import require_unowned_path
from fewbox.storage.staging import (
    check_outputs,
    delete_path,
    find_unused_name,
    roll_back_swap,
    swap_outputs,
)
from fewbox_common import formats
from fewbox_common.errors import UserError
from fewbox_common.files import compute_file_digest, write_json
from fewbox_common.images.names import IMAGE_SUFFIX
from fewbox_common.ingest.inputs import Inputs

MANIFEST = ".fewbox-files.json"  # in an output directory: each written file's name -> digest


def convert_inputs(
    inputs: Inputs, sources: Collection[Path], format_name: str, out: Path, overwrite: bool
) -> list[Path]:
    """Write the file or directory `out`, and return the paths. `sources` are the named inputs."""
    default_name = Path(formats.OUTPUT_FORMATS[format_name].name)
    is_directory = not default_name.suffix
    if not is_directory and (out.is_dir() or not out.suffix):
        out /= default_name
    require_unowned_path(out)
    root = out if is_directory else out.parent
    staging, root_existed = root / f".{default_name}.pending", root.exists()
    roll_back_swap(staging)
    is_occupied = out.is_file() or any(path != staging for path in out.glob("*"))
    conflict = f"{out} already exists" if is_occupied else None
    check_outputs([out.resolve()], inputs.files, conflict, overwrite)
    delete_path(staging)
    try:
        paths = formats.write(inputs, format_name, staging / out.relative_to(root))
        if format_name == "labelme" and any(image.path for image in inputs.annotations.images):
            rebase_labelme_paths(staging, root)
        inputs.notes += _commit_export(staging, is_directory, inputs, sources, overwrite)
    finally:
        roll_back_swap(staging)
        delete_path(staging)
        if not root_existed:
            with suppress(OSError):  # it is empty only after a failure
                root.rmdir()
    return [root / path.relative_to(staging) for path in paths]


def rebase_labelme_paths(staged: Path, final: Path) -> None:
    """LabelMe's `imagePath` is relative to its file, so it changes when that moves to `final`."""
    for file in list(staged.rglob("*.json")):
        record = json.loads(file.read_bytes())
        image = os.path.normpath(file.parent.resolve() / record["imagePath"])
        directory = (final / file.relative_to(staged)).parent.resolve()
        write_json(file, record | {"imagePath": os.path.relpath(image, directory)}, indent=2)


def _commit_export(
    staging: Path, is_directory: bool, inputs: Inputs, sources: Collection[Path], overwrite: bool
) -> list[str]:
    """Replace the earlier export, and return notes. Only unchanged files of it are deleted."""
    root, files = staging.parent, (path for path in staging.rglob("*") if not path.is_dir())
    new = {path.relative_to(staging).as_posix(): _describe_file(path) for path in files}
    old: dict[str, str] = {}
    if is_directory and (root / MANIFEST).exists():
        with suppress(ValueError):
            old = json.loads((root / MANIFEST).read_bytes())
    # A link is not written where the image itself, or an equivalent link, already is.
    unchanged = {name for name in new if (root / name).resolve() == (staging / name).resolve()}
    present = [path.relative_to(root).as_posix() for path in root.rglob("*") if is_directory]
    names = sorted((new.keys() | (old.keys() & present)) - unchanged)
    existing = [name for name in names if os.path.lexists(root / name)]
    protected = [*inputs.files, *(i.path for i in inputs.annotations.images if i.path)]
    for name in existing:
        path = root / name
        if path.is_dir():
            raise UserError(f"{path} is a directory, and a file would replace it. Change --out.")
        if IMAGE_SUFFIX.search(name) and not (name in old and path.is_symlink()):
            parent = path.parent.resolve()
            protected += [path for source in sources if parent.is_relative_to(source.resolve())]
    conflict = f"{root / existing[0]} already exists" if existing else None
    check_outputs([root / name for name in names], [*sources, *protected], conflict, overwrite)
    if not is_directory:
        swap_outputs(staging, new, [], {})
        return []
    for name in sorted({*present} - new.keys() - old.keys() if "data.yaml" in new else ()):
        if name.startswith("labels/") and name.endswith(".txt"):
            raise UserError(
                f"{root / name} is not part of this export, and the new data.yaml may renumber "
                "its classes. Choose a new directory for --out."
            )
    backup = find_unused_name(root, ".files")  # hidden, so that no reader takes it for data
    edited = [name for name in existing if _describe_file(root / name) != old.get(name)]
    write_json(staging / MANIFEST, {name: new[name] for name in new.keys() - (unchanged - {*old})})
    added = dict.fromkeys([*(new.keys() - unchanged), MANIFEST])
    swap_outputs(staging, added, names, {name: f"{backup}/{name}" for name in edited})
    return [f"edited or unknown files kept in {root / backup}: {len(edited):,}"] if edited else []


def _describe_file(path: Path) -> str:
    return str(path.readlink()) if path.is_symlink() else compute_file_digest(path)
