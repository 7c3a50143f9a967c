"""Reporting the progress of long stages, to a bar on standard error or to a caller's function."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

BAR_FORMAT = "{desc:<16}{percentage:3.0f}% |{bar:30}| {n_fmt}/{total_fmt}, {remaining} left"

type ProgressCallback = Callable[[str, int, int], object]  # stage, completed count, total count

# True draws bars, and False reports nothing.
PROGRESS: ContextVar[ProgressCallback | bool] = ContextVar("progress", default=True)


class CancelledError(Exception):
    """Raised by a progress callback to stop a run, which the same call then resumes."""


@contextmanager
def report_progress(
    stage: str, total: int, initial: int = 0
) -> Iterator[Callable[[int, int], None]]:
    """Yield a function to call with the completed and the total count."""
    from tqdm import tqdm  # slow to import, for the commands that report no progress

    callback = PROGRESS.get()
    interval = 0.2 if sys.stderr.isatty() else 20
    timing = {"mininterval": interval, "maxinterval": 3 * interval, "smoothing": 0.05}
    options = {"initial": initial, "bar_format": BAR_FORMAT, "disable": callback is not True}
    with tqdm(None, stage, total, **options, **timing) as bar:

        def update(completed: int, total: int) -> None:
            bar.total = total
            bar.update(completed - bar.n)
            if callable(callback):
                callback(stage, completed, total)

        yield update


def track_progress[T](stage: str, items: Iterable[T], total: int, initial: int = 0) -> Iterator[T]:
    """Yield `items`, and report each once the caller has processed it."""
    with report_progress(stage, total, initial) as update:
        for completed, item in enumerate(items, initial + 1):
            yield item
            update(completed, total)
