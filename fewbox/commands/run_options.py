"""Arguments of the commands that write a run directory."""

import argparse
from pathlib import Path
from typing import Any

from fewbox.api.arguments import TrainingOptions
from fewbox.commands.options import create_read_options, parse_decimal, require_images
from fewbox_common.errors import UserError

KEYWORDS = {*TrainingOptions.__optional_keys__, "images", "out", "format"}


def add_run_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", required=True, type=Path, metavar="RUN", help="output directory")
    parser.add_argument("--overwrite", action="store_true", help="replace the results in RUN")
    parser.add_argument("--device", help="cpu, cuda or cuda:N (default: a GPU if there is one)")
    add = parser.add_argument_group("several GPUs, or several processes on a CPU").add_argument
    add("--num-gpus", type=int, default=1, metavar="N", help="on each machine")
    add("--num-machines", type=int, default=1, metavar="N", help="which all see the same RUN")
    add("--machine-rank", type=int, default=0, metavar="N", help="this machine's, from 0")
    add("--dist-url", default="auto", metavar="URL", help="tcp://HOST:PORT of machine 0")


def add_training_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--minutes", type=parse_decimal, metavar="N", help="train for at most this long"
    )
    parser.add_argument("--seed", type=int, help="default: 0")
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--preset", metavar="NAME", help="a config that comes with fewbox")
    group.add_argument("--config", type=Path, metavar="YAML", help="a config file of your own")
    add_overrides_argument(parser)


def add_overrides_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--opts", nargs=argparse.REMAINDER, default=[], help="KEY VALUE pairs of config; put last"
    )


def get_run_options(args: argparse.Namespace) -> dict[str, Any]:
    """Return the Python call's keyword arguments for the options that runs share."""
    require_images(args)
    options = {name: value for name, value in vars(args).items() if name in KEYWORDS}
    if len(args.opts) % 2:
        raise UserError(f"Config overrides come in pairs, KEY VALUE: {' '.join(args.opts)}")
    opts = dict(zip(args.opts[::2], args.opts[1::2], strict=True))
    return {**options, "opts": opts, "reading": create_read_options(args)}
