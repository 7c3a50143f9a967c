"""The one trainer: mixed precision, clipping and several processes. All else is in its hooks."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from detectron2.config import CfgNode
from detectron2.engine import TrainerBase
from detectron2.utils import comm
from detectron2.utils.events import EventStorage
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from fewbox_common.config.devices import enable_autocast
from fewbox_common.data.loader import Source, load_batches
from fewbox_common.data.randomness import fork_generators, seed_generators
from fewbox_common.engine.delayed_gradients import DelayedGradients, delay_gradients
from fewbox_common.engine.solver import build_optimizer, clip_gradients, compute_learning_rate
from fewbox_common.errors import UserError
from fewbox_common.ops.threads import limit_threads

type Collate = Callable[[list[list[Any]]], Any]  # from each source's inputs to the model's batch


class Trainer(TrainerBase):
    """Trains `model` from `iter` to `max_iter`. Hooks change them to resume or to shorten."""

    def __init__(self, cfg: CfgNode, model: nn.Module, step_count: int) -> None:
        super().__init__()
        self.cfg, self.model, self.max_iter = cfg, model, step_count
        self.optimizer = build_optimizer(cfg.SOLVER, model)
        self.device = torch.device(cfg.MODEL.DEVICE)
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=cfg.MODEL.PRECISION == "fp16")
        self._wrapper: nn.Module | DelayedGradients = model
        self._delayed_state: dict[str, Any] = {}

    def train(self, sources: Sequence[Source], collate: Collate) -> None:
        if self.iter >= self.max_iter:
            return
        self.start_iter = self.iter
        with fork_generators(self.cfg.SEED), EventStorage(self.iter) as self.storage:
            batches = load_batches(self.cfg, sources, range(self.iter, self.max_iter))
            with self._wrap_model() as self._wrapper:
                self.before_train()
                try:
                    while self.iter < self.max_iter:
                        self.before_step()
                        self.run_step(collate(next(batches)))
                        self.after_step()
                        self.iter += 1
                finally:
                    self.after_train()
        comm.synchronize()

    @contextmanager
    def _wrap_model(self) -> Iterator[nn.Module | DelayedGradients]:
        model = self.model.train()
        is_small = self.cfg.SOLVER.SMALL_STEPS and self.device.type == "cpu"
        if comm.get_world_size() > 1:
            model = DistributedDataParallel(model, broadcast_buffers=False)
        elif is_small and not self.scaler.is_enabled():
            with delay_gradients(model, self._delayed_state) as wrapper:
                yield wrapper
            return
        with limit_threads() if self.cfg.SOLVER.SMALL_STEPS else nullcontext():
            yield model

    def run_step(self, batch: object) -> None:
        solver = self.cfg.SOLVER
        rate = compute_learning_rate(solver, self.iter, self.max_iter)
        for group in self.optimizer.param_groups:
            group["lr"] = rate * group["factor"]
        seed_generators(self.cfg.SEED, self.iter, comm.get_rank(), 2)
        with enable_autocast(self.cfg):
            losses = self._wrapper(batch)
        values = torch.stack(list(losses.values()))
        if isinstance(self._wrapper, DelayedGradients):
            self._wrapper.exchange_gradients(values.sum())
        else:
            self.optimizer.zero_grad()
            self.scaler.scale(values.sum()).backward()
        self.scaler.unscale_(self.optimizer)
        norm = clip_gradients(solver, [p for g in self.optimizer.param_groups for p in g["params"]])
        # In fp16 the scaler expects a few infinite gradients, and skips those steps.
        checked = values.detach() if self.scaler.is_enabled() else values.detach() + 0 * norm
        metrics = dict(zip(losses, checked.tolist(), strict=True))  # the step's one synchronisation
        if not math.isfinite(total := sum(metrics.values())):
            hint = ", or with MODEL.PRECISION fp32" * (self.cfg.MODEL.PRECISION != "fp32")
            raise UserError(
                f"Training diverged at step {self.iter}. Start again with a lower SOLVER.BASE_LR "
                f"(now {solver.BASE_LR}){hint}."
            )
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.storage.put_scalars(**metrics, total_loss=total, lr=rate)

    def state_dict(self) -> dict[str, Any]:
        is_delayed = isinstance(self._wrapper, DelayedGradients)
        return {
            "model": self._get_trainable_state(),
            "optimizer": self.optimizer.state_dict(),
            "scaler": self.scaler.state_dict(),
            "delayed": self._wrapper.state_dict() if is_delayed else {},
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if state["model"].keys() != self._get_trainable_state().keys():
            raise KeyError("the checkpoint has other parameters")
        self.model.load_state_dict(state["model"], strict=False)
        self.optimizer.load_state_dict(state["optimizer"])
        self.scaler.load_state_dict(state["scaler"])
        self._delayed_state = state["delayed"]

    def _get_trainable_state(self) -> dict[str, torch.Tensor]:
        """Return the model's state without its frozen parameters, which are often most of it."""
        parameters = self.model.named_parameters(remove_duplicate=False)
        frozen = {name for name, parameter in parameters if not parameter.requires_grad}
        return {name: part for name, part in self.model.state_dict().items() if name not in frozen}
