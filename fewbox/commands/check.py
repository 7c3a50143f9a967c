"""Count what annotation files hold, and list every problem in them."""

import argparse
import json
from typing import Any

from fewbox import api
from fewbox.commands.options import add_input_arguments, create_read_options
from fewbox_common.diagnostics import escape_unprintable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def run(args: argparse.Namespace) -> int:
    result = api.check(args.files, args.images, reading=create_read_options(args))
    if args.json:
        print(json.dumps(result, indent=2))
    else:
        print("\n".join(format_result(result) + result["advice"]))
        if not args.images:
            print("Give --images to check the image files too.")
    return 0 if result["ok"] else 2


def format_result(result: dict[str, Any]) -> list[str]:
    from fewbox.api.files import KINDS

    formats = ", ".join(f"{count:,} {name}" for name, count in result["formats"].items())
    rows = [(escape_unprintable(name), counts) for name, counts in result["classes"].items()]
    rows.append(("all", result))
    width = max(len("class"), *(len(name) for name, _ in rows))
    lines = [f"Files: {formats or 'none'}. Images: {result['images']:,}.", ""]
    lines.append("class".ljust(width) + "".join(f"{k.replace('_', ' '):>11}" for k in KINDS))
    lines += [name.ljust(width) + "".join(f"{row[k]:>11,}" for k in KINDS) for name, row in rows]
    for title in ("notes", "problems"):
        if result[title]:
            lines += ["", f"{title.capitalize()}:", *(f"  {line}" for line in result[title])]
    return lines if result["problems"] else [*lines, "", "No problems."]
