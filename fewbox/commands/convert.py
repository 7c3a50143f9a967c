"""Write annotation files in another format."""

import argparse
from pathlib import Path

from fewbox import api
from fewbox.commands.options import add_input_arguments, create_read_options
from fewbox_common import formats


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input_arguments(parser)
    parser.add_argument("--to", required=True, choices=formats.OUTPUT_FORMATS)
    parser.add_argument(
        "--out",
        required=True,
        type=Path,
        metavar="PATH",
        help="a file, or a directory (always for yolo, voc and labelme)",
    )
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier output")


def run(args: argparse.Namespace) -> int:
    options = {"to": args.to, "out": args.out, "overwrite": args.overwrite}
    result = api.convert(args.files, args.images, **options, reading=create_read_options(args))
    for note in result["notes"]:
        print(note)
    paths, images = result["paths"], result["images"]
    print(f"Wrote {' and '.join(map(str, paths))} from {images:,} image{'s' * (images != 1)}.")
    return 0
