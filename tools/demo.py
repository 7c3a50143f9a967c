"""Generate a few scenes, run `fewbox label` on them and score the result: demo.py DIRECTORY"""

import shlex
import sys
from pathlib import Path

from fewbox.cli import main
from fewbox_common.formats.coco import read_coco
from fewbox_common.metrics.overlap import compute_ious_by_id
from fewbox_common.synthetic.scenes import write_task

BOXED_COUNT, CLICKED_COUNT = 15, 40
MINUTES = "1.5"


def run_demo(directory: Path) -> int:
    write_task(directory, BOXED_COUNT, CLICKED_COUNT)
    run = directory / "run"
    files = [str(directory / name) for name in ("boxes.json", "points.json")]
    options = ["--images", str(directory / "images"), "--out", str(run), "--minutes", MINUTES]
    command = ["label", *files, *options, "--overwrite"]
    print(f"Drew {BOXED_COUNT} scenes with boxes and {CLICKED_COUNT} with clicks. Now running:")
    print(f"  fewbox {shlex.join(command)}\n", flush=True)
    if status := main(command):
        return status
    ious = compute_ious_by_id(
        read_coco(directory / "points_truth.json"), read_coco(run / "boxes.json")
    )
    print(
        f"\nAgainst the ground truth, which the run never saw: mean IoU {ious.mean():.0%}, with "
        f"{(ious >= 0.5).mean():.0%} above 0.5 and {(ious >= 0.75).mean():.0%} above 0.75."
    )
    print(f"Open {(run / 'report.html').resolve()}")
    return 0


if __name__ == "__main__":
    sys.exit(run_demo(Path(sys.argv[1])))
