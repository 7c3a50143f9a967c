"""The files that present a run's boxes. A run writes them, and a review updates them."""

import json
import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from fewbox.pipelines.export import rebase_labelme_paths
from fewbox.pipelines.summary import Summary, count_objects
from fewbox.storage.corrections import Corrections
from fewbox.storage.run_directory import EXPORT, REVIEW_STAGING, RunDirectory
from fewbox.storage.snapshot import Snapshot
from fewbox.storage.staging import delete_path
from fewbox_common.annotations import AnnotationSet, Object, Origin
from fewbox_common.files import write_json
from fewbox_common.formats import export
from fewbox_common.formats.coco import write_coco
from fewbox_common.ingest.inputs import Inputs
from fewbox_common.report.page import write_report

CORRECTED_KEYS = ("bbox", "area", "score", "origin")


def write_outputs(
    staging: Path,
    inputs: Inputs,
    export_format: str | None,
    metadata: dict[str, Any],
    boxes: AnnotationSet | None = None,
    write_page: Callable[[AnnotationSet, Summary, Path], None] = write_report,
) -> Summary:
    """Stage the boxes, the export and the report. Returns the summary, including `metadata`.

    boxes.json holds `boxes`, or by default the predictions of `inputs`.
    """
    results, run = inputs.annotations.select_objects(_is_result), staging.parent
    write_coco(boxes or results, staging / "boxes.json")
    write_coco(inputs.annotations, staging / "dataset.json")
    inputs = replace(inputs, notes=list(inputs.notes))  # exporting appends to them
    delete_path(staging / EXPORT)
    exported = bool(export(inputs, export_format, staging / EXPORT))
    rebase_labelme_paths(staging / EXPORT / "labelme", run / EXPORT / "labelme")
    summary = {**count_objects(inputs.annotations), **metadata}
    summary.update(exported=exported, notes=inputs.notes)
    write_page(results, summary, page := run / ".report.part")  # the page names its directory
    page.replace(staging / "report.html")
    return summary


def publish_corrections(directory: RunDirectory, images: Path | None) -> list[str]:
    """Update a finished run's outputs with its new corrections, and return any notes."""
    corrections, published = Corrections(directory.path), directory.state.get("published", 0)
    if corrections.byte_count == published:
        return []
    previous, snapshot = (Snapshot.load(directory.path, images) for _ in range(2))
    Corrections(directory.path, published).apply(previous.inputs.annotations)
    corrections.apply(snapshot.inputs.annotations)
    pairs = zip(*(s.inputs.annotations.iter_objects() for s in (previous, snapshot)), strict=True)
    changed = {old.unique_id: old for (_, old), (_, new) in pairs if old != new}
    delete_path(staging := directory.path / REVIEW_STAGING)
    metadata = directory.state["facts"]
    summary = write_outputs(staging, snapshot.inputs, snapshot.export_format, metadata)
    merged = [
        name
        for name in directory.list_edited_outputs()
        if name != EXPORT and _merge_edits(directory.path / name, staging / name, changed)
    ]
    state = {**directory.state, "published": corrections.byte_count}
    return directory.commit(staging, summary, state, merged)


def _merge_edits(edited: Path, staged: Path, changed: dict[int | None, Object]) -> bool:
    """Replace `staged` with the user's `edited` file, updated with the `changed` objects.

    Returns whether every edit survived. `changed` holds the objects as they were last written.
    """
    by_id = {entry["id"]: entry for entry in json.loads(staged.read_bytes())["annotations"]}
    by_click = {_get_click(by_id[id]): by_id[id] for id in changed.keys() & by_id.keys()}
    is_lossless = True
    try:
        content = json.loads(edited.read_bytes())
        for entry in content["annotations"]:
            new = by_id.get(entry.get("id"))
            if not new or _get_click(new) != _get_click(entry):  # the user changed the ids
                new = by_click.get(_get_click(entry))
            if new and new["id"] in changed:
                x1, y1, x2, y2 = changed[new["id"]].box or (0, 0, 0, 0)
                is_lossless &= math.dist(entry["bbox"], (x1, y1, x2 - x1, y2 - y1)) < 0.02
                entry.update({key: new[key] for key in CORRECTED_KEYS if key in new})
        write_json(staged, content)
    except AttributeError, LookupError, TypeError, ValueError:  # it is no longer valid COCO
        return False
    return is_lossless


def _get_click(entry: dict[str, Any]) -> tuple[Any, ...]:
    return entry["image_id"], *entry.get("point", ())


def _is_result(item: Object) -> bool:
    return item.origin is Origin.PREDICTED or (
        item.origin is Origin.CORRECTED and item.score is not None
    )
