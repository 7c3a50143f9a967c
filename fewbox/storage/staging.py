"""Checking a command's output paths, and swapping staged outputs in as one transaction."""

import json
import os
import shutil
from collections.abc import Collection, Iterable, Mapping
from functools import cache
from itertools import count
from pathlib import Path

from fewbox_common.errors import UserError
from fewbox_common.files import write_json

UNDO_LOG, BACKUP_DIRECTORY = ".undo.json", ".replaced"  # in the staging directory


def check_outputs(
    outputs: Iterable[Path], inputs: Iterable[Path], conflict: str | None, overwrite: bool
) -> None:
    """Refuse to create, replace or delete `outputs` if an input depends on one of them.

    `conflict` describes the earlier results among them, which only `overwrite` may replace.
    """
    resolve = cache(Path.resolve)
    targets = {resolve(path.parent) / path.name for path in outputs}

    @cache
    def traverses_target(path: Path) -> bool:
        if path == path.parent:
            return False
        entry = resolve(path.parent) / path.name
        if entry in targets or traverses_target(path.parent):
            return True
        return entry.is_symlink() and traverses_target(entry.parent / entry.readlink())

    for path in inputs:
        if traverses_target(path.absolute()):
            raise UserError(f"{path} is an input, and this command would replace it. Change --out.")
    if conflict and not overwrite:
        raise UserError(f"{conflict}. Choose another --out, or add --overwrite.")


def swap_outputs(
    staging: Path, added: Collection[str], removed: Iterable[str], kept: Mapping[str, str]
) -> None:
    """Move the paths `added` from `staging` to its parent, and delete the paths `removed` there.

    An old path in `kept` is renamed instead of deleted. A failure undoes every move, and after a
    kill `roll_back_swap` does. Deleting the undo log is the commit point.
    """
    root, backups = staging.parent, f"{staging.name}/{BACKUP_DIRECTORY}"
    moves = []
    for name in dict.fromkeys([*removed, *added]):
        if os.path.lexists(root / name):
            moves.append((name, kept.get(name, f"{backups}/{name}")))
        if name in added:
            moves.append((f"{staging.name}/{name}", name))
    write_json(staging / UNDO_LOG, moves)
    try:
        for source, destination in moves:
            _move_path(root / source, root / destination)
        (staging / UNDO_LOG).unlink()
    finally:
        roll_back_swap(staging)
    shutil.rmtree(staging, ignore_errors=True)


def roll_back_swap(staging: Path) -> None:
    """Restore the state before an interrupted swap, if there is one. This is idempotent."""
    if (staging / UNDO_LOG).exists():
        for move in reversed(json.loads((staging / UNDO_LOG).read_bytes())):
            source, destination = (staging.parent / name for name in move)
            if os.path.lexists(destination) and not os.path.lexists(source):
                _move_path(destination, source)
        (staging / UNDO_LOG).unlink()


def find_unused_name(directory: Path, name: str) -> str:
    """Return the name under which to keep an edited output, such as boxes_edited_1.json."""
    path = Path(name)
    candidates = (f"{path.with_suffix('')}_edited_{index}{path.suffix}" for index in count(1))
    return next(name for name in candidates if not os.path.lexists(directory / name))


def delete_path(path: Path) -> None:
    if path.is_dir(follow_symlinks=False):
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _move_path(source: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    source.replace(destination)
