"""Arguments that several commands share."""

import argparse
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

from fewbox_common.errors import UserError
from fewbox_common.formats import OUTPUT_FORMATS
from fewbox_common.formats.options import CHOICES, ReadOptions
from fewbox_common.formats.values import parse_class_name


class StoreOnce(argparse.Action):
    """Refuses a second value, where argparse's default action keeps only the last."""

    previous: tuple[argparse.Namespace | None, Any] = (None, None)

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: Any = None) -> None:
        if self.previous[0] is namespace and self.previous[1] != values:
            message = f"given twice ({self.previous[1]} and {values}). Give it once."
            raise argparse.ArgumentError(self, message)
        self.previous = namespace, values
        setattr(namespace, self.dest, values)


def refuse_repeated_options(parser: argparse.ArgumentParser) -> None:
    """Make StoreOnce the default action of the arguments that are added from now on."""
    parser.register("action", None, StoreOnce)


def add_input_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", nargs="+", type=Path, metavar="FILE", help="annotation files, directories or zips"
    )
    add_reading_arguments(parser)


def add_reading_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--images", type=Path, metavar="DIR", help="the image directory")
    add = parser.add_argument_group("reading the files").add_argument
    add_name = partial(add, metavar="NAME", type=parse_class_name)
    add_list = partial(add_name, action="append", default=[])
    add_name("--class", dest="default_class", help="the class of objects whose file names none")
    add_name("--class-field", help="the column or VIA attribute with the class")
    add_list("--rename", metavar="OLD=NEW", type=parse_rename, help="rename a class; repeatable")
    add_list("--ignore", help="exclude a class or a tag; repeatable")
    add_list("--ignore-column", dest="ignore_columns", help="exclude a field; repeatable")
    add("--units", choices=CHOICES["units"], help="of coordinates that may be relative")
    add(
        "--pixel-size", type=parse_decimal, metavar="WIDTH", help="in a table's units; 1 for pixels"
    )
    add("--decimal", choices=CHOICES["decimal"], help="the decimal mark, where 1.234 is ambiguous")
    add("--exif", choices=CHOICES["exif"], help="the frame of coordinates on EXIF-rotated images")
    add("--encoding", default="utf-8-sig", help="of tables (default: UTF-8)")
    add("--skip-bad", action="store_true", help="skip invalid entries and images, and count them")


def add_format_argument(parser: argparse.ArgumentParser, default: str | None = None) -> None:
    description = default or "the one that the clicks came in, or else csv"
    parser.add_argument(
        "--format",
        choices=OUTPUT_FORMATS,
        default=default,
        help=f"also write this format (default: {description})",
    )


def require_images(args: argparse.Namespace) -> None:
    if args.images is None:
        raise UserError("Say where the images are, with --images DIR.")


def create_read_options(args: argparse.Namespace) -> ReadOptions:
    renames = dict(args.rename)
    if conflicts := [old for old, new in args.rename if renames[old] != new]:
        raise UserError(f"--rename gives {conflicts[0]} two new names. Give one.")
    values: dict[str, Any] = vars(args) | {"rename": renames}
    return ReadOptions(**{field.name: values[field.name] for field in fields(ReadOptions)})


def parse_rename(text: str) -> tuple[str, str]:
    old, _, new = text.rpartition("=")
    if not (old.strip() and new.strip()):
        raise argparse.ArgumentTypeError(f"'{text}' is not of the form OLD=NEW")
    return parse_class_name(old), parse_class_name(new)


def parse_decimal(text: str) -> float:
    return float(text.replace(",", "."))
