"""Accept or correct a run's uncertain boxes in a browser, or draw the first ones."""

import argparse
import threading
from contextlib import suppress
from pathlib import Path

from fewbox_common.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="the --out of fewbox label")
    parser.add_argument("--images", type=Path, metavar="DIR", help="if the images have moved")
    parser.add_argument("--port", type=parse_port, default=0, help="default: any free one")
    parser.add_argument("--no-browser", action="store_true", help="only print the address")


def parse_port(text: str) -> int:
    if not 0 <= int(text) < 2**16:
        raise ValueError(text)
    return int(text)


def run(args: argparse.Namespace) -> int:
    import webbrowser  # these would slow down every other command

    from fewbox.pipelines.label_task import format_review_command
    from fewbox.server.http import ReviewServer
    from fewbox.server.session import Session
    from fewbox.storage.run_directory import LABELLER, SNAPSHOT, RunDirectory

    directory = RunDirectory(args.run).recover()
    if directory.is_used and not directory.state["finished"]:
        raise UserError(f"{args.run} is not finished. Run its command to the end first.")
    if directory.is_used and not (args.run / SNAPSHOT).exists():
        nested = RunDirectory(args.run / LABELLER)
        hint = f" For its clicks: {format_review_command(nested.path)}" if nested.is_used else ""
        raise UserError(f"{args.run} is not a run of `fewbox label`.{hint}")
    if not (directory.state and (args.run / SNAPSHOT).exists()):
        raise UserError(
            f"{args.run} holds nothing to review. Begin with `fewbox label FILE... --images DIR "
            f"--out {args.run}`, even if you have only clicks."
        )
    with directory.lock():
        session = Session(directory, args.images)
        session.publish()  # in case the last review was killed
        with ReviewServer(session, args.port) as server, suppress(KeyboardInterrupt):
            print(f"Review at {server.url}\nEvery edit is saved at once.", end=" ")
            print("To end, press Finish there or Ctrl-C here.", flush=True)
            if not args.no_browser:
                threading.Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
            server.serve_forever(poll_interval=0.1)
        session.publish()
    print(f"\nBoxes saved in {session.corrections.journal.path}: {len(session.corrections):,}.")
    if len(session.corrections):
        is_nested = args.run.name == LABELLER and RunDirectory(args.run.parent).is_used
        hint = f"run your `fewbox {'train' if is_nested else 'label'}` command again"
        if directory.is_used and not (is_nested or directory.state["facts"]["learning"]):
            hint = f"add {args.run / 'dataset.json'} to the files of a run without --model"
        print(f"To train on them, {hint}.")
    return 0
