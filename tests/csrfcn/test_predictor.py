from dataclasses import replace

import numpy as np
import pytest
from detector_helpers import TINY_CONFIGS, create_bundle, create_sample

from csrfcn.predictor import DetectionPredictor
from fewbox_common.data.samples import InMemoryImage


@pytest.mark.parametrize("name", TINY_CONFIGS)
def test_only_the_requested_classes_are_detected(name):
    bundle, sample = create_bundle(TINY_CONFIGS[name]), create_sample()
    for class_indices in ([2], []):
        (result,) = DetectionPredictor(bundle, class_indices=class_indices).predict([sample])
        assert np.unique(result.detections.classes).tolist() == class_indices


def test_detections_are_in_the_files_coordinates():
    predictor, sample = DetectionPredictor(create_bundle(TINY_CONFIGS["paper"])), create_sample()
    (plain,) = predictor.predict([sample])
    entry = predictor.mapper(sample)
    entry.image.region = (100, 10, 292, 202)
    (moved,) = predictor._run_batch([entry])
    assert len(plain.detections)
    scale, offset = [2, 3] * 2, [100, 10] * 2
    np.testing.assert_allclose(moved.detections.boxes, plain.detections.boxes * scale + offset)
    np.testing.assert_allclose(moved.proposals, plain.proposals * scale + offset)


def test_a_large_image_is_tiled_and_results_keep_their_order():
    tiling = ["INPUT.VIEWS.TILE_SCALE", 1, "INPUT.VIEWS.TILE_MARGIN", 20]
    predictor = DetectionPredictor(create_bundle(TINY_CONFIGS["lite"], *tiling))
    small = create_sample()
    large = replace(small, source=InMemoryImage(np.tile(small.read_pixels(), (3, 4, 1))))
    large = replace(large, width=384, height=192)
    results = list(predictor.predict([small, large, small]))
    assert [result.proposals is None for result in results] == [False, True, False]
    detections = results[1].detections
    assert detections.boxes[:, 0].max() > 192 and (detections.boxes <= [384.01, 192.01] * 2).all()
    assert (np.diff(detections.values) <= 0).all()
