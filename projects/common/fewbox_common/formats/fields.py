"""The fields of an object that could change the result, in tables and in tools' files alike."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

from fewbox_common.annotations import Object, Origin
from fewbox_common.formats.values import is_true, parse_number

UNITS = {
    "pixels": "px|pixels?",
    "percent": "%|pct|percent",
    "fractions": "norm|normali[sz]ed|rel|relative|fractions?",
    "deg": "°|deg|degrees",
    "rad": "rad|radians",
    "calibrated units": r"[µμunmc]?m|microns?|micromet\w+|inch\w*",
}
UNIT = "|".join(UNITS.values())
UNIT_SUFFIX = re.compile(rf"(?<=\w)(?:\s*[(\[]\s*|[\s_]+|(?=%))({UNIT})\s*[)\]]?$", re.I)
SCORE = "(score|conf|confidence|prob|probability|likelihood)s?"
ROLES = {  # patterns of normalized names
    "score": f"(det(ect(ion|or))?|pred(ict(ion|ed))?|b?box|class|model|yolo|confidence)?{SCORE}",
    "rating": f".*({SCORE}|certainty)|(score|confidence|probability).+",  # such as lesion_score
    "crowd": "(is)?(crowd|difficult|groupof|ignored?)",
    "present": "(is)?(present|presence|exists|visible|valid|detected|keep|included?)",
    "absent": "(is)?(absent|outside|deleted|rejected|excluded?|negative)",
    "plane": "z|positionz|(z?slice|plane)(id|number|index)?",
    "frame": "frame(id|number|index)?|t|timepoint|imagenumber",
    "angle": "(b?box|rotation)?angle|rot(ation)?|theta",
    "origin": "origin",
    "source": "source",
    "annotator": "annotator|labell?er|rater|observer|user(name)?",
    "predicted": "(is)?(predicted|prediction|pseudolabel)",
}
MARK_ROLES = ("crowd", "origin", "source", "annotator", "predicted")
MODEL_SOURCES = {"made", "model", "predicted", "prediction", "auto", "machine", "robot"}
ORIGINS = {origin.value: origin for origin in Origin}
NUMBER = re.compile(r"\s*-?\d*[.,]?\d+(e[-+]?\d+)?\s*%?", re.I)
FRACTION = re.compile(r"0?[.,]\d*[1-9]\d*")
IGNORE_HINT = "If it means something else, give --ignore-column"


@lru_cache(maxsize=4096)
def normalize_field_name(heading: str) -> str:
    """Return a column's or attribute's name without its case, spaces, punctuation and unit."""
    name = UNIT_SUFFIX.sub("", unicodedata.normalize("NFKC", " ".join(heading.split())))
    return re.sub(r"[(\[].*|[\W_]", "", name.casefold())


def get_unit(heading: str) -> str:
    """Return the key in UNITS of the unit that ends `heading`, or an empty string."""
    match = UNIT_SUFFIX.search(unicodedata.normalize("NFKC", " ".join(heading.split())))
    return next((u for u in UNITS if match and re.fullmatch(UNITS[u], match[1], re.I)), "")


@lru_cache(maxsize=4096)
def get_role(heading: str) -> str:
    """Return the key in ROLES of a column or attribute, or an empty string."""
    return next((r for r in ROLES if re.fullmatch(ROLES[r], normalize_field_name(heading))), "")


def is_score(role: str, value: Any) -> bool:
    """Return whether `value` is a model's score, and not a word or a person's rating."""
    pattern = {"score": NUMBER, "rating": FRACTION}.get(role)
    return bool(pattern and pattern.fullmatch(str(value)))


def format_marks(item: Object) -> dict[str, Any]:
    """Return the fields that distinguish predictions and crowd boxes in an exported file."""
    origin = None if item.origin is Origin.ANNOTATED and item.score is None else item.origin.value
    score = None if item.score is None else round(float(item.score), 6)
    fields = {"origin": origin, "score": score, "crowd": item.crowd or None}
    return {name: value for name, value in fields.items() if value is not None}


def parse_marks(
    values: Iterable[tuple[str, Any]],
    has_model_scores: bool = False,
    parse_score: Callable[[str], float] = parse_number,
) -> dict[str, Any]:
    """Return the `Object` attributes for (role, value) pairs of a score and of MARK_ROLES.

    A score of 1 marks a person's box, unless the file `has_model_scores`: then it was rounded.
    """
    marks: dict[str, Any] = {}
    for role, value in values:
        if value is None or not (text := str(value).lower()):
            continue
        if role == "score":
            marks["score"] = score = parse_score(text.removesuffix("%"))
            if has_model_scores or score != 1:
                marks.setdefault("origin", Origin.PREDICTED)
        elif role == "crowd":
            marks |= {"crowd": True} if is_true(value) else {}
        elif role in ("origin", "source") and text in ORIGINS:
            marks["origin"] = ORIGINS[text]
        elif text in MODEL_SOURCES or (role == "predicted" and is_true(value)):
            marks.setdefault("origin", Origin.PREDICTED)
    return marks
