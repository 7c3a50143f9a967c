"""The paper's model: its parts, its ablations, and the faults of the released code."""

import re

import pytest
import torch
from detectron2.modeling import build_model
from labeller_helpers import (
    CLASS_IDS,
    CLASSES,
    assert_finite_gradients,
    compute_click_ious,
    create_batch,
)
from paper_helpers import (
    CONFIGS,
    PROJECT_DIRECTORY,
    RECIPE,
    build_paper_model,
    create_input,
    create_paper_config,
)
from torch.testing import assert_close

from fewbox_common.config.loading import merge_config
from fewbox_common.data.randomness import seed_generators
from fewbox_common.engine.solver import compute_learning_rate, compute_step_count
from fewbox_common.errors import UserError
from fewbox_common.geometry import contains_points
from group_rcnn.config import PROJECT
from group_rcnn.data.batch import ProposalGroups
from group_rcnn.paper.groups import select_best_in_groups
from group_rcnn.paper.self_training import SelfTraining
from group_rcnn.training import train_labeller

PAIR = [[10, 10, 70, 80], [40, 20, 130, 90]]


def read_readme_ablations():
    """Return the overrides in the README's tables, with the shell variables that it defines."""
    text = (PROJECT_DIRECTORY / "README.md").read_text(encoding="utf-8")
    variables = dict(re.findall(r'^([A-Z_]+)="?([^"\n]+)"?$', text, re.MULTILINE))
    rows = sorted(set(re.findall(r"\| `((?:\$|MODEL\.GROUP)[^`]+)` \|", text)))
    for _ in range(3):
        rows = [re.sub(r"\$([A-Z_]+)", lambda name: variables[name[1]], row) for row in rows]
    return rows


def test_the_recipe_has_the_released_models_size_and_schedule():
    cfg = PROJECT.create_default_config()
    merge_config(cfg, RECIPE, ["MODEL.PRETRAINED", "False", "MODEL.DEVICE", "meta"])
    with torch.device("meta"):
        model = build_model(cfg)
    assert round(sum(p.numel() for p in model.parameters()) / 1e6, 1) == 131.8
    tuned = {
        n.split(".")[1] for n, p in model.encoder.backbone.named_parameters() if p.requires_grad
    }
    assert tuned == {"layer2", "layer3", "layer4"}
    steps = compute_step_count(cfg.SOLVER, 16_000)
    rates = [
        compute_learning_rate(cfg.SOLVER, step, steps) for step in (500, 29_999, 30_000, 40_000)
    ]
    assert (steps, rates) == (50_000, pytest.approx([0.02, 0.02, 0.002, 0.0002]))
    merge_config(cfg, CONFIGS / "group_rcnn_R_50_FPN_24e.yaml", ["SOLVER.IMS_PER_BATCH", "2"])
    steps = compute_step_count(cfg.SOLVER, 2000)
    rates = [compute_learning_rate(cfg.SOLVER, step, steps) for step in (15_999, 16_000, 22_000)]
    assert (steps, rates) == (24_000, pytest.approx([0.0025, 0.00025, 0.000025]))


def test_the_readme_lists_the_ablations():
    assert len(read_readme_ablations()) >= 18


@pytest.mark.parametrize("overrides", read_readme_ablations())
def test_each_ablation_trains_and_labels(overrides):
    model = build_paper_model(*overrides.split())
    batch = create_batch(model, [create_input(PAIR, [1, 1]), create_input([], [])])
    assert_finite_gradients(model, model.train()(batch))
    with torch.no_grad():
        boxes, scores, _ = model.eval()(batch)
    assert boxes.shape == (2, 2, 4) and boxes.isfinite().all()
    assert (scores > 0).tolist() == [[True, True], [False, False]]


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("boxes", [[], PAIR], ids=["empty", "boxed"])
def test_every_parameter_gets_a_gradient(precision, boxes):
    model = build_paper_model().train()
    batch = create_batch(model, [create_input(boxes, [0] * len(boxes))] * 2)
    wrapper = SelfTraining(model, create_paper_config("SOLVER.SELF_TRAINING_WEIGHT", 0.5))
    for loss_model, argument in ((model, batch), (wrapper, [batch, batch])):
        with torch.autocast("cpu", enabled=precision == "bf16"):
            losses = loss_model(argument)
        assert_finite_gradients(model, losses)


@pytest.mark.parametrize("detach", [True, False])
def test_detaching_keeps_the_cascades_gradients_from_the_pyramid(detach):
    model = build_paper_model("MODEL.GROUP_HEADS.DETACH", str(detach)).train()
    model(create_batch(model, [create_input(PAIR, [0, 1])]))["loss_cls_stage0"].backward()
    assert (model.encoder.neck.fpn_lateral5.weight.grad is None) == detach


@pytest.mark.parametrize(("by_instance", "labels"), [(True, [1, 3, 3, 2]), (False, [1, 2, 3, 2])])
def test_a_proposal_on_a_neighbour_is_background_only_by_instance(by_instance, labels):
    model, (first, second) = (
        build_paper_model("MODEL.GROUP_HEADS.INSTANCE_ASSIGNMENT", by_instance),
        PAIR,
    )
    batch = create_batch(model, [create_input(PAIR, [1, 2])])
    boxes = torch.tensor([[[first, second], [[0, 0, 5, 5], second]]]).float()
    actual, _ = model.roi_heads.assign_targets(
        batch, ProposalGroups(boxes, batch.query_indices), 0.5
    )
    assert actual.flatten().tolist() == labels


def test_a_group_that_nms_empties_keeps_its_own_box():
    boxes = torch.tensor([[[0, 0, 10, 10], [50, 0, 60, 10]], [[0, 0, 10, 11], [0, 0, 11, 10]]])
    scores, classes = torch.tensor([[0.9, 0.1], [0.3, 0.4]]), torch.tensor([0, 0])
    best, _ = select_best_in_groups(boxes.float(), scores, classes, 0.5, 1)
    assert best[:, 0].tolist() == [[0, 0, 10, 10], [0, 0, 11, 10]]


@pytest.mark.parametrize(("classes", "left"), [([0, 0], 50), ([0, 1], 0)])
def test_a_box_that_another_group_of_its_class_suppresses_is_replaced_by_the_next(classes, left):
    boxes = torch.tensor([[[0, 0, 10, 10], [90, 0, 99, 10]], [[0, 0, 10, 11], [50, 0, 60, 10]]])
    scores = torch.tensor([[0.9, 0.1], [0.8, 0.2]])
    best, _ = select_best_in_groups(boxes.float(), scores, torch.tensor(classes), 0.5, 1)
    assert best[1, 0, 0] == left


def test_kernels_stay_with_their_objects_in_a_batch():
    model = build_paper_model().train()
    inputs = [
        create_input(PAIR, [0, 1]),
        create_input([*PAIR, [0, 0, 30, 30]], [2, 2, 0], size=(160, 120)),
    ]

    def compute_logits(inputs):
        outputs = []
        with model.roi_heads.stages[2].register_forward_hook(lambda *io: outputs.append(io[2][0])):
            model(create_batch(model, inputs))
        return outputs[0]

    expected = torch.cat([compute_logits([entry]) for entry in inputs])
    assert_close(compute_logits(inputs), expected, atol=1e-4, rtol=0)


def test_self_training_trains_on_the_models_own_boxes_at_half_weight():
    model, points, batches = build_paper_model(), [[40, 45], [85, 55]], []
    wrapper = SelfTraining(model, create_paper_config("SOLVER.SELF_TRAINING_WEIGHT", 0.5))
    clicked = create_batch(model, [create_input([point * 2 for point in points], [0, 1], points)])
    with torch.no_grad():
        predicted = model(clicked).boxes
    seed_generators(0)
    with model.register_forward_pre_hook(lambda _, arguments: batches.extend(arguments)):
        wrapper([create_batch(model, [create_input(PAIR, [0, 1])]), clicked])
    pseudo = batches[-1]
    assert_close(pseudo.boxes, predicted)
    assert contains_points(predicted, pseudo.points).all() and pseudo.points.tolist() != [points]
    seed_generators(0)
    losses = wrapper([pseudo, clicked])
    assert_close(losses["loss_cls_stage0_pseudo"], losses["loss_cls_stage0"] / 2)


def test_a_tiny_model_overfits(overlapping, tmp_path):
    overrides = """SOLVER.MAX_ITER 120  SOLVER.IMS_PER_BATCH 1  SOLVER.BASE_LR 0.0015
        INPUT.MIN_SIZE_TRAIN (96,)  INPUT.RANDOM_FLIP none"""
    path = CONFIGS / "variants/small_R_18.yaml"
    cfg = create_paper_config(*overrides.split(), "OUTPUT_DIR", tmp_path, path=path)
    bundle = train_labeller(cfg, [overlapping], CLASSES, CLASS_IDS).bundle
    assert compute_click_ious(bundle, overlapping).mean() > 0.75


@pytest.mark.parametrize(
    "overrides", ["CONVOLUTION other", "KERNEL_SIZE 2", "CLASS_EMBEDDING False ROI_FEATURES False"]
)
def test_impossible_heads_are_refused(overrides):
    with pytest.raises(UserError, match=overrides.split()[0]):
        build_paper_model(*re.sub(r"([A-Z_]{4,})", r"MODEL.GROUP_HEADS.\1", overrides).split())
