import json
import os
from pathlib import Path
from typing import Any

from fewbox_common.errors import UserError


class Journal:
    """An append-only file of JSON lines. An interruption loses at most the last entry."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def read_entries(self, byte_count: int | None = None) -> list[Any]:
        """Return the entries in the first `byte_count` bytes, without a truncated last line."""
        content = self.path.read_bytes()[:byte_count] if self.path.is_file() else b""
        entries = []
        for index, line in enumerate(content.split(b"\n")[:-1], 1):
            try:
                entries += [json.loads(line)] if line.strip() else []
            except ValueError:
                raise UserError(
                    f"{self.path}: line {index} is corrupt. Delete it and those after it."
                ) from None
        return entries

    def append_entry(self, entry: Any, sync: bool = False) -> None:
        """With `sync`, the entry survives a power failure."""
        with self.path.open("a+b") as file:
            file.seek(max(0, file.tell() - 1))
            if file.read() not in (b"", b"\n"):
                file.truncate(self.path.read_bytes().rfind(b"\n") + 1)
            file.write(json.dumps(entry).encode() + b"\n")
            file.flush()
            if sync:
                os.fsync(file.fileno())
