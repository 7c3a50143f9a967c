"""Parsing the names and numbers in users' files. An invalid value raises ValueError."""

import re
import reprlib
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

MAX_MAGNITUDE = 1e9
INVALID_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
FORMULA = re.compile(r"'*([=+\-@\t\r]|NA$)")
FLAGS: dict[str | float, bool] = dict.fromkeys((1, "true", "yes", "y", "x", "present"), True)
FLAGS |= dict.fromkeys((0, -1, "", "false", "no", "n", "absent"), False)


def validate_text(value: str) -> str:
    if INVALID_IN_XML.search(value):
        raise ValueError(f"{reprlib.repr(value)} contains a control character. Remove it.")
    return value


@lru_cache(maxsize=4096, typed=True)
def parse_class_name(value: str | int) -> str:
    if not isinstance(value, str | int) or not str(value).strip():
        raise ValueError(f"{reprlib.repr(value)} is not a class name. Give the class a name.")
    return validate_text(unicodedata.normalize("NFC", " ".join(str(value).split())))


def escape_formula(cell: str) -> str:
    """Prevent a spreadsheet from evaluating `cell`, and NA from reading as a missing value."""
    return f"'{cell}" if FORMULA.match(cell) else cell


@lru_cache(maxsize=4096)
def unescape_formula(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell


def parse_id(value: Any) -> int | str | None:
    """Parse an id, so that 7, 7.0 and "7" are equal."""
    if value is None or type(value) is int:
        return value
    string = validate_text(str(value).strip())
    integer = re.fullmatch(r"(0|[1-9][0-9]{0,17})(\.0+)?", string)
    return int(integer[1]) if integer else string or None


def parse_number(value: Any) -> float:
    try:
        result = float(value)
    except TypeError, ValueError:
        text = "an empty value" if value in (None, "") else reprlib.repr(value)
        raise ValueError(f"{text} is not a number. Correct it or remove the entry.") from None
    if not -MAX_MAGNITUDE < result < MAX_MAGNITUDE:
        text = "NaN" if result != result else str(result)
        raise ValueError(f"{text} is not a usable number. Correct it or remove the entry.")
    return result


def parse_numbers(values: Iterable[Any], count: int) -> list[float]:
    result = list(map(parse_number, values))
    if len(result) != count or isinstance(values, str):
        raise ValueError(f"{reprlib.repr(values)} is not {count} numbers. Correct it.")
    return result


@lru_cache(maxsize=256)
def parse_flag(cell: str) -> bool | None:
    """Return None if `cell` is neither true nor false."""
    try:
        return FLAGS.get(float(cell.replace(",", ".")))
    except ValueError:
        return FLAGS.get(cell.strip().lower())


def is_true(value: Any) -> bool:
    return bool(value and parse_flag(str(value)))
