"""Two cores for steps that are too small to split: one runs forward while the other runs back."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call

from fewbox_common.ops.threads import limit_threads

LOOKAHEAD = 3  # times the last update: one for the delay, and the rest damps oscillations

type Gradients = dict[str, Tensor | None]  # by parameter name


class DelayedGradients:
    """Wraps `model`. A step's backward pass runs during the next step's forward pass.

    So each gradient arrives one step late, and is therefore taken at extrapolated weights. Only
    the calling thread draws random numbers, and the result does not depend on timing.
    """

    def __init__(
        self, model: nn.Module, worker: ThreadPoolExecutor | None, state: dict[str, Any]
    ) -> None:
        self.model, self.worker = model, worker
        self.weights = {name: part for name, part in model.named_parameters() if part.requires_grad}
        self.previous: dict[str, Tensor] = state.get("previous", {})  # before the last update
        self.extrapolated: dict[str, Tensor] = {}
        self.wait_for_gradients: Callable[[], Gradients] = lambda: state.get("gradients", {})

    def __call__(self, batch: object) -> dict[str, Tensor]:
        current = {name: weight.detach().clone() for name, weight in self.weights.items()}
        self.extrapolated = {
            name: previous.lerp(current[name], 1 + LOOKAHEAD).requires_grad_()
            for name, previous in (self.previous or current).items()
        }
        self.previous = current
        return functional_call(self.model, self.extrapolated, (batch,))

    def exchange_gradients(self, loss: Tensor) -> None:
        """Start on the gradients of `loss`, and give the weights those of the loss before it."""
        gradients, job = self.wait_for_gradients(), (loss, self.extrapolated)
        if self.worker:
            self.wait_for_gradients = self.worker.submit(_compute_gradients, *job).result
        else:
            self.wait_for_gradients = _compute_gradients(*job).copy
        for name, weight in self.weights.items():
            weight.grad = gradients.get(name)

    def state_dict(self) -> dict[str, Any]:
        return {"previous": self.previous, "gradients": self.wait_for_gradients()}


@contextmanager
def delay_gradients(model: nn.Module, state: dict[str, Any]) -> Iterator[DelayedGradients]:
    """Continue from a `state_dict()`, or an empty one. A single core gives the same result."""
    has_second_core = torch.get_num_threads() > 1
    with limit_threads(caller_count=2):
        pool = ThreadPoolExecutor(1, "", torch.set_num_threads, (torch.get_num_threads(),))
        with pool if has_second_core else nullcontext() as worker:
            yield DelayedGradients(model, worker, state)


def _compute_gradients(loss: Tensor, weights: dict[str, Tensor]) -> Gradients:
    torch.autograd.backward(loss)
    return {name: weight.grad for name, weight in weights.items()}
