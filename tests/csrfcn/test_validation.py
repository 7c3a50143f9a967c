import math

import pytest
from detector_helpers import BOX, TINY_CONFIGS, create_bundle, create_sample

from csrfcn.validation import THRESHOLDS, find_best_threshold, validate_detector
from fewbox_common.metrics.estimate import MIN_IMAGES
from fewbox_common.metrics.tables import BoxTable


def test_the_confident_score_has_the_best_f1():
    truth = BoxTable.from_rows([(image, 0, *BOX, 0) for image in range(4)])
    rows = [(0, 0, *BOX, 0.9), (1, 0, *BOX, 0.6), (1, 0, *BOX, 0.5), (2, 0, *BOX, 0.42)]
    rows += [(3, 1, *BOX, 0.37)]
    assert find_best_threshold(truth, BoxTable.from_rows(rows)) == (0.4, 0.75, 0.75)


@pytest.mark.parametrize(("configured", "expected"), [(0.5, THRESHOLDS), (0.123, [0.123])])
def test_validation_keeps_a_configured_confident_score(configured, expected):
    bundle = create_bundle(TINY_CONFIGS["lite"], "TEST.CONFIDENT_SCORE", configured)
    metrics = validate_detector(bundle, None, [create_sample(BOX)] * MIN_IMAGES, math.inf)
    assert metrics["images"] == metrics["boxes"] == MIN_IMAGES
    assert bundle.cfg.TEST.CONFIDENT_SCORE in expected
