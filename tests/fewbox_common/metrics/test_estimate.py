import numpy as np
import pytest

from fewbox_common.metrics.estimate import (
    ValidationResult,
    describe_detector,
    describe_estimate,
    estimate_quality,
)


@pytest.mark.parametrize("images", [2, 3, 6, 30])
def test_the_interval_covers_the_true_mean(images):
    """Images differ in how hard they are and in how many objects they have. The mean is 75%."""
    rng, hits, widths = np.random.default_rng(0), 0, []
    for _ in range(300):
        trials = [
            ValidationResult(image, "a", iou, 0.7)
            for image, level in enumerate(rng.beta(15, 5, images))
            for iou in rng.beta(8 * level, 8 * (1 - level), rng.integers(2, 20))
        ]
        low, high = estimate_quality(trials)["interval"]
        hits += low <= 75 <= high
        widths.append(high - low)
    assert hits >= 0.92 * 300
    assert images < 30 or np.mean(widths) < 10


def test_a_fraction_has_wilsons_interval_with_students_t():
    estimate = estimate_quality([ValidationResult(image, "a", 0.9, 0.7) for image in range(11)])
    assert estimate["above_75_interval"] == [round(100 * 11 / (11 + 2.228**2), 1), 100]
    assert "rough" not in describe_estimate(estimate)
    assert "rough" in describe_estimate(
        estimate_quality([ValidationResult(n, "a", 0.8, 0.7) for n in (0, 1)])
    )


def test_validation_results_are_weighted_to_the_prediction_scores():
    """Three in four trials are easy, but only one in four of the real clicks."""
    trials = [
        ValidationResult(0, "a", 0.4, 0.5),
        *(ValidationResult(image, "b", 0.8, 0.9) for image in (1, 2, 3)),
    ]
    assert estimate_quality(trials)["mean_IoU"] == 70
    estimate = estimate_quality(trials, [0.5, 0.5, 0.5, 0.9])
    assert (estimate["mean_IoU"], estimate["above_50"]) == (50, 25)
    assert not estimate["is_guess"]
    estimate = estimate_quality(trials, [0.3])  # 0.2 lower than any trial's
    assert estimate["mean_IoU"] == 20 and "guess" in describe_estimate(estimate)


@pytest.mark.parametrize(("boxes", "is_optimistic"), [(19, True), (20, False)])
def test_a_detectors_ap_from_few_boxes_a_class_is_called_too_high(boxes, is_optimistic):
    metrics = dict.fromkeys(["AP", "AP50", "recall", "precision", "images"], 50)
    text = describe_detector({**metrics, "boxes": boxes, "per_class": {"a": 50, "b": 50}})
    assert ("too high" in text) == is_optimistic


def test_estimate_by_hand():
    rows = [(0, "a", 0.9), (0, "b", 0.4), (1, "a", 0.6), (1, "a", 0.5)]
    trials = [ValidationResult(*row, score=0.7) for row in rows]
    estimate = estimate_quality(trials)
    assert (estimate["mean_IoU"], estimate["above_50"], estimate["above_75"]) == (60, 75, 25)
    assert estimate["interval"][0] <= 55 and estimate["interval"][1] >= 65
    assert estimate["per_class"]["b"]["mean_IoU"] == 40
    assert estimate_quality(trials[:2]) is None
