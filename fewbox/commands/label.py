"""Train on the boxes, then give every click its box."""

import argparse
import shlex
from pathlib import Path

from fewbox import api
from fewbox.commands.options import add_format_argument, add_input_arguments
from fewbox.commands.run_options import add_run_arguments, add_training_arguments, get_run_options
from fewbox.commands.summary import describe_training, format_duration, print_summary
from fewbox_common.metrics.estimate import describe_estimate


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input_arguments(parser)
    add_run_arguments(parser)
    parser.add_argument("--model", type=Path, metavar="RUN", help="only label, with RUN's model")
    add_format_argument(parser)
    add_training_arguments(parser)


def run(args: argparse.Namespace) -> int:
    summary = api.label(args.files, model=args.model, **get_run_options(args))
    lines = describe_training(summary, "images_boxed", "boxed images")
    lines.append(describe_estimate(summary["estimate"], is_earlier=not summary["learning"]))
    if summary["corrected_boxes"]:
        lines.append(f"Kept your {summary['corrected_boxes']:,} reviewed boxes unchanged.")
    duration = format_duration(summary["labelling"]["seconds"])
    lines.append(f"Predicted {summary['made_boxes']:,} boxes in {duration}.")
    print_summary(summary, args.out, lines, boxes="Predicted boxes", dataset="With your boxes")
    if summary["made_boxes"]:
        print(f"  To correct them:      fewbox review {shlex.quote(str(args.out))}")
    return 0
