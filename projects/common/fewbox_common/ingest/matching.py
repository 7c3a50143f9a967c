"""Geometric matching on one image: clicks to their boxes, and one file's objects to another's."""

import numpy as np

from fewbox_common.annotations import Object
from fewbox_common.geometry import compute_centers, compute_sizes

MAX_DENSE_PAIRS = 250_000  # above this, a k-d tree keeps the time linear
NEIGHBOR_COUNT = 16
CLASS_SPACING = 1e10  # on a third axis; greater than any distance within a class
MAX_CLICK_DISTANCE = 0.1  # as a fraction of the image's longer side
MAX_DISTANCE_RATIO = 0.4  # of the nearest click to the second nearest


def match_clicks(boxes: list[Object], clicks: list[Object]) -> list[tuple[Object, Object, float]]:
    """Pair as many boxes as possible with a click of their class inside, the most central first.

    Each pair has the click's offset: 0 at the box's center, and 1 on its edge.
    """
    # Sorted, so that ties do not depend on the order of the files.
    boxes = sorted(boxes, key=lambda item: item.box or ())
    clicks = sorted(clicks, key=lambda item: item.point or ())
    corners, points = np.array([i.box for i in boxes]), np.array([i.point for i in clicks])
    centers = compute_centers(corners)
    neighbors, distances = _find_neighbors(boxes, centers, clicks, points)
    offsets = abs(points[neighbors] - centers[:, None]) / compute_sizes(corners)[:, None]
    offsets = 2 * offsets.max(2)
    is_candidate = (offsets <= 1 + 1e-9) & (distances < np.inf)
    rows, columns, costs = is_candidate.nonzero()[0], neighbors[is_candidate], offsets[is_candidate]
    edges = _assign_edges(rows.tolist(), columns.tolist(), costs.tolist())
    return [(boxes[row], clicks[column], cost) for row, column, cost in edges]


def find_similar_objects(objects: list[Object], references: list[Object], side: int) -> np.ndarray:
    """Return whether each click or box center is much nearer to one reference than to others."""
    first, second = _compute_positions(objects), _compute_positions(references)
    distances = np.sort(_find_neighbors(objects, first, references, second)[1])
    limits = MAX_DISTANCE_RATIO * distances[:, 1:].min(1, initial=np.inf)
    spacing = (len(objects) + len(references)) ** -0.5
    radius = min(MAX_CLICK_DISTANCE, spacing / 2) * (side or second.max())
    return distances[:, 0] <= limits.clip(max=radius)


def _compute_positions(objects: list[Object]) -> np.ndarray:
    if objects[0].is_example:
        return compute_centers(np.array([item.box for item in objects]))
    return np.array([item.point for item in objects])


def _find_neighbors(
    queries: list[Object], query_points: np.ndarray, targets: list[Object], points: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return (queries, K) indices into `targets`, and distances: infinite between classes."""
    labels = sorted({item.label for item in queries + targets})
    heights = {label: CLASS_SPACING * index for index, label in enumerate(labels)}
    query_points = np.column_stack([query_points, [heights[item.label] for item in queries]])
    points = np.column_stack([points, [heights[item.label] for item in targets]])
    if len(queries) * len(targets) <= MAX_DENSE_PAIRS:
        distances = np.linalg.norm(query_points[:, None] - points, axis=2)
        indices = np.broadcast_to(np.arange(len(targets)), distances.shape)
    else:
        from scipy.spatial import KDTree  # slow to import

        ranks = range(1, min(NEIGHBOR_COUNT, len(targets)) + 1)
        distances, indices = KDTree(points).query(query_points, list(ranks))
    return indices, np.where(distances < CLASS_SPACING / 2, distances, np.inf)


def _assign_edges(
    rows: list[int], columns: list[int], costs: list[float]
) -> list[tuple[int, int, float]]:
    """Return the (row, column, cost) edges of a largest matching of low cost."""
    edges = sorted(zip(rows, columns, costs, strict=True), key=lambda edge: -edge[2])
    for side in (0, 1):
        cheapest = {edge[side]: edge for edge in edges}.values()
        if len({edge[1 - side] for edge in cheapest}) == len(cheapest):
            return list(cheapest)  # optimal, and SciPy is slow to import
    from scipy.sparse import block_array, csr_array, eye_array
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching

    # Weights are integers above 0. The identity blocks leave a row or a column unmatched, and
    # make the matrix square, which SciPy solves much faster.
    weights = csr_array((np.rint(1000 * np.array(costs)) + 1, (rows, columns)))
    row_penalties, column_penalties = (20_000 * eye_array(count) for count in weights.shape)
    graph = block_array([[weights, row_penalties], [column_penalties, weights.T]], format="csr")
    assigned = min_weight_full_bipartite_matching(graph)[1].tolist()
    return [edge for edge in edges if assigned[edge[0]] == edge[1]]
