from dataclasses import replace

from labeller_helpers import create_box, train_tiny_model

from fewbox_common.data.samples import Objects


def add_unlocated_object(sample):
    """A detector's prediction has neither a box nor a point in a sample."""
    rows = zip(sample.objects.boxes, sample.objects.classes, strict=True)
    annotations = [*(create_box(*box, label=label) for box, label in rows), {"category_id": 0}]
    return replace(sample, objects=Objects.from_dicts(annotations))


def test_a_detectors_prediction_changes_neither_training_nor_validation(boxed, tmp_path):
    expected = train_tiny_model(tmp_path / "a", boxed, steps=3).bundle.validation
    mixed = list(map(add_unlocated_object, boxed))
    assert (
        expected and train_tiny_model(tmp_path / "b", mixed, steps=3).bundle.validation == expected
    )
