"""The paper's parts together, on tiny inputs."""

import pytest
import torch
from detector_helpers import BOX, PRESETS, collate_samples, create_bundle, create_sample

FIVE_LOSSES = {"loss_rpn", "loss_reg_b", "loss_obj_b", "loss_cls_b", "loss_cls_i"}


def create_model(name="paper.yaml", *overrides):
    """Build a shipped config with a small backbone of the same kind."""
    backbone = ["test_vit", "MODEL.TRUNK.OUT_INDICES", [3]] if "small" in name else ["test_resnet"]
    widths = ["MODEL.DECOUPLED_HEADS.WIDTH", 8, "MODEL.RPN.CONV_DIMS", [8]]
    bundle = create_bundle(PRESETS / name, "MODEL.TRUNK.NAME", *backbone, *widths, *overrides)
    return bundle.model.train()


@pytest.mark.parametrize("name", sorted(path.name for path in PRESETS.glob("[Bps]*.yaml")))
def test_every_config_gives_five_losses_that_reach_every_weight(name):
    model, tagged = create_model(name), create_sample(tags=[0, 2], size=(80, 96))
    with torch.autocast("cpu", torch.bfloat16):
        losses = model(collate_samples(model, create_sample(BOX), create_sample(), tagged))
    assert losses.keys() == FIVE_LOSSES
    sum(losses.values()).backward()
    assert all(p.grad.isfinite().all() for p in model.parameters() if p.requires_grad)


def test_tags_send_no_gradient_to_the_rpn_or_the_detection_branch():
    counts = ["MODEL.RPN.BATCH_SIZE_PER_IMAGE", 9999, "MODEL.ROI_HEADS.BATCH_SIZE_PER_IMAGE", 9999]
    model = create_model("paper.yaml", *counts)  # every candidate is sampled

    def find_trained_modules(loss):
        model.zero_grad()
        loss.backward()
        names = [n for n, p in model.named_parameters() if p.grad is not None and p.grad.any()]
        return {".".join(name.split(".")[:2]) for name in names}

    shared = {"encoder.backbone", "roi_heads.classification"}
    boxed_only = ("proposal_generator.rpn_head", "roi_heads.detection")
    boxed, tagged, gradients = create_sample(BOX), create_sample(tags=[2], seed=1), []
    mixed = collate_samples(model, boxed, tagged)
    assert find_trained_modules(model(mixed)["loss_cls_i"]) == shared
    for batch in (collate_samples(model, boxed), mixed):
        assert find_trained_modules(sum(model(batch).values())) == {*shared, *boxed_only}
        gradients.append([p.grad for n, p in model.named_parameters() if n.startswith(boxed_only)])
    torch.testing.assert_close(*gradients)


@torch.no_grad()
def test_a_tagged_image_gets_its_10_best_proposals_and_a_test_image_300(monkeypatch):
    model, samples = create_model(), [create_sample(BOX), create_sample(tags=[1], size=(256, 256))]
    batch, branch, pooled_boxes = (
        collate_samples(model, *samples),
        model.roi_heads.classification,
        [],
    )
    proposals = model.eval()(batch._replace(targets=None)).proposals
    pool_boxes = branch.pool_boxes

    def record_boxes(cells, boxes):
        pooled_boxes.append(boxes * model.roi_heads.stride)
        return pool_boxes(cells, boxes)

    monkeypatch.setattr(branch, "pool_boxes", record_boxes)
    model.train()(batch)
    assert proposals.is_valid[1].sum() == 300
    assert pooled_boxes[-1].equal(proposals.boxes[1:, :10])


def test_diverged_weights_give_a_loss_for_the_trainer_to_refuse():
    model = create_model()
    model.proposal_generator.rpn_head.objectness_logits.bias.data.fill_(torch.nan)
    assert model(collate_samples(model, create_sample(BOX)))["loss_rpn"].isnan()
