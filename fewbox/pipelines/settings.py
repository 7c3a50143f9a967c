"""The options of a run."""

import math
import time
from dataclasses import dataclass, field
from pathlib import Path

from fewbox_common.errors import UserError
from fewbox_common.progress import ProgressCallback


@dataclass
class Settings:
    overwrite: bool = False
    preset: str | None = None
    config: Path | None = None
    overrides: list[str] = field(default_factory=list)  # KEY, VALUE, KEY, VALUE...
    minutes: float | None = None
    num_gpus: int = 1  # per machine; without GPUs, the number of processes
    num_machines: int = 1
    machine_rank: int = 0
    dist_url: str = "auto"
    progress: ProgressCallback | bool = True
    start_time: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        if self.preset and self.config:
            raise UserError("Give --preset or --config, not both.")
        if self.minutes is not None and not 0 < self.minutes < math.inf:
            raise UserError(f"--minutes takes a number above 0, not {self.minutes:g}.")
        if min(self.num_gpus, self.num_machines) < 1:
            raise UserError("--num-gpus and --num-machines start at 1. For no GPU: --device cpu")
        if not 0 <= self.machine_rank < self.num_machines:
            raise UserError(f"--machine-rank must be from 0 to {self.num_machines - 1}.")
        if callable(self.progress) and self.num_gpus * self.num_machines > 1:
            raise UserError("progress= takes a function only in one process. Give True or False.")
        for key in self.overrides[::2]:
            if key.startswith(("DATASETS.", "OUTPUT_DIR")):
                raise UserError(f"{key} is only for train_net.py. Give files, --images and --out.")
        self.seconds = 60 * self.minutes if self.minutes else math.inf

    def find_config(self, presets_directory: Path, has_gpu: bool) -> Path:
        """Return the user's config, or the preset. A GPU prefers NAME_gpu.yaml."""
        if self.config:
            return self.config
        presets = {path.stem: path for path in presets_directory.glob("*.yaml")}
        name = self.preset or "default"
        if name not in presets:
            choices = ", ".join(sorted(presets))
            raise UserError(f"There is no preset {name!r}. Choose from: {choices}.")
        return presets.get(f"{name}_gpu" if has_gpu else name, presets[name])
