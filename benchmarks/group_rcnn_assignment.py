"""Group R-CNN's ablation of instance assignment, at small scale. With --out, a rerun resumes.

DATA/tasks holds boxes.json, val_points.json and val_truth.json.
"""

from collections.abc import Iterator
from pathlib import Path

from harness import Arguments, Row, create_parser, print_table, read_scores, run_train_net

CONFIG = Path("GroupRCNN/configs/variants/small_R_18.yaml")
FILES = {"TRAIN": "boxes.json", "TEST": "val_points.json", "TRUTH": "val_truth.json"}
NAIVE = {"DETACH": False, "PROJECTIONS": 0, "RELATIVE_COORDINATES": False, "CONVOLUTION": "none"}
MODELS = {"vanilla": {**NAIVE, "INSTANCE_ASSIGNMENT": False}, "naive": NAIVE, "full": {}}


def measure_models(args: Arguments) -> Iterator[Row]:
    datasets = {f"DATASETS.{key}": [str(args.tasks / name)] for key, name in FILES.items()}
    for name, switches in MODELS.items():
        heads = {f"MODEL.GROUP_HEADS.{key}": value for key, value in switches.items()}
        run_train_net(args, name, CONFIG, {**datasets, **heads})
        scores = read_scores(args, name, "val_points")["bbox"]
        yield {"Assignment": name, **{key: scores[key] for key in ("AP", "AP50", "AP75")}}


if __name__ == "__main__":
    print_table(measure_models(create_parser(__doc__).parse_args(namespace=Arguments())))
