"""The ILSVRC metric of `fewbox eval` against the devkit's own results.

DATA holds annotations/, val.txt, blacklist.txt, predictions.txt and expected_ap.csv (wnid, ap).
"""

import argparse
import csv
from pathlib import Path

from harness import print_table

import fewbox

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("classes", type=Path, help="the devkit's map_det.txt")
    args = parser.parse_args()
    rows = csv.DictReader((args.data / "expected_ap.csv").read_text().splitlines())
    expected = {row["wnid"]: float(row["ap"]) for row in rows if row["ap"]}
    truth, boxes = args.data / "annotations", args.data / "predictions.txt"
    files = {"image_list": args.data / "val.txt", "blacklist": args.data / "blacklist.txt"}
    scores = fewbox.evaluate(truth, boxes, metric="ilsvrc", classes=args.classes, **files)
    actual = scores["per_class"]
    assert actual.keys() == expected.keys()
    difference = max(abs(actual[wnid] / 100 - ap) for wnid, ap in expected.items())
    print_table([{"Classes": len(actual), "Largest difference in AP, of 0 to 1": difference}])
