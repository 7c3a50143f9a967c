"""A run's log file."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

# Set by the command line and by worker processes. A library call leaves logging to its host.
OWNS_LOGGING = ContextVar("owns_logging", default=False)


class _LogFileHandler(logging.FileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """A full disk is reported once, by the next write of a result."""


@contextmanager
def redirect_logging(path: Path) -> Iterator[None]:
    """If fewbox owns the process, send the libraries' messages and warnings only to `path`."""
    path.touch()
    if not OWNS_LOGGING.get():
        yield
        return
    handler = _LogFileHandler(path, encoding="utf-8")
    handler.setFormatter(logging.Formatter("%(asctime)s %(name)s: %(message)s"))
    root, hub = logging.getLogger(), logging.getLogger("huggingface_hub")
    previous = root.handlers, hub.handlers, root.level
    root.handlers, hub.handlers = [handler], []
    root.setLevel(logging.INFO)
    logging.captureWarnings(True)
    try:
        yield
    finally:
        logging.captureWarnings(False)
        root.handlers, hub.handlers, level = previous
        root.setLevel(level)
        with suppress(OSError):
            handler.close()
