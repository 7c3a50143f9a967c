"""What the runs of `label`, `train` and `detect` have in common."""

import hashlib
import json
import logging
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from detectron2.config import CfgNode
from detectron2.utils import comm

from fewbox.pipelines.settings import Settings
from fewbox.pipelines.summary import Summary, measure_peak_memory_gb
from fewbox.pipelines.task import Task
from fewbox.storage.journal import Journal
from fewbox.storage.log import OWNS_LOGGING, redirect_logging
from fewbox.storage.run_directory import (
    JOURNAL,
    LOG,
    RUN_STAGING,
    SUMMARY,
    RunDirectory,
    RunIdentity,
)
from fewbox_common.annotations import Image
from fewbox_common.config.devices import resolve_device
from fewbox_common.config.loading import list_config_files, load_config, merge_config
from fewbox_common.config.project import Project
from fewbox_common.diagnostics import escape_unprintable
from fewbox_common.engine.processes import map_in_processes, run_in_processes, run_on_main
from fewbox_common.engine.saved_model import ModelBundle, list_model_files, load_model
from fewbox_common.errors import UserError
from fewbox_common.files import compute_file_digest, get_file_version
from fewbox_common.progress import PROGRESS, track_progress

if TYPE_CHECKING:  # only training pays for importing detectron2's trainer
    from fewbox_common.engine.schedule import TrainingResult

# The smaller of these is subtracted from a time limit, to save the model and delete the cache.
RESERVE_FRACTION, RESERVE_SECONDS = 0.1, 10


class Run:
    """Every process executes all steps of a run, and only the main process writes files."""

    project: ClassVar[Project]
    work: RunDirectory  # holds the checkpoints, the journal and the new model; set by `claim`

    def __init__(self, task: Task, settings: Settings, model: Path | None) -> None:
        self.task, self.settings, self.annotations = task, settings, task.annotations
        self.directory = RunDirectory(task.out)
        self.processed_count = 0  # of images, since this run last resumed
        self.loaded_model: ModelBundle | None = None
        if model:
            self.loaded_model = load_model(self.project, model, settings.overrides)
            self.cfg, self.input_paths = self.loaded_model.cfg, []
        else:
            has_gpu = self._select_device(settings) != "cpu"
            config = settings.find_config(self.project.presets_directory, has_gpu)
            self.cfg = load_config(self.project, config, settings.overrides)
            self.input_paths = list_config_files(config)
        if self.cfg.TEST.EVAL_PERIOD:
            raise UserError("TEST.EVAL_PERIOD is only for train_net.py, with DATASETS.TEST.")
        weights = model or self.cfg.MODEL.WEIGHTS
        model_files = list_model_files(Path(weights)) if weights else []
        self.model_digests = list(map(compute_file_digest, model_files))
        self.input_paths += model_files
        networks = [self.cfg.MODEL.get(name, {}) for name in ("TRUNK", "PIXEL_NET", "SAM")]
        directories = [Path(net["WEIGHTS"]).expanduser() for net in networks if net.get("WEIGHTS")]
        self.weight_files = [file for d in directories for file in sorted(d.glob("*.safetensors"))]
        self.input_paths += [*directories, *self.weight_files]
        self.cache_paths = [Path(self.cfg.CACHE.DIR).expanduser()] if self.cfg.CACHE.DIR else []

    @classmethod
    def launch(cls, task: Task, settings: Settings, model: Path | None) -> Summary:
        """Execute the run in as many processes as `settings` specifies."""
        work = partial(cls._execute_in_process, task, settings, model)
        run_in_processes(work, settings, cls._select_device(settings))
        return json.loads((task.out / SUMMARY).read_bytes())

    def execute(self) -> None:
        raise NotImplementedError

    def compute_identity(self, *dependencies: object) -> RunIdentity:
        """`dependencies` are any further values that affect the results."""
        cfg = self.cfg.clone()
        del cfg["CACHE"]  # it affects no result, and a full disk may force it to change
        versions = [get_file_version(file) for file in self.weight_files]
        process_count = 0 if self.loaded_model else comm.get_world_size()
        values = (cfg.dump(), self.settings.minutes, process_count, self.model_digests, versions)
        digest = hashlib.sha256(repr((values, self.task.fingerprint, dependencies)).encode())
        has_trained = bool(self.directory.state.get("facts", {}).get("learning"))
        revises_version_1 = self.task.revises_version_1 and has_trained != bool(self.loaded_model)
        return RunIdentity(digest.hexdigest(), self.task.revision, revises_version_1)

    @contextmanager
    def claim(self, identity: RunIdentity, labeller: RunIdentity | None = None) -> Iterator[None]:
        """Check the planned outputs, lock the run directory, and start or resume the run."""
        with ExitStack() as stack:

            def claim_directory() -> RunDirectory:
                inputs = [*self.task.list_input_paths(), *self.input_paths, *self.cache_paths]
                claim = self.directory.claim(identity, labeller, inputs, self.settings.overwrite)
                work = stack.enter_context(claim)
                stack.enter_context(redirect_logging(work.path / LOG))
                return work

            self.work = run_on_main(claim_directory)
            yield

    def train_or_restore(
        self, train: Callable[[CfgNode, float], dict[str, Any]], seconds: float
    ) -> ModelBundle:
        """Return the run's model. If it has none, `train` saves one and returns its metadata."""
        if "learning" not in self.work.state:
            start_time = time.monotonic()
            cfg = self.cfg.clone()
            cfg.OUTPUT_DIR = str(self.work.path)
            metadata = train(cfg, seconds - min(RESERVE_FRACTION * seconds, RESERVE_SECONDS))
            metadata["learning"]["seconds"] = round(time.monotonic() - start_time, 2)
            run_on_main(lambda: self.work.update_state(**metadata))
            self.work.state = run_on_main(lambda: self.work.state)
        # Continuing from the saved model makes a resumed run, and --model, give the same boxes.
        model = self.cfg.MODEL
        machine = ["MODEL.DEVICE", model.DEVICE, "MODEL.PRECISION", model.PRECISION]
        return load_model(self.project, self.work.path, machine)

    def adopt_model_classes(self, bundle: ModelBundle, keeps_own_ids: bool = False) -> None:
        """Order and number the classes as the model's training data did."""
        own, ids = self.annotations.classes, dict(bundle.class_ids)
        if keeps_own_ids and any(id is not None for id in own.values()):
            ids = {name: None if id in own.values() else id for name, id in ids.items()}
            ids |= {name: id for name, id in own.items() if name in ids and id is not None}
        classes = ids | {name: id for name, id in own.items() if ids.get(name) is None}
        known = [
            (name, id) for name, id in [*own.items(), *bundle.class_ids.items()] if id is not None
        ]
        if changed := [name for name, id in known if classes[name] != id]:
            source = "the file's" if keeps_own_ids else "the model's"
            note = f"class ids differ between the input and the model, and {source} are used: "
            self.task.inputs.notes.append(escape_unprintable(note + ", ".join(changed)))
        self.annotations.classes = classes

    def describe_training(self, result: TrainingResult) -> dict[str, Any]:
        boxed = self.annotations.select_objects(lambda item: item.is_example)
        return {
            "steps": result.step_count,
            "images_seen": result.image_count,
            "images_boxed": len(boxed.images),
            "cut_short": result.is_truncated,
        }

    def process_images(
        self, title: str, images: Sequence[Image], work: Callable[[Sequence[Image]], Iterable[Any]]
    ) -> Iterator[Any]:
        """Yield one entry per image: those in the journal, then those of `work` on the rest."""
        journal, is_main = Journal(self.work.path / JOURNAL), comm.is_main_process()
        entries = run_on_main(journal.read_entries)
        yield from entries
        if remaining := images[len(entries) :]:
            results = map_in_processes(work, remaining)
            for entry in track_progress(title, results, len(images), len(entries)):
                if is_main:
                    journal.append_entry(entry)
                yield entry
        self.processed_count = len(remaining)

    def describe_model(self, bundle: ModelBundle) -> dict[str, Any]:
        return {
            "device": bundle.cfg.MODEL.DEVICE,
            "precision": bundle.cfg.MODEL.PRECISION,
            "learning": self.work.state.get("learning"),
            "estimate": self.work.state.get("estimate"),
        }

    def commit(self, write: Callable[[Path], Summary], metadata: dict[str, Any]) -> None:
        """Call `write` on the staging directory, and swap its outputs into the run directory."""

        def write_and_commit() -> None:
            summary = write(staging := self.directory.path / RUN_STAGING)
            metadata["seconds"] = round(time.monotonic() - self.settings.start_time, 2)
            metadata["peak_memory_gb"] = measure_peak_memory_gb()
            self.directory.commit(
                staging, summary | metadata, self.work.state | {"facts": metadata}
            )

        run_on_main(write_and_commit)

    @classmethod
    def _execute_in_process(cls, task: Task, settings: Settings, model: Path | None) -> None:
        if comm.get_world_size() > 1:  # fewbox started this process
            OWNS_LOGGING.set(True)
            if not comm.is_main_process():
                logging.disable()
                logging.captureWarnings(True)
        with PROGRESS.set(comm.is_main_process() and settings.progress):
            cls(task, settings, model).execute()

    @classmethod
    def _select_device(cls, settings: Settings) -> str:
        cfg = cls.project.create_default_config()
        merge_config(cfg, settings.config, settings.overrides)
        resolve_device(cfg)
        return cfg.MODEL.DEVICE
