"""What every train_net.py does around its project's own training and evaluation."""

import argparse
import logging
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from detectron2.config import CfgNode
from detectron2.data import DatasetCatalog
from detectron2.engine import default_argument_parser, default_setup
from detectron2.utils import comm
from detectron2.utils.logger import setup_logger

from fewbox_common.config.loading import TRAINING_KEY, load_config
from fewbox_common.config.project import Project
from fewbox_common.data.catalog import register_files
from fewbox_common.engine.processes import run_in_processes
from fewbox_common.engine.saved_model import MODEL_DIRECTORY, ModelBundle, load_model
from fewbox_common.engine.schedule import CHECKPOINT_DIRECTORY, Evaluate
from fewbox_common.errors import UserError
from fewbox_common.files import write_json
from fewbox_common.memory import keep_freed_memory

USER_ERROR_STATUS = 2

type Train = Callable[[CfgNode, Evaluate], ModelBundle]
# From the config, the model, a data set's name and the path for its boxes, to metrics by group.
type EvaluateDataset = Callable[
    [CfgNode, ModelBundle, str, Path], Mapping[str, Mapping[str, float]]
]

logger = logging.getLogger(__name__)


def run_script(project: Project, train: Train, evaluate: EvaluateDataset) -> None:
    """Parse detectron2's usual flags, then train or load a model, and evaluate DATASETS.TEST."""
    args = default_argument_parser().parse_args()
    with exit_on_user_error():
        cfg = load_config(project, Path(args.config_file) if args.config_file else None, args.opts)
        if (args.eval_only or cfg.TEST.EVAL_PERIOD) and not cfg.DATASETS.TEST:
            raise UserError("There is nothing to evaluate. Name a data set in DATASETS.TEST.")
        output = Path(cfg.OUTPUT_DIR)
        can_resume = any(output.glob(f"{CHECKPOINT_DIRECTORY}/*.pt"))
        if (output / MODEL_DIRECTORY).exists() and not (can_resume or args.eval_only):
            raise UserError(f"{output} holds a model, and no checkpoint. Change OUTPUT_DIR.")
        if can_resume and not (args.resume or args.eval_only):
            raise UserError(f"{output} holds an earlier run. Add --resume, or change OUTPUT_DIR.")
        work = partial(_run_process, project, train, evaluate, cfg, args)
        run_in_processes(work, args, cfg.MODEL.DEVICE)


@contextmanager
def exit_on_user_error() -> Iterator[None]:
    try:
        yield
    except (UserError, OSError) as error:
        print(error, file=sys.stderr)
        sys.exit(USER_ERROR_STATUS)


def _run_process(
    project: Project,
    train: Train,
    evaluate: EvaluateDataset,
    cfg: CfgNode,
    args: argparse.Namespace,
) -> None:
    keep_freed_memory()
    setup_cfg = cfg.clone()
    if args.eval_only:  # default_setup would replace the trained model's config.yaml
        setup_cfg.OUTPUT_DIR = str(Path(cfg.OUTPUT_DIR, "inference"))
    default_setup(setup_cfg, args)
    for package in ("fewbox_common", "group_rcnn", "csrfcn"):
        setup_logger(setup_cfg.OUTPUT_DIR, comm.get_rank(), name=package)
    logging.getLogger("timm").setLevel(logging.WARNING)
    _register_named_files(cfg)
    evaluate_all = partial(_evaluate_datasets, evaluate, cfg)
    evaluate_all(
        _load_saved_model(project, cfg, args) if args.eval_only else train(cfg, evaluate_all)
    )


def _load_saved_model(project: Project, cfg: CfgNode, args: argparse.Namespace) -> ModelBundle:
    """Load the model in MODEL.WEIGHTS or else OUTPUT_DIR, with the command line's overrides."""
    pairs = zip(args.opts[::2], args.opts[1::2], strict=True)
    overrides = [word for pair in pairs if not TRAINING_KEY.search(pair[0]) for word in pair]
    overrides += ["MODEL.DEVICE", cfg.MODEL.DEVICE, "MODEL.PRECISION", cfg.MODEL.PRECISION]
    path = Path(cfg.MODEL.WEIGHTS or cfg.OUTPUT_DIR)
    return load_model(project, path, overrides, cfg.MODEL.META_ARCHITECTURE)


def _evaluate_datasets(
    evaluate: EvaluateDataset, cfg: CfgNode, bundle: ModelBundle
) -> dict[str, float]:
    """Write each data set's boxes.json and scores.json, and return all metrics by a flat name."""
    scalars, stems = dict[str, float](), [Path(name).stem for name in cfg.DATASETS.TEST]
    for name, stem in zip(cfg.DATASETS.TEST, stems, strict=True):
        short_name = stem if stems.count(stem) == 1 else re.sub(r"\W+", "_", name).strip("_")
        directory = Path(cfg.OUTPUT_DIR, "inference", short_name)
        if scores := evaluate(cfg, bundle, name, directory / "boxes.json"):
            write_json(directory / "scores.json", scores, indent=2)
        elif comm.is_main_process():
            (directory / "scores.json").unlink(missing_ok=True)
        for group, values in scores.items():
            line = "  ".join(f"{key} {round(value, 1)}" for key, value in values.items())
            logger.info(f"{name}, {group}: {line}")
            scalars |= {f"{short_name}/{group}/{key}": value for key, value in values.items()}
    return scalars


def _register_named_files(cfg: CfgNode) -> None:
    for name in (*cfg.DATASETS.TRAIN, *cfg.DATASETS.TEST, *cfg.DATASETS.TRUTH):
        if name in DatasetCatalog:
            continue
        if not (cfg.DATASETS.IMAGES and Path(name).exists()):
            raise UserError(
                f"No data set is registered as {name!r}. To use an annotation file, give its path, "
                "and the directory of its images as DATASETS.IMAGES."
            )
        register_files(name, [Path(name)], Path(cfg.DATASETS.IMAGES))
