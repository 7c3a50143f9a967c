"""The options that resolve ambiguities in annotation files."""

import codecs
import io
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Literal

from fewbox_common.errors import UserError

CHOICES = {
    "units": ("pixels", "fractions", "percent"),
    "exif": ("displayed", "stored"),
    "decimal": ("point", "comma"),
}


@dataclass(frozen=True)
class ReadOptions:
    default_class: str | None = None  # for objects whose file names no class
    class_field: str | None = None  # the column or VIA attribute with the class
    rename: Mapping[str, str] = field(default_factory=dict)
    ignore: Collection[str] = frozenset()
    units: Literal["pixels", "fractions", "percent"] | None = None  # of a plain table
    pixel_size: float | None = None  # a pixel's width in a table's calibrated units
    exif: Literal["displayed", "stored"] | None = None  # the frame of files that do not state it
    encoding: str = "utf-8-sig"  # of tables and text files
    skip_bad: bool = False
    ignore_columns: Collection[str] = frozenset()  # of tables, and shapes' attributes
    decimal: Literal["point", "comma"] | None = None  # where a table's numbers are ambiguous

    def __post_init__(self) -> None:
        for name in ("ignore", "ignore_columns"):  # a string is one name, not a collection
            value = getattr(self, name)
            object.__setattr__(self, name, frozenset([value] if isinstance(value, str) else value))
        for name, choices in CHOICES.items():
            if getattr(self, name) not in (None, *choices):
                raise UserError(f"--{name} is one of {', '.join(choices)}.")
        if self.pixel_size is not None and not 0 < self.pixel_size < math.inf:
            raise UserError(f"--pixel-size takes a number above 0, not {self.pixel_size:g}.")
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding)
        except LookupError:
            raise UserError(f"--encoding: there is no encoding {self.encoding!r}.") from None

    def decode_text(self, data: bytes) -> str:
        """A UTF-8 byte-order mark overrides `encoding`, which may be meant for another file."""
        return data.decode("utf-8-sig" if data.startswith(codecs.BOM_UTF8) else self.encoding)
