"""The calls that write a run directory. Each returns the content of its summary.json."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Unpack

from fewbox.api.arguments import (
    PathLike,
    PathLikes,
    RunOptions,
    TrainingOptions,
    format_overrides,
    recover_run,
    require_format,
    require_score,
    to_optional_path,
    to_paths,
)
from fewbox.api.imports import prepare_model_imports
from fewbox.pipelines.detect_task import list_images
from fewbox.pipelines.hierarchy import WORDNET
from fewbox.pipelines.label_task import LabelTask
from fewbox.pipelines.settings import Settings
from fewbox.pipelines.task import Task
from fewbox.pipelines.train_task import TrainTask
from fewbox_common.errors import UserError
from fewbox_common.images.decoding import prefetch_image
from fewbox_common.ingest.inputs import DEFAULT_OPTIONS, ReadOptions, load_inputs

# Each call imports its models last, so that an error in the inputs is reported immediately.


def label(
    files: PathLikes,
    images: PathLike,
    out: PathLike,
    *,
    model: PathLike | None = None,
    format: str | None = None,
    reading: ReadOptions = DEFAULT_OPTIONS,
    **options: Unpack[TrainingOptions],
) -> dict[str, Any]:
    """Train on the boxes in `files`, or load an earlier run's `model`, and box every click."""
    settings = _create_settings(format, options, TrainingOptions)
    if model and (settings.preset or settings.config or settings.minutes):
        raise UserError("With --model nothing is trained: remove --preset, --config and --minutes.")
    files, images = to_paths(files), Path(images)
    task = LabelTask(load_inputs(files, images, reading), files, images, format, Path(out))
    if not model:
        task.require_examples()
    clicked = (image.path for image, item in task.annotations.iter_objects() if item.needs_box)
    if model and (first := next(clicked, None)):
        prefetch_image(first)  # a large image takes a second, and importing leaves a core idle
    with prepare_model_imports():
        from fewbox.pipelines.label_run import LabelRun
    return LabelRun.launch(task, settings, recover_run(model) if model else None)


def train(
    files: PathLikes,
    images: PathLike,
    out: PathLike,
    *,
    labeller: PathLike | None = None,
    empty_is_background: bool = False,
    hierarchy: PathLike | None = None,
    senses: Mapping[str, str] | None = None,
    format: str | None = None,
    reading: ReadOptions = DEFAULT_OPTIONS,
    **options: Unpack[TrainingOptions],
) -> dict[str, Any]:
    """Train a detector on the boxes, clicks and tags in `files`."""
    settings = _create_settings(format, options, TrainingOptions)
    if senses and str(hierarchy).casefold() != WORDNET:
        raise UserError("--sense goes with --hierarchy wordnet.")
    files, images = to_paths(files), Path(images)
    task = TrainTask(load_inputs(files, images, reading), files, images, format, Path(out))
    task.filter_empty_images(empty_is_background)
    task.require_boxes(to_optional_path(labeller))
    with prepare_model_imports():
        if hierarchy:
            task.load_hierarchy(str(hierarchy), senses or {})
        from fewbox.pipelines.train_run import TrainRun
    return TrainRun.launch(task, settings, recover_run(labeller) if labeller else None)


def detect(
    model: PathLike,
    images: PathLike,
    out: PathLike,
    *,
    file: PathLike | None = None,
    min_score: float | None = None,
    format: str = "csv",
    reading: ReadOptions = DEFAULT_OPTIONS,
    **options: Unpack[RunOptions],
) -> dict[str, Any]:
    """Detect objects in all images in the directory `images`, or in those that `file` names."""
    require_score(min_score)
    options["opts"] = {"TEST.CONFIDENT_SCORE": min_score, **(options.get("opts") or {})}
    settings = _create_settings(format, options, RunOptions)
    inputs, skipped = list_images(to_optional_path(file), Path(images), Path(out), reading)
    task = Task(inputs, to_paths(file or []), Path(images), format, Path(out), skipped)
    with prepare_model_imports():
        from fewbox.pipelines.detect_run import DetectRun
    return DetectRun.launch(task, settings, recover_run(model))


def _create_settings(format: str | None, options: Any, option_type: Any) -> Settings:
    if unknown := options.keys() - option_type.__optional_keys__:
        raise TypeError(f"{min(unknown)!r} is no option of this call. Is it one of ReadOptions?")
    require_format(format)
    config_overrides = format_overrides(
        *(options.pop(name, None) for name in ("opts", "device", "seed"))
    )
    config = to_optional_path(options.pop("config", None))
    return Settings(config=config, overrides=config_overrides, **options)
