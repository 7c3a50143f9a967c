import json
from pathlib import Path

import pytest
from labeller_helpers import (
    CLASS_IDS,
    CLASSES,
    assert_equal_weights,
    build_tiny_bundle,
    create_clicks,
    predict_objects,
)

from fewbox_common.engine.saved_model import build_bundle, load_model, save_model
from fewbox_common.errors import UserError
from group_rcnn.config import PROJECT

ON_CPU = ["MODEL.DEVICE", "cpu", "MODEL.PRECISION", "fp32"]


@pytest.fixture
def load_modified(reference, tmp_path):
    def load(modify):
        save_model(reference, tmp_path)
        path = tmp_path / "model/model.json"
        modify(description := json.loads(path.read_text()))
        path.write_text(json.dumps(description))
        return load_model(PROJECT, tmp_path, ON_CPU)

    return load


def test_a_saved_model_gives_the_same_boxes_and_names_no_path(reference, samples, tmp_path):
    save_model(reference, tmp_path)
    loaded, clicked = load_model(PROJECT, tmp_path, ON_CPU), list(map(create_clicks, samples[:3]))
    assert (loaded.classes, loaded.class_ids) == (CLASSES, CLASS_IDS)
    assert loaded.validation == reference.validation != []
    assert predict_objects(loaded, clicked) == predict_objects(reference, clicked)
    assert "/" not in (tmp_path / "model/model.json").read_text()


def test_class_ids_keep_their_order_and_the_unused_classes(reference, tmp_path):
    class_ids = {"unused": 90, "stone": 0, "leaf": 7, "berry": 5}
    save_model(build_bundle(PROJECT, reference.cfg, CLASSES, class_ids), tmp_path)
    assert list(load_model(PROJECT, tmp_path).class_ids.items()) == list(class_ids.items())


@pytest.mark.parametrize(
    ("modify", "message"),
    [
        (lambda saved: saved.update(format_version=99), "newer fewbox"),
        (lambda saved: saved["config"]["MODEL"].update(META_ARCHITECTURE="Other"), "is a Other"),
        (lambda saved: saved["config"]["MODEL"]["NECK"].update(CHANNELS=8), "corrupt"),
        (lambda saved: saved["config"]["MODEL"]["TRUNK"].update(NAME="hf-hub:a/b"), "no model"),
        (lambda saved: saved["classes"].pop(), "corrupt"),
        (lambda saved: saved.clear(), "corrupt"),
    ],
)
def test_an_unusable_model_gets_a_message(load_modified, modify, message):
    with pytest.raises(UserError, match=message):
        load_modified(modify)


def test_an_unknown_key_is_ignored_with_a_warning(reference, load_modified):
    with pytest.warns(UserWarning, match=r"unknown config key MODEL\.NECK\.FUTURE"):
        loaded = load_modified(lambda saved: saved["config"]["MODEL"]["NECK"].update(FUTURE=1))
    assert_equal_weights(loaded.modules, reference.modules)


def test_a_training_key_is_refused_for_a_saved_model(reference, tmp_path):
    save_model(reference, tmp_path)
    with pytest.raises(UserError, match="BASE_LR has no effect on a saved model"):
        load_model(PROJECT, tmp_path, ["SOLVER.BASE_LR", "1"])


def test_model_weights_initialise_the_model_but_not_its_calibration(reference):
    bundle = build_tiny_bundle("MODEL.WEIGHTS", reference.cfg.OUTPUT_DIR, "SEED", 1)
    assert_equal_weights(bundle.model, reference.model)
    assert_equal_weights(bundle.postprocessor, build_tiny_bundle().postprocessor)


def test_model_weights_that_do_not_fit_are_refused(reference):
    with pytest.raises(UserError, match=r"MODEL\.WEIGHTS .* does not fit: .*size mismatch"):
        build_tiny_bundle("MODEL.WEIGHTS", reference.cfg.OUTPUT_DIR, "MODEL.NECK.CHANNELS", 8)
    cfg = reference.cfg.clone()
    cfg.merge_from_list(["MODEL.WEIGHTS", cfg.OUTPUT_DIR])
    with pytest.raises(UserError, match="does not fit: its classes are"):
        build_bundle(PROJECT, cfg, CLASSES[::-1], CLASS_IDS)


def test_an_override_that_changes_a_shape_is_not_reported_as_corruption(reference):
    with pytest.raises(UserError, match=r"do not fit one of MODEL\.NECK\.CHANNELS\. Remove"):
        load_model(PROJECT, Path(reference.cfg.OUTPUT_DIR), [*ON_CPU, "MODEL.NECK.CHANNELS", "8"])
