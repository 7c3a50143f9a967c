import numpy as np
from detectron2.structures import BoxMode
from labeller_helpers import create_box, create_click

from fewbox_common.annotations import AnnotationSet, Image, Object, Origin
from fewbox_common.data.catalog import create_samples
from fewbox_common.data.samples import Objects


def test_dataset_dicts_become_columns_that_keep_their_indices():
    box, crowd = (
        create_box(10, 20, 4, 6, bbox_mode=BoxMode.XYWH_ABS),
        create_box(0, 0, 2, 2, iscrowd=1),
    )
    objects = Objects.from_dicts([box, create_click(1, 2, label=2), crowd])
    assert objects.extents.tolist() == [[10, 20, 14, 26], [1, 2, 1, 2], [0, 0, 2, 2]]
    assert objects.positions.tolist() == [[12, 23], [1, 2], [1, 1]]
    assert objects.is_example.tolist() == [True, False, False]
    assert objects[objects.is_query].indices.tolist() == [1]


def test_a_prediction_is_a_box_only_on_request_and_then_has_a_weight():
    objects = [Object("a", (0, 0, 4, 4)), Object("b", (1, 1, 5, 5), (2, 2), Origin.PREDICTED, 0.7)]
    annotations = AnnotationSet([Image("a.png", 8, 8, objects)])
    (plain,), (pseudo,) = (create_samples(annotations, ["b"], flag) for flag in (False, True))
    assert plain.objects.has_box.tolist() == [True, False]
    assert plain.objects.classes.tolist() == [-1, 0]
    assert pseudo.objects.has_box.all()
    np.testing.assert_equal(pseudo.objects.weights, [np.nan, 0.7])
