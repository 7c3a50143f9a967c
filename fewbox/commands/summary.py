"""The text that `label`, `train` and `detect` print when they finish."""

from pathlib import Path
from typing import Any


def print_summary(summary: dict[str, Any], run: Path, lines: list[str], **files: str) -> None:
    """Print the notes, then `lines`, then the outputs. `files` describes the JSON files by stem."""
    outputs = {"Report": "report.html"} | {title: f"{stem}.json" for stem, title in files.items()}
    outputs |= {"For your tool": "export"} if summary["exported"] else {}
    print(*(f"Note: {note}" for note in summary["notes"]), *lines, sep="\n")
    print(*(f"  {title + ':':<22}{run / name}" for title, name in outputs.items()), sep="\n")


def describe_training(summary: dict[str, Any], count_key: str, unit: str) -> list[str]:
    if not (training := summary["learning"]):
        return []
    seen, total = training["images_seen"], training[count_key]
    lines = [
        f"Trained on {seen:,}{f' of {total:,}' if seen < total else ''} {unit} in "
        f"{format_duration(training['seconds'])} ({summary['device']}, {summary['precision']})."
    ]
    if training["cut_short"]:
        lines.append(f"--minutes shortened the schedule to {training['steps']:,} steps.")
    return lines


def format_duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 100 else f"{seconds / 60:.1f} min"
