"""Estimating the quality of a run's boxes from its validation results."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

MIN_IMAGES = 2  # to estimate the variance between images
MIN_RELIABLE_IMAGES = 5  # images
NO_ESTIMATE_MESSAGE = (
    "There are too few different boxed images to estimate the quality. Box ten or more."
)
FEW_IMAGES_HINT = " That is rough: box more images."
EARLIER_MODEL_HINT = " That holds only if these images are like the ones that the model trained on."
DISTRIBUTION_SHIFT_HINT = (
    " That is a guess, since those are unlike the clicked ones: box some of these."
)
MAX_GAP = 0.03  # between the mean scores of the predictions and of the weighted validation results
MIN_BOXES_PER_CLASS = 10  # in the validation split
FEW_BOXES_HINT = " With so few boxes of each class, AP tends to come out too high."
MAX_TILT = 20.0  # a score higher by 0.1 then counts e**2 times as much, or as little


class ValidationResult(NamedTuple):
    """The result of one simulated click on an object of the validation split."""

    image: int
    label: str
    iou: float
    score: float

    @classmethod
    def create_validated(cls, image: int, label: str, iou: float, score: float) -> ValidationResult:
        if not (0 <= iou <= 1 and 0 <= score <= 1):
            raise ValueError("iou and score must be between 0 and 1")
        return cls(int(image), str(label), iou, score)


def estimate_quality(
    trials: Sequence[ValidationResult], scores: Sequence[float] = ()
) -> dict[str, Any] | None:
    """Return metrics in percent, overall and `per_class`, or None if there are too few images.

    A small validation split is often easier or harder than the other images, so `trials` are
    weighted to the mean of the predictions' `scores`.
    """
    if len({trial.image for trial in trials}) < MIN_IMAGES:
        return None
    images, labels, ious, validation_scores = map(np.array, zip(*trials, strict=True))
    target_mean = float(np.mean(scores if len(scores) else validation_scores))
    weights = _compute_tilted_weights(validation_scores, target_mean)
    gap = round(target_mean - np.average(validation_scores, weights=weights), 3)
    ious = (ious + gap).clip(0, 1)

    def compute_metrics(rows: np.ndarray | slice) -> dict[str, Any]:
        return _compute_metrics(
            ious[rows], np.unique(images[rows], return_inverse=True)[1], weights[rows]
        )

    per_class = {
        name: compute_metrics(labels == name) for name in sorted({t.label for t in trials})
    }
    return {
        **compute_metrics(slice(None)),
        "is_guess": bool(abs(gap) > MAX_GAP),
        "per_class": per_class,
    }


def compute_variance_of_mean(values: np.ndarray, image: np.ndarray, weights: np.ndarray) -> float:
    """Return the jackknife variance over images, since an image's objects are correlated.

    `image` holds consecutive indices from 0.
    """
    sums, total_weights = np.bincount(image, weights * values), np.bincount(image, weights)
    jackknife_means = (sums.sum() - sums) / (total_weights.sum() - total_weights)
    # A few images can agree by chance, so the variance for independent objects is a lower bound.
    independent = values.var(ddof=1) * np.square(weights / weights.sum()).sum()
    return max((len(sums) - 1) * jackknife_means.var(), independent)


def _compute_tilted_weights(scores: np.ndarray, target_mean: float) -> np.ndarray:
    """Return the maximum-entropy weights that bring the mean of `scores` nearest `target_mean`."""
    from scipy.optimize import brentq  # slow to import

    def compute_mean(tilt: float) -> float:
        return np.average(scores, weights=np.exp(tilt * scores))

    low, high = compute_mean(-MAX_TILT), compute_mean(MAX_TILT)
    target_mean = min(max(target_mean, low), high)
    return np.exp(scores * brentq(lambda t: compute_mean(t) - target_mean, -MAX_TILT, MAX_TILT))


def _compute_metrics(ious: np.ndarray, image: np.ndarray, weights: np.ndarray) -> dict[str, Any]:
    metrics: dict[str, Any] = {"images": int(image.max()) + 1}
    for name, interval, values in (
        ("mean_IoU", "interval", ious),
        ("above_50", "above_50_interval", ious >= 0.5),
        ("above_75", "above_75_interval", ious >= 0.75),
    ):
        metrics[name] = _to_percent(np.average(values, weights=weights))
        metrics[interval] = _compute_interval(values, image, weights)
    return metrics


def _compute_interval(
    values: np.ndarray, image: np.ndarray, weights: np.ndarray
) -> list[float] | None:
    """Wilson's 95% interval for the mean of values from 0 to 1, with Student's t for few images."""
    from scipy.special import stdtrit  # slow to import

    images, mean = int(image.max()) + 1, min(1, np.average(values, weights=weights))
    if images < MIN_IMAGES:
        return None
    variance = compute_variance_of_mean(values, image, weights)
    effective_count = mean * (1 - mean) / variance if variance > 1e-12 else images
    shrinkage = stdtrit(images - 1, 0.975) ** 2 / effective_count
    radius = np.sqrt(shrinkage * mean * (1 - mean) + shrinkage**2 / 4)
    return [
        _to_percent(max(0, mean + shrinkage / 2 + side * radius) / (1 + shrinkage))
        for side in (-1, 1)
    ]


def _to_percent(fraction: float) -> float:
    return round(100 * float(fraction), 1)


def describe_detector(estimate: dict[str, Any] | None) -> str:
    if estimate is None:
        return NO_ESTIMATE_MESSAGE
    hint = FEW_IMAGES_HINT if estimate["images"] < 2 * MIN_RELIABLE_IMAGES else ""
    if estimate["boxes"] < MIN_BOXES_PER_CLASS * len(estimate["per_class"]):
        hint += FEW_BOXES_HINT
    return (
        f"AP50 is {estimate['AP50']:.0f} and AP {estimate['AP']:.0f} on {estimate['images']} "
        f"validation images. There, confident boxes find {estimate['recall']:.0f}% of the objects, "
        f"and {estimate['precision']:.0f}% of them are right.{hint}"
    )


def describe_estimate(estimate: dict[str, Any] | None, is_earlier: bool = False) -> str:
    """`is_earlier` says that the model is from another run."""
    if estimate is None:
        return NO_ESTIMATE_MESSAGE
    hint = FEW_IMAGES_HINT if estimate["images"] < MIN_RELIABLE_IMAGES else ""
    hint = DISTRIBUTION_SHIFT_HINT if estimate["is_guess"] else hint
    hint += EARLIER_MODEL_HINT if is_earlier else ""
    low, high = estimate["interval"]
    return (
        f"Expect a mean IoU of {estimate['mean_IoU']:.0f}% ({low:.0f} to {high:.0f}), with "
        f"{estimate['above_50']:.0f}% of boxes above 0.5 and {estimate['above_75']:.0f}% above "
        f"0.75, judging by {estimate['images']} validation images.{hint}"
    )
