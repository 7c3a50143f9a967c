import torch
from detectron2.structures import Instances

from fewbox_common.geometry import compute_iou
from group_rcnn.postprocessing.calibration import Calibration

COUNT = 400
TARGETS = torch.tensor([100.0, 100, 200, 200]).repeat(COUNT, 1)
IMAGES = torch.arange(COUNT) // 4


def create_predictions(seed, compute_sam_boxes=None):
    """Boxes of mixed accuracy, whose scores rank them well and are far too high."""
    torch.manual_seed(seed)
    errors = 20 * torch.rand(COUNT)
    boxes = TARGETS + errors[:, None] * torch.randn(COUNT, 4).clamp(-2, 2)
    fields = {"boxes": boxes, "points": torch.full((COUNT, 2), 150.0), "zoom": torch.ones(COUNT)}
    if compute_sam_boxes is not None:
        fields["sam_boxes"] = compute_sam_boxes(boxes)
        fields["sam_scores"] = torch.full((COUNT,), 0.9)
    return Instances((300, 300), scores=0.99 - errors / 200, **fields)


def test_it_changes_nothing_until_fitted():
    raw = create_predictions(0)
    boxes, scores = Calibration()(raw)
    assert torch.equal(boxes, raw.boxes)
    torch.testing.assert_close(scores, raw.scores)


def test_scores_become_expected_ious():
    calibration = Calibration()
    calibration.fit(create_predictions(0), TARGETS, IMAGES)
    boxes, scores = calibration(create_predictions(1))
    ious = compute_iou(boxes, TARGETS)
    for half in scores.argsort().chunk(2):
        assert (scores[half].mean() - ious[half].mean()).abs() < 0.025


def test_a_good_sam_is_followed():
    def perturb_targets(_):
        return TARGETS + torch.randn(COUNT, 4)

    calibration = Calibration()
    calibration.fit(create_predictions(0, perturb_targets), TARGETS, IMAGES)
    assert (
        compute_iou(calibration(create_predictions(1, perturb_targets))[0], TARGETS).mean() > 0.94
    )


def test_a_box_scores_lower_where_sam_scores_its_mask_low():
    is_uncertain, raw = torch.arange(COUNT) % 2 == 0, create_predictions(0)
    # Only SAM's confidence tells the two kinds apart.
    raw.boxes = TARGETS + torch.where(is_uncertain, 25, -5)[:, None]
    raw.points, raw.scores = raw.boxes[:, :2] + 50, torch.full((COUNT,), 0.8)
    raw.sam_boxes, raw.sam_scores = raw.boxes + 5, torch.where(is_uncertain, 0.6, 0.95)
    calibration = Calibration()
    calibration.fit(raw, TARGETS, IMAGES)
    expected = torch.where(is_uncertain, 75**2 / (2 * 100**2 - 75**2), 1.0)
    torch.testing.assert_close(calibration(raw)[1], expected, atol=0.05, rtol=0)


def test_a_bad_sam_is_ignored():
    def double_errors(boxes):
        return 2 * boxes - TARGETS

    calibration = Calibration()
    calibration.fit(create_predictions(0, double_errors), TARGETS, IMAGES)
    raw = create_predictions(1, double_errors)
    assert torch.equal(calibration(raw)[0], raw.boxes)


def test_a_gain_that_varies_from_image_to_image_is_not_significant():
    images = torch.arange(COUNT) // 50
    is_improved = images[:, None] < 5

    def improve_some_images(boxes):
        return torch.where(is_improved, boxes.lerp(TARGETS, 0.5), boxes.lerp(TARGETS, -0.5))

    calibration = Calibration()
    calibration.fit(create_predictions(0, improve_some_images), TARGETS, images)
    assert not calibration.uses_sam
