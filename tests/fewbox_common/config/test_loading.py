import pytest
from labeller_helpers import create_config
from paper_helpers import RECIPE
from paths import TINY_LABELLER_CONFIG

from fewbox_common.errors import UserError


@pytest.mark.parametrize(
    "text",
    ['SEED: !!python/object/apply:os.mkdir ["{marker}"]', "SEED: !!python/object/apply:eval ['1']"],
)
def test_a_config_runs_no_code(write_file, tmp_path, text):
    base = write_file("base.yaml", text.format(marker=tmp_path / "marker"))
    for path in (base, write_file("top.yaml", "_BASE_: base.yaml")):
        with pytest.raises(UserError, match="cannot be used"):
            create_config(path=path)
    assert not (tmp_path / "marker").exists()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("MODEL.BACKBONE.FREEZE_AT 2", "FREEZE_AT has no effect.*Use MODEL.TRUNK.TUNED_LEVELS"),
        ("SOLVER.MOMENTUM 0.5", "MOMENTUM has no effect"),
        ("SOLVER.CLIP_GRADIENTS.CLIP_VALUE 2", "CLIP_VALUE has no effect"),
        ("MODEL.GROUP_HEADS.DETACH False", "DETACH has no effect"),
        ("SOLVER.WARMUP_METHOD burnin", "linear or constant"),
        ("SOLVER.TYPO 1", "not a config key"),
        ("SOLVER.BASE_LR high", "takes a value like"),
        ("SOLVER.BASE_LR", "in pairs"),
        ("SEED -1", "SEED must be 0 or more, not -1"),
        ("SOLVER.CHECKPOINT_PERIOD 0", "must be 1 or more"),
        ("INPUT.GIVEN_UNIFORM_SHARE 2", "must be from 0 to 1, not 2.0"),
    ],
)
def test_an_unusable_override_is_refused(overrides, message):
    with pytest.raises(UserError, match=message):
        create_config(*overrides.split())


def test_an_unread_key_is_refused_in_a_file_and_in_its_base(write_file):
    base = write_file(
        "base.yaml", f"_BASE_: {TINY_LABELLER_CONFIG}\nMODEL:\n  BACKBONE:\n    FREEZE_AT: 0"
    )
    for path in (base, write_file("top.yaml", "_BASE_: base.yaml")):
        with pytest.raises(UserError, match="FREEZE_AT has no effect"):
            create_config(path=path)


def test_a_preset_may_keep_the_keys_of_a_component_that_an_override_replaces():
    cfg = create_config("SOLVER.LR_SCHEDULER_NAME", "WarmupCosineLR", path=RECIPE)
    assert cfg.SOLVER.DROP_EPOCHS == [30, 40]


def test_a_users_own_component_may_read_any_model_key():
    cfg = create_config("MODEL.ROI_HEADS.NAME", "UsersOwnHeads", "MODEL.ROI_BOX_HEAD.NUM_FC", 5)
    assert cfg.MODEL.ROI_BOX_HEAD.NUM_FC == 5


def test_an_override_takes_the_type_of_its_key():
    cfg = create_config("SOLVER.BASE_LR", 1, "OUTPUT_DIR", 5)
    assert (repr(cfg.SOLVER.BASE_LR), cfg.OUTPUT_DIR) == ("1.0", "5")
