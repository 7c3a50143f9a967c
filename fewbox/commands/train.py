"""Train a detector on any mix of boxes, clicks and tags."""

import argparse
import shlex
from pathlib import Path

from fewbox import api
from fewbox.commands.options import add_format_argument, add_input_arguments, parse_rename
from fewbox.commands.run_options import add_run_arguments, add_training_arguments, get_run_options
from fewbox.commands.summary import describe_training, print_summary
from fewbox_common.metrics.estimate import describe_detector


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input_arguments(parser)
    add_run_arguments(parser)
    parser.add_argument(
        "--labeller",
        type=Path,
        metavar="RUN",
        help="box the clicks with the model of this run of `fewbox label`, or with one trained "
        "by this YAML config (default: train the default one)",
    )
    parser.add_argument(
        "--empty-is-background",
        action="store_true",
        help="a listed image with no objects and no tags is known to hold nothing",
    )
    parser.add_argument(
        "--hierarchy",
        metavar="wordnet|FILE",
        help="which classes are kinds of others: by WordNet, or by a table of parent,child",
    )
    parser.add_argument(
        "--sense",
        action="append",
        default=[],
        metavar="CLASS=SENSE",
        type=parse_rename,
        help="a class's sense in WordNet, such as cat=cat.n.01, or CLASS=none; may be repeated",
    )
    add_format_argument(parser)
    add_training_arguments(parser)


def run(args: argparse.Namespace) -> int:
    options = {name: vars(args)[name] for name in ("labeller", "empty_is_background", "hierarchy")}
    summary = api.train(args.files, senses=dict(args.sense), **options, **get_run_options(args))
    lines = []
    if labeller := summary["labeller"]:
        review = shlex.join(["fewbox", "review", str(args.out / "labeller")])
        lines.append(f"Boxed {labeller['made_boxes']:,} clicks. To correct them: {review}")
    lines += describe_training(summary, "images", "images")
    lines.append(describe_detector(summary["estimate"]))
    tagged, empty = summary["tagged_images"], summary["empty_images"]
    if tagged["resolved"] or tagged["unresolved"]:
        lines.append(
            f"Tagged images that got their boxes: {tagged['resolved']:,}. "
            f"Unresolved, and left out of dataset.json: {tagged['unresolved']:,}."
        )
    if empty["background"]:
        lines.append(f"Empty images used as background: {empty['background']:,}.")
    if empty["unused"]:
        lines.append(
            f"Images that are only listed, and were left out: {empty['unused']:,}. "
            "If they hold nothing, add --empty-is-background --overwrite."
        )
    print_summary(summary, args.out, lines, dataset="All boxes")
    command = ["--model", args.out, "--images", args.images, "--out", args.out / "detections"]
    print(f"  To use it:            fewbox detect {shlex.join(map(str, command))}")
    return 0
