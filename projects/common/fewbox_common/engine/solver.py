"""The optimiser, the number of steps, the learning rate at each, and gradient clipping."""

import math
from collections import defaultdict

import torch
from detectron2.config import CfgNode
from torch import Tensor, nn

from fewbox_common.modeling.backbone import TimmTrunk

NORM_LAYERS = (nn.modules.batchnorm._NormBase, nn.GroupNorm, nn.LayerNorm)


def compute_step_count(solver: CfgNode, image_count: int) -> int:
    if not solver.EPOCHS:
        return solver.MAX_ITER
    step_count = math.ceil(solver.EPOCHS * image_count / solver.IMS_PER_BATCH)
    return min(max(step_count, solver.MIN_ITER), solver.MAX_ITER)


def compute_learning_rate(solver: CfgNode, step: int, step_count: int) -> float:
    rate = solver.BASE_LR
    if solver.REFERENCE_BATCH:
        rate *= solver.IMS_PER_BATCH / solver.REFERENCE_BATCH
    if step < (warmup_steps := min(solver.WARMUP_ITERS, step_count // 4)):
        ramp = step / warmup_steps if solver.WARMUP_METHOD == "linear" else 0
        rate *= solver.WARMUP_FACTOR + (1 - solver.WARMUP_FACTOR) * ramp
    if solver.LR_SCHEDULER_NAME == "WarmupCosineLR":
        return rate * (1 + math.cos(math.pi * step / step_count)) / 2
    milestones = solver.STEPS
    if solver.EPOCHS:
        milestones = [epoch / solver.EPOCHS * step_count for epoch in solver.DROP_EPOCHS]
    return rate * solver.GAMMA ** sum(step >= milestone for milestone in milestones)


def build_optimizer(solver: CfgNode, model: nn.Module) -> torch.optim.Optimizer:
    """Each parameter group has a `factor` on the learning rate."""
    backbones = (module for module in model.modules() if isinstance(module, TimmTrunk))
    in_backbone = {parameter for backbone in backbones for parameter in backbone.parameters()}
    members = defaultdict(list)
    for path, parameter in model.named_parameters():
        owner, _, name = path.rpartition(".")
        factor, decay = solver.TRUNK_LR_FACTOR if parameter in in_backbone else 1.0, None
        if name == "bias":
            factor, decay = factor * solver.BIAS_LR_FACTOR, solver.WEIGHT_DECAY_BIAS
        if decay is None and isinstance(model.get_submodule(owner), NORM_LAYERS):
            decay = solver.WEIGHT_DECAY_NORM
        if parameter.requires_grad:
            members[factor, solver.WEIGHT_DECAY if decay is None else decay].append(parameter)
    groups = [{"params": p, "factor": f, "weight_decay": d} for (f, d), p in members.items()]
    if solver.OPTIMIZER == "AdamW":
        return torch.optim.AdamW(groups, fused=True)
    return torch.optim.SGD(groups, momentum=solver.MOMENTUM, nesterov=solver.NESTEROV, foreach=True)


def clip_gradients(solver: CfgNode, parameters: list[nn.Parameter]) -> Tensor:
    """Clip all gradients together, then each as detectron2 does. Return their norm before."""
    norm = nn.utils.clip_grad_norm_(parameters, solver.MAX_GRADIENT_NORM or math.inf, foreach=True)
    clipping = solver.CLIP_GRADIENTS
    if clipping.ENABLED and clipping.CLIP_TYPE == "value":
        nn.utils.clip_grad_value_(parameters, clipping.CLIP_VALUE)
    elif clipping.ENABLED:
        for parameter in parameters:
            nn.utils.clip_grad_norm_(parameter, clipping.CLIP_VALUE, clipping.NORM_TYPE)
    return norm
