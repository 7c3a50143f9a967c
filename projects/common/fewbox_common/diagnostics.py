"""The diagnostics of reading and validation: problems stop a run, notes go into its summary."""

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum

from fewbox_common.errors import UserError

MAX_MESSAGES_PER_KIND = 20
MAX_MESSAGE_LENGTH = 1000


class Problem(StrEnum):
    FILE = "unreadable files"
    ENTRY = "unreadable entries"
    AMBIGUOUS = "ambiguous files"
    CLASS_NAME = "near-duplicate class names"
    MISSING_IMAGE = "missing images"
    BAD_IMAGE = "unreadable images"
    SIZE = "images of another size than recorded"
    EMPTY_BOX = "boxes of no size"
    OUTSIDE = "objects outside their image"


# These concern one entry or image, which can be skipped.
SKIPPABLE = set(Problem) - {Problem.FILE, Problem.AMBIGUOUS, Problem.CLASS_NAME}


@dataclass
class MessageLog:
    """Messages by kind. Each kind is capped separately, so that a frequent one hides no other."""

    totals: Counter[str] = field(default_factory=Counter)
    messages: dict[str, list[str]] = field(default_factory=dict)

    def add_message(self, kind: str, message: str) -> None:
        self.totals[kind] += 1
        if self.totals[kind] <= MAX_MESSAGES_PER_KIND:
            self.messages.setdefault(kind, []).append(message)

    def format_lines(self) -> list[str]:
        lines = []
        for kind, messages in self.messages.items():
            lines += messages
            if omitted_count := self.totals[kind] - len(messages):
                lines.append(f"... and {omitted_count:,} more of this kind ({kind})")
        return lines


@dataclass
class Diagnostics:
    skip_bad: bool = False
    counts: Counter[str] = field(default_factory=Counter)
    warnings: list[str] = field(default_factory=list)  # probable errors that do not stop a run
    used_options: set[str] = field(default_factory=set)  # fields of ReadOptions that took effect
    _notes: MessageLog = field(default_factory=MessageLog)
    _problems: MessageLog = field(default_factory=MessageLog)

    def add_count(self, description: str, times: int = 1) -> None:
        """Count items that were skipped or repaired."""
        if times:
            self.counts[description] += times

    def add_note(self, kind: str, message: str) -> None:
        """Record a note about one file, image or option, which `message` names."""
        self._notes.add_message(kind, escape_unprintable(message))

    def add_warning(self, message: str) -> None:
        self.warnings.append(escape_unprintable(message))

    def add_problem(self, kind: str, message: str) -> None:
        """Record a problem, or a note if `skip_bad` applies to `kind`."""
        if self.skip_bad and kind in SKIPPABLE:
            self.add_count(f"{kind} left out by --skip-bad")
            self.add_note(kind, f"Skipped {message}")
        else:
            self._problems.add_message(kind, escape_unprintable(message))

    @property
    def notes(self) -> list[str]:
        return self.count_lines + self.warnings

    @property
    def count_lines(self) -> list[str]:
        """The notes without the warnings."""
        counts = [f"{escape_unprintable(text)}: {times:,}" for text, times in self.counts.items()]
        return counts + self._notes.format_lines()

    @property
    def problem_count(self) -> int:
        return self._problems.totals.total()

    @property
    def problems(self) -> list[str]:
        return self._problems.format_lines()

    @property
    def hints(self) -> list[str]:
        skippable = self._problems.totals.keys() & SKIPPABLE
        return ["--skip-bad leaves out bad entries and images, and goes on."] if skippable else []

    def raise_problems(self, with_hints: bool = False) -> None:
        """`with_advice` is for commands that take --skip-bad."""
        if total := self.problem_count:
            heading = [f"{total:,} problems in the input:"] if total > 1 else []
            raise UserError("\n  ".join(heading + self.problems + self.hints * with_hints))


def escape_unprintable(text: str) -> str:
    """Truncate `text` and escape its control characters, so that a terminal can print it."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text[:MAX_MESSAGE_LENGTH])
