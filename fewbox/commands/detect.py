"""Detect objects in a directory of images, with the model of a run of `fewbox train`."""

import argparse
from pathlib import Path

from fewbox import api
from fewbox.commands.options import add_format_argument, add_reading_arguments, parse_decimal
from fewbox.commands.run_options import add_overrides_argument, add_run_arguments, get_run_options
from fewbox.commands.summary import format_duration, print_summary


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        nargs="?",
        type=Path,
        metavar="FILE",
        help="only the images that these annotations, or these lines, name (default: all in DIR)",
    )
    parser.add_argument("--model", required=True, type=Path, metavar="RUN", help="of fewbox train")
    add_reading_arguments(parser)
    add_run_arguments(parser)
    parser.add_argument(
        "--min-score",
        type=parse_decimal,
        metavar="0..1",
        help="the score threshold (default: chosen on the validation split)",
    )
    add_format_argument(parser, default="csv")
    add_overrides_argument(parser)


def run(args: argparse.Namespace) -> int:
    options = get_run_options(args)
    summary = api.detect(args.model, file=args.file, min_score=args.min_score, **options)
    duration = format_duration(summary["detecting"]["seconds"])
    line = (
        f"Found {summary['made_boxes']:,} objects with a score of {summary['confident_score']:g} "
        f"or more in {summary['images']:,} images, in {duration}."
    )
    print_summary(summary, args.out, [line], dataset="Those objects", boxes="All scores, for eval")
    return 0
