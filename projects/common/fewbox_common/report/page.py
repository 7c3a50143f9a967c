"""Rendering the reports: single files that open offline, and whose size is bounded."""

import heapq
import shlex
from collections import defaultdict
from pathlib import Path
from typing import Any

import jinja2

from fewbox_common.annotations import AnnotationSet, Image, Origin
from fewbox_common.files import write_text
from fewbox_common.metrics.average_precision import IOU_75_INDEX, ClassScore
from fewbox_common.metrics.estimate import describe_detector, describe_estimate
from fewbox_common.report.pictures import (
    Thumbnail,
    assign_class_hues,
    create_crop,
    create_overview,
    render_thumbnails,
)

MAX_CROPS, CROPS_PER_CLASS = 120, 12
UNCERTAIN_FRACTION = 0.2
IMAGES_TO_BOX, SAMPLE_IMAGES = 6, 24
TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("fewbox_common", "report"),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
)


def write_curves(scores: dict[str, ClassScore], metric: str, path: Path) -> None:
    """Write each class's precision-recall curve."""
    rows = {"0.5": 0, "0.75": IOU_75_INDEX} if metric == "coco" else {"0.5": 0}
    template = TEMPLATES.get_template("curves.html")
    write_text(path, template.render(scores=scores, metric=metric, rows=rows))


def write_report(results: AnnotationSet, summary: dict[str, Any], path: Path) -> None:
    """`results` holds the run's predicted and corrected boxes, each with a score."""
    headline = describe_estimate(summary["estimate"], is_earlier=not summary["learning"])
    _write_run_report("report.html", headline, results, summary, path)


def write_detector_report(results: AnnotationSet, summary: dict[str, Any], path: Path) -> None:
    _write_run_report(
        "detector.html", describe_detector(summary["estimate"]), results, summary, path
    )


def _write_run_report(
    name: str, headline: str, results: AnnotationSet, summary: dict[str, Any], path: Path
) -> None:
    predictions = results.select_objects(lambda item: item.origin is Origin.PREDICTED)
    uncertain = _select_uncertain_crops(predictions)
    to_box = [
        create_overview(image)
        for image in heapq.nlargest(IMAGES_TO_BOX, predictions.images, key=_compute_uncertainty)
    ]
    images = results.images
    count = min(SAMPLE_IMAGES, len(images))
    sample = [create_overview(images[index * len(images) // count]) for index in range(count)]
    render_thumbnails(
        [*to_box, *sample, *(thumbnail for row in uncertain.values() for thumbnail in row)]
    )
    page = TEMPLATES.get_template(name).render(
        summary=summary,
        headline=headline,
        hues=assign_class_hues(predictions.classes),
        uncertain=uncertain,
        to_box=to_box,
        sample=sample,
        labelled_images=len(images),
        run=shlex.quote(path.resolve().parent.name),
    )
    write_text(path, page)


def _select_uncertain_crops(predictions: AnnotationSet) -> dict[str, list[Thumbnail]]:
    ranked = sorted(predictions.iter_objects(), key=lambda pair: pair[1].score or 0)
    rows: dict[str, list[Thumbnail]] = defaultdict(list)
    crop_count = 0
    for image, item in ranked[: max(CROPS_PER_CLASS, int(UNCERTAIN_FRACTION * len(ranked)))]:
        if crop_count < MAX_CROPS and len(rows[item.label]) < CROPS_PER_CLASS:
            rows[item.label].append(create_crop(image, item))
            crop_count += 1
    return dict(rows)


def _compute_uncertainty(image: Image) -> float:
    """Weigh the image's total uncertainty against the number of boxes to annotate."""
    return sum(1 - (item.score or 0) for item in image.objects) / len(image.objects) ** 0.5
