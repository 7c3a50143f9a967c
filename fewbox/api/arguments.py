"""The argument types of the Python calls, and their validation and conversion."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypedDict

from fewbox.storage.run_directory import RunDirectory
from fewbox_common.errors import UserError
from fewbox_common.formats import OUTPUT_FORMATS
from fewbox_common.progress import ProgressCallback

PathLike = str | os.PathLike[str]
PathLikes = PathLike | Iterable[PathLike]
Opts = Mapping[str, object]  # config keys, such as "SOLVER.MAX_ITER", and their values


class RunOptions(TypedDict, total=False):
    overwrite: bool
    device: str | None
    opts: Opts | None
    num_gpus: int
    num_machines: int
    machine_rank: int
    dist_url: str
    progress: ProgressCallback | bool


class TrainingOptions(RunOptions, total=False):
    preset: str | None
    config: PathLike | None
    minutes: float | None
    seed: int | None


def to_paths(files: PathLikes) -> list[Path]:
    return [Path(files)] if isinstance(files, str | os.PathLike) else list(map(Path, files))


def to_optional_path(path: PathLike | None) -> Path | None:
    return None if path is None else Path(path)


def recover_run(path: PathLike) -> Path:
    """Return `path`, after rolling back any replacement there that a kill interrupted."""
    return RunDirectory(Path(path)).recover().path


def format_overrides(
    opts: Opts | None, device: str | None = None, seed: int | None = None
) -> list[str]:
    """Return KEY, VALUE, KEY, VALUE..., as detectron2 takes them."""
    pairs = {"MODEL.DEVICE": device, "SEED": seed, **(opts or {})}
    return [word for key, value in pairs.items() if value is not None for word in (key, str(value))]


def require_format(name: str | None) -> None:
    if name is not None and name not in OUTPUT_FORMATS:
        raise UserError(f"There is no format {name!r}. Choose from: {', '.join(OUTPUT_FORMATS)}.")


def require_score(score: float | None) -> None:
    if score is not None and not 0 <= score <= 1:
        raise UserError(f"--min-score takes a number from 0 to 1, not {score}.")
