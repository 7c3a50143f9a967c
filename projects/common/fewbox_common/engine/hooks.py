"""The trainer's hooks. In `after_step`, `trainer.iter + 1` steps are complete."""

import io
import math
import statistics
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path

import torch
from detectron2.engine import HookBase
from detectron2.utils import comm

from fewbox_common.errors import UserError
from fewbox_common.files import replace_atomically
from fewbox_common.progress import CancelledError

SLOW_FIRST_STEPS = 5  # they say little about the duration of the others


class TimeLimitHook(HookBase):
    """Shortens the schedule to end by `deadline`, so that the learning rate still decays fully."""

    def __init__(self, deadline: float) -> None:
        self.deadline = deadline  # in `time.monotonic()` seconds
        self.durations: deque[float] = deque(maxlen=50)

    def before_train(self) -> None:
        self.planned_steps = self.trainer.max_iter

    def before_step(self) -> None:
        self.step_start = time.monotonic()

    def after_step(self) -> None:
        self.durations.append(time.monotonic() - self.step_start)
        self.trainer.storage.put_scalar("time", self.durations[-1])
        if self.deadline < math.inf:  # all processes must stop at the same step
            self.trainer.max_iter = min(comm.all_gather(self._estimate_step_count()))

    def _estimate_step_count(self) -> int:
        seconds, completed = self.deadline - time.monotonic(), self.trainer.iter + 1
        if seconds > 0 and len(self.durations) <= SLOW_FIRST_STEPS:
            return self.planned_steps
        affordable = max(0, seconds) / statistics.median(self.durations)
        return int(min(self.planned_steps, completed + affordable))


class CheckpointHook(HookBase):
    def __init__(self, path: Path, period: int) -> None:
        self.path, self.period = path, period

    def resume(self) -> None:
        """Load the checkpoint into the trainer, if there is one."""
        if self.path.exists():
            try:
                state = torch.load(self.path, "cpu", weights_only=True)
                self.trainer.load_state_dict(state)
                self.trainer.iter, self.trainer.max_iter = state["step"], state["step_count"]
            except Exception as error:  # torch has no error type of its own for a bad file
                raise UserError(
                    f"{self.path}: this checkpoint is corrupt, or is of another model or version. "
                    "Delete it to train again from the start."
                ) from error
        self.planned_steps = self.trainer.max_iter

    def after_step(self) -> None:
        completed = self.trainer.iter + 1
        if completed == self.trainer.max_iter or completed % self.period == 0:
            self.save()

    def save(self) -> None:
        if comm.is_main_process():
            completed = self.trainer.iter + 1
            step_count = completed if completed == self.trainer.max_iter else self.planned_steps
            content = io.BytesIO()  # writing to a file, torch hides a full disk behind an assertion
            state = self.trainer.state_dict() | {"step": completed, "step_count": step_count}
            torch.save(state, content)
            with replace_atomically(self.path) as temporary_path:
                temporary_path.write_bytes(content.getbuffer())


class ProgressHook(HookBase):
    """Reports each step. If `update` raises CancelledError, that step is checkpointed first."""

    def __init__(self, update: Callable[[int, int], None], checkpoints: CheckpointHook) -> None:
        self.update, self.checkpoints = update, checkpoints

    def after_step(self) -> None:
        try:
            self.update(self.trainer.iter + 1, self.trainer.max_iter)
        except CancelledError:
            self.checkpoints.save()
            raise


class EvaluationHook(HookBase):
    """Calls `evaluate` every `period` steps, and stores its scalars. The last step is skipped."""

    def __init__(self, period: int, evaluate: Callable[[], dict[str, float]]) -> None:
        self.period, self.evaluate = period, evaluate

    def after_step(self) -> None:
        completed = self.trainer.iter + 1
        if self.period and completed % self.period == 0 and completed < self.trainer.max_iter:
            self.trainer.model.eval()
            self.trainer.storage.put_scalars(**self.evaluate(), smoothing_hint=False)
            self.trainer.model.train()
