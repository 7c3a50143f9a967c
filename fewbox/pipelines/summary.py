"""The counts in a run's summary.json."""

import resource
import sys
from collections import Counter
from typing import Any

from fewbox_common.annotations import AnnotationSet, Origin

type Summary = dict[str, Any]


def count_objects(annotations: AnnotationSet) -> Summary:
    objects = [item for _, item in annotations.iter_objects()]
    counts = {
        f"{origin}_boxes": Counter(o.label for o in objects if o.box and o.origin is origin)
        for origin in Origin
    }
    scores = [item.score or 0 for item in objects if item.origin is Origin.PREDICTED]
    return {
        "images": len(annotations.images),
        **{key: count.total() for key, count in counts.items()},
        "mean_score": round(sum(scores) / len(scores), 4) if scores else None,
        "classes": {
            name: {key: count[name] for key, count in counts.items()}
            for name in annotations.classes
        },
    }


def measure_peak_memory_gb() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9, 2)
