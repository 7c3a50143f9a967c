"""The `fewbox` command. Only this module tunes the process; the library does not."""

import argparse
import atexit
import os
import sys
import warnings
from collections.abc import Sequence

import fewbox
from fewbox.commands import check, convert, detect, evaluate, label, review, train
from fewbox.commands.options import refuse_repeated_options
from fewbox.storage.log import OWNS_LOGGING
from fewbox_common.errors import UserError
from fewbox_common.memory import keep_freed_memory

COMMANDS = {
    "label": label,
    "review": review,
    "train": train,
    "detect": detect,
    "eval": evaluate,
    "check": check,
    "convert": convert,
}


class VersionAction(argparse.Action):
    """Reads the package metadata only on request, since importing its reader is slow."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        print(f"fewbox {fewbox.__version__}")
        parser.exit()


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="fewbox", description="Draw a few boxes, click the rest, get boxes for everything."
    )
    parser.add_argument("--version", action=VersionAction, nargs=0, help="print the version")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, command in COMMANDS.items():
        subparser = commands.add_parser(name, help=command.__doc__, description=command.__doc__)
        refuse_repeated_options(subparser)
        command.add_arguments(subparser)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. Without `argv`, the process is expected to exit with the returned status."""
    args, status = build_parser().parse_args(argv), None

    def skip_interpreter_teardown() -> None:
        """Freeing torch's objects takes a second. The libraries' exit hooks have already run."""
        if status is not None and "torch" in sys.modules:
            sys.stdout.flush()
            os._exit(status)

    if argv is None:
        atexit.register(skip_interpreter_teardown)
    keep_freed_memory()
    warnings.filterwarnings("ignore", "Image size .* exceeds limit")  # Pillow refuses at our limit
    try:
        with OWNS_LOGGING.set(True):
            status = COMMANDS[args.command].run(args)
    except (UserError, OSError) as error:
        print(f"fewbox: {error}", file=sys.stderr)
        status = 2
    except KeyboardInterrupt:
        print("\nfewbox: interrupted. Run the same command to resume.", file=sys.stderr)
        status = 130
    return status
