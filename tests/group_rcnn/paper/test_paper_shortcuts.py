"""Each shortcut against the plain computation, in fp32."""

from unittest import mock

import pytest
import torch
import torch.nn.functional as F
from detectron2.layers import batched_nms
from detectron2.modeling.meta_arch.dense_detector import permute_to_N_HWA_K
from detectron2.structures import Boxes, pairwise_iou
from fvcore.nn import sigmoid_focal_loss
from labeller_helpers import create_batch
from paper_helpers import build_paper_model, create_input
from torch.testing import assert_close
from torchvision.ops import roi_align

from group_rcnn.paper.cells import Cells
from group_rcnn.paper.focal_loss import compute_focal_loss

WIDTH, HEIGHT = 280, 200
CLICKS = [[0, 0], [WIDTH, 0], [0, HEIGHT], [WIDTH, HEIGHT], [101.3, 77.1], [110.2, 70.4]]
CLASSES = [0, 1, 2, 0, 1, 1]
FIRST_IMAGE = torch.zeros(1, dtype=torch.long)


def run_dense_head(generator, levels):
    """The whole head on whole maps: (anchors, K) logits, (anchors, 4) deltas, and the anchors."""
    logits, deltas = (
        torch.cat([permute_to_N_HWA_K(level, width) for level in maps], 1)[0]
        for maps, width in zip(generator.head(levels), (3, 4), strict=True)
    )
    return logits, deltas, Boxes.cat(generator.anchor_generator(levels))


def compute_gradients(loss, inputs):
    return torch.autograd.grad(loss, list(inputs), retain_graph=True)


def test_the_head_at_a_few_cells_equals_the_head_on_whole_maps():
    generator = build_paper_model("MODEL.RETINANET.NUM_CONVS", "4").proposal_generator
    sizes = [(25, 35), (13, 18), (7, 9), (4, 5), (1, 3)]
    levels = [torch.randn(1, 32, *size) for size in sizes]
    cells = Cells(levels, generator.strides)
    near = cells.find_nearest(torch.tensor(CLICKS), FIRST_IMAGE, 3)
    actual = cells.run_sparsely([*generator.head.cls_subnet, generator.head.cls_score], near)
    assert_close(actual, run_dense_head(generator, levels)[0].view(-1, 27)[near])


def test_the_nearest_cells_are_taken_on_each_level():
    cells = Cells([torch.zeros(1, 1, 3, 4), torch.zeros(1, 1, 1, 2)], [8, 16])
    # Cells of the first level stand at multiples of 8. The second has only two.
    nearest = cells.find_nearest(torch.tensor([[17.0, 10.0]]), FIRST_IMAGE, 3)
    assert nearest.tolist() == [[6, 10, 7, 13, 12]]


@pytest.mark.parametrize("is_cpu", [True, False])
def test_roi_align_equals_torchvision_on_features_and_on_coordinates(is_cpu):
    torch.manual_seed(0)
    boxes = (torch.rand(60, 2, 2) * torch.tensor([WIDTH, HEIGHT])).sort(1).values.flatten(1)
    extremes = [
        [0, 0, WIDTH, HEIGHT],
        [0, 0, 2, 3],
        [WIDTH - 1, 0, WIDTH, HEIGHT],
        [0, 190, 280, 200],
    ]
    boxes = torch.cat([boxes, torch.tensor(extremes * 2).float()])
    level = torch.arange(len(boxes)) // 4 % 2
    levels = [torch.randn(2, 5, *size, requires_grad=True) for size in ((25, 35), (13, 18))]
    images = torch.arange(len(boxes)) % 2
    with mock.patch.object(torch.Tensor, "is_cpu", is_cpu):
        pooled, centers = Cells(levels, [8, 16]).align_rois(boxes, images, level, 7)
    rois = torch.cat([images[:, None], boxes], 1)
    for index, (features, stride) in enumerate(zip(levels, (8, 16), strict=True)):
        own = level == index
        ys, xs = torch.meshgrid(*map(torch.arange, features.shape[2:]), indexing="ij")
        maps = torch.cat([features, torch.stack([xs, ys]).expand(2, -1, -1, -1)], 1)
        plain = roi_align(maps, rois[own], 7, 1 / stride, aligned=True).permute(0, 2, 3, 1)
        assert_close(pooled[own], plain[..., :5], atol=1e-4, rtol=0)
        assert_close(centers[own, 0] / stride, plain[:, 0, :, 5], atol=1e-4, rtol=0)
        assert_close(centers[own, 1] / stride, plain[:, :, 0, 6], atol=1e-4, rtol=0)
        gradients = [
            compute_gradients(v.square().sum(), [features]) for v in (pooled[own], plain[..., :5])
        ]
        assert_close(*gradients, atol=2e-3, rtol=1e-4)


@pytest.mark.parametrize("is_cpu", [True, False])
def test_focal_loss_equals_fvcore(is_cpu):
    torch.manual_seed(0)
    logits = (3 * torch.randn(30_000, 3) - 3).requires_grad_()
    labels = torch.where(torch.rand(30_000) < 0.02, torch.randint(-1, 3, (30_000,)), 3)
    targets = F.one_hot(labels[labels >= 0], 4)[:, :3].float()
    plain = sigmoid_focal_loss(logits[labels >= 0], targets, 0.25, 2.0, "sum")
    with mock.patch.object(torch.Tensor, "is_cpu", is_cpu):
        actual = compute_focal_loss(logits, labels, 0.25, 2.0)
    assert_close(actual, plain, rtol=1e-5, atol=0)
    assert_close(compute_gradients(actual, [logits]), compute_gradients(plain, [logits]))


def test_the_dense_losses_and_their_gradients_equal_retinanets():
    model = build_paper_model().train()
    inputs = [create_input([[0, 0, 40, 30], [60, 20, 150, 100]], [2, 0])]
    batch, generator = create_batch(model, inputs), model.proposal_generator
    features, boxes, classes = model.encoder(batch.images), batch.boxes[0], batch.classes[0]
    actual = sum(generator(features, batch)[1].values())
    logits, deltas, anchors = run_dense_head(generator, list(features.values()))
    matches, kinds = generator.matcher(pairwise_iou(Boxes(boxes), anchors))
    targets = F.one_hot(classes[matches], 3) * (kinds[:, None] == 1).float()
    target_deltas = generator.coder.get_deltas(anchors.tensor, boxes[matches])
    focal = sigmoid_focal_loss(logits[kinds >= 0], targets[kinds >= 0], 0.25, 2.0, "sum")
    plain = (focal + (deltas - target_deltas)[kinds == 1].abs().sum()) / (kinds == 1).sum()
    weights = [*generator.parameters(), *model.encoder.neck.parameters()]
    assert_close(actual, plain)
    assert_close(
        compute_gradients(actual, weights), compute_gradients(plain, weights), atol=1e-5, rtol=1e-3
    )


def run_reference_cascade(heads, pyramid, groups, batch):
    """The paper's heads, one group at a time, with a map of coordinates for each."""
    maps = [heads.projection(pyramid[name]) for name in heads.levels]
    group_features, kernels = heads.group_features, heads.group_features.kernels
    results = []
    for boxes, point, label in zip(groups, batch.points[0], batch.classes[0], strict=True):
        scores = 0
        for stage, generate in zip(heads.stages, kernels.generators, strict=True):
            pooled = []
            for box in boxes:
                level = sum(bool(Boxes(box[None]).area() >= side**2) for side in (112, 224, 448))
                stride = 8 * 2**level
                ys, xs = torch.meshgrid(*map(torch.arange, maps[level].shape[2:]), indexing="ij")
                offsets = torch.stack([xs, ys]) - point[:, None, None] / stride
                whole = torch.cat([maps[level], offsets[None]], 1)
                pooled.append(roi_align(whole, [box[None]], 7, 1 / stride, aligned=True))
            features = group_features.fusion(torch.cat(pooled))
            inputs = torch.cat([kernels.class_embedding(label), features.mean((0, 2, 3))])
            kernel = F.linear(kernels.summary(inputs), generate.weight, generate.bias).view(32, 32)
            features = group_features.norm(F.conv2d(features, kernel.T[..., None, None])).relu()
            logits, deltas = stage(features.permute(0, 2, 3, 1).flatten(1))
            moved = Boxes(stage.coder.apply_deltas(deltas, boxes))
            moved.clip((HEIGHT, WIDTH))
            boxes, scores = moved.tensor, scores + logits.softmax(1)[:, label] / 3
        results.append((boxes, scores))
    return [torch.cat(column) for column in zip(*results, strict=True)]


@torch.no_grad()
def test_labelling_equals_the_plain_computation(monkeypatch):
    monkeypatch.setattr("group_rcnn.paper.group_heads.CPU_CHUNK_SIZE", 4)
    model, entry = (
        build_paper_model(),
        create_input([[0, 0, 1, 1]] * 6, CLASSES, CLICKS, (WIDTH, HEIGHT)),
    )
    batch, generator = create_batch(model, [entry]), model.proposal_generator
    pyramid, classes = model.encoder(batch.images), batch.classes[0]

    def select_best(boxes, scores, threshold, count):
        owners = torch.arange(6).repeat_interleave(len(boxes) // 6)
        kept = batched_nms(boxes, scores, classes[owners], threshold)
        return torch.stack([kept[owners[kept] == owner][:count] for owner in range(6)])

    levels = list(pyramid.values())
    logits, deltas, anchors = run_dense_head(generator, levels)
    near = Cells(levels, generator.strides).find_nearest(batch.points[0], FIRST_IMAGE, 3)
    index = (9 * near[..., None] + torch.arange(9)).flatten()
    candidates = Boxes(generator.coder.apply_deltas(deltas, anchors.tensor)[index])
    candidates.clip((HEIGHT, WIDTH))
    assert len(candidates) == 6 * 135
    scores = logits[index, classes.repeat_interleave(135)].sigmoid()
    groups = candidates.tensor[select_best(candidates.tensor, scores, 0.7, 8)]
    boxes, scores = run_reference_cascade(model.roi_heads, pyramid, groups, batch)
    chosen = select_best(boxes, scores, 0.5, 1)[:, 0]

    output = model(batch)
    assert_close(output.proposals.boxes[0], groups, atol=1e-3, rtol=0)
    assert_close(output.boxes[0], boxes[chosen], atol=1e-2, rtol=0)
    assert_close(output.scores[0], scores[chosen], atol=1e-4, rtol=0)
