"""The precision and recall of region proposals."""

from collections.abc import Mapping

import numpy as np

from fewbox_common.geometry import compute_iou
from fewbox_common.metrics.tables import BoxTable, group_rows

COUNTS = (10, 20, 50, 100, 200, 300)


def compute_proposal_metrics(
    truth: BoxTable, proposals: Mapping[int, np.ndarray]
) -> dict[str, float]:
    """Precision and recall in percent at IoU 0.5, for each image's first `count` proposals.

    Only images with ground truth count. Many proposals may match one object.
    """
    truth = truth[truth.values == 0]
    totals = np.zeros((len(COUNTS), 3))
    for image, rows in group_rows(truth.images):
        is_match = (
            compute_iou(proposals.get(image, np.zeros((0, 4)))[:, None], truth.boxes[rows]) >= 0.5
        )
        for total, count in zip(totals, COUNTS, strict=True):
            first = is_match[:count]
            total += np.array([len(first), first.any(1).sum(), first.any(0).sum()])
    proposal_counts, match_counts, recalled_counts = totals.T
    fractions = {
        "precision": match_counts / proposal_counts.clip(min=1),
        "recall": recalled_counts / max(1, len(truth)),
    }
    return {
        f"{name}@{count}": 100 * float(fraction)
        for name, row in fractions.items()
        for count, fraction in zip(COUNTS, row, strict=True)
    }
