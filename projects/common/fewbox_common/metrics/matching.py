"""How each metric matches the boxes of one class in one image.

A matcher takes (D, 4) predictions by descending score, (G, 4) ground truth boxes and (G,) crowd
flags. It returns (T, D) outcomes, for its T thresholds of IoU.
"""

from collections.abc import Iterator

import numpy as np

from fewbox_common.geometry import compute_areas, compute_iou

FALSE_POSITIVE, TRUE_POSITIVE, IGNORED = 0, 1, 2
COCO_THRESHOLDS = np.linspace(0.5, 0.95, 10)
ILSVRC_TOLERANCE = 10  # pixels
CHUNK_SIZE = 256  # predictions per IoU matrix


def match_coco(predictions: np.ndarray, truth: np.ndarray, is_crowd: np.ndarray) -> np.ndarray:
    # Reversed, since pycocotools takes the last of two equally good true boxes.
    truth, is_crowd = truth[::-1], is_crowd[::-1]
    thresholds = COCO_THRESHOLDS[:, None].repeat(len(truth), 1)
    return _match_greedily(
        _iter_iou_rows(predictions, truth, is_crowd), len(predictions), thresholds, is_crowd
    )


def match_ilsvrc(predictions: np.ndarray, truth: np.ndarray, is_crowd: np.ndarray) -> np.ndarray:
    """The threshold is lower for a small true box."""
    padded = compute_areas(truth + np.array([0, 0, ILSVRC_TOLERANCE, ILSVRC_TOLERANCE]))
    ratios = np.divide(compute_areas(truth), padded, out=np.ones(len(truth)), where=padded > 0)
    return _match_greedily(
        _iter_iou_rows(predictions, truth), len(predictions), ratios.clip(max=0.5)[None], is_crowd
    )


def match_voc(predictions: np.ndarray, truth: np.ndarray, is_crowd: np.ndarray) -> np.ndarray:
    """A prediction is a false positive if its highest-IoU ground truth box is already matched."""
    outcomes = np.full((1, len(predictions)), FALSE_POSITIVE, np.int8)
    matched = set()
    for index, ious in _iter_iou_rows(predictions, truth):
        best = ious.argmax()
        if ious[best] >= 0.5 and best not in matched:
            outcomes[0, index] = IGNORED if is_crowd[best] else TRUE_POSITIVE
            if not is_crowd[best]:
                matched.add(best)
    return outcomes


def _match_greedily(
    rows: Iterator[tuple[int, np.ndarray]], count: int, thresholds: np.ndarray, is_crowd: np.ndarray
) -> np.ndarray:
    """Match each prediction to the unmatched box of highest IoU. `thresholds` is (T, G)."""
    outcomes = np.full((len(thresholds), count), FALSE_POSITIVE, np.int8)
    is_unmatched = np.tile(~is_crowd, (len(thresholds), 1))
    lowest = thresholds.min(0)
    for index, ious in rows:
        candidates = np.flatnonzero((ious >= lowest) & (ious > 0))
        if len(candidates):
            passes = ious[candidates] >= thresholds[:, candidates]
            candidate_ious = ious[candidates] * (passes & is_unmatched[:, candidates])
            is_matched = candidate_ious.any(1)
            is_unmatched[is_matched, candidates[candidate_ious.argmax(1)[is_matched]]] = False
            outcomes[(passes & is_crowd[candidates]).any(1), index] = IGNORED
            outcomes[is_matched, index] = TRUE_POSITIVE
    return outcomes


def _iter_iou_rows(
    predictions: np.ndarray, truth: np.ndarray, is_region: np.ndarray | bool = False
) -> Iterator[tuple[int, np.ndarray]]:
    for start in range(0, len(predictions), CHUNK_SIZE):
        yield from enumerate(
            compute_iou(predictions[start : start + CHUNK_SIZE, None], truth, is_region), start
        )
