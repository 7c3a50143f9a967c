"""The directory of a run: its files, its lock, and when a new run may replace its results."""

import errno
import hashlib
import json
import os
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from fewbox.storage.staging import (
    UNDO_LOG,
    check_outputs,
    delete_path,
    find_unused_name,
    roll_back_swap,
    swap_outputs,
)
from fewbox_common.errors import UserError
from fewbox_common.files import write_json

STATE_VERSION = 2  # version 1 has no "version" key
STATE, SUMMARY, SNAPSHOT, LOG = "run.json", "summary.json", "review.json", "log.txt"
EXPORT, JOURNAL, FEATURE_CACHE = "export", "labelled.jsonl", "feature_cache"
LABELLER = "labeller"  # a run of `label` nested in a run of `train`
RUN_STAGING, REVIEW_STAGING = ".pending", ".review"
EDITABLE = ("boxes.json", "dataset.json", EXPORT)
RESULTS = (*EDITABLE, SUMMARY, "report.html", "model", "config.yaml", "metrics.json", LOG, SNAPSHOT)
TEMPORARY = ("checkpoints", FEATURE_CACHE, JOURNAL)  # only in an unfinished run
OWNED = (STATE, *RESULTS, *TEMPORARY, RUN_STAGING, REVIEW_STAGING)
PARTIAL_FILES = f".{'[0-9a-f]' * 32}.part"  # left by a kill during `replace_atomically`


class RunIdentity(NamedTuple):
    fingerprint: str  # of the inputs and the settings
    revision: str  # of the corrections; a new one may replace the run without --overwrite
    revises_version_1: bool = False  # the fingerprints of version 1 cannot be recomputed


class RunDirectory:
    """fewbox replaces only OWNED names, and only in a directory that STATE marks as a run.

    The first run in a directory trains there. A replacement trains in RUN_STAGING, so that the
    earlier run stays intact until `commit`.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.state = self._read_state()

    @property
    def is_used(self) -> bool:
        """Whether a run has started. A directory that only awaits its first boxes is unused."""
        return bool(self.state.get("fingerprint"))

    def holds_run(self, identity: RunIdentity) -> bool:
        return (self.state.get("fingerprint"), self.state.get("revision")) == identity[:2]

    def update_state(self, **values: Any) -> None:
        self.state.update(values)
        write_json(self.path / STATE, self.state, indent=2)

    def check_plan(
        self, inputs: Collection[Path], conflict: str | None = None, overwrite: bool = False
    ) -> None:
        """Refuse unless every OWNED path may be replaced."""
        paths = [self.path / name for name in OWNED]
        check_outputs(paths, inputs, conflict, overwrite)
        if not self.state and (names := [path.name for path in paths if os.path.lexists(path)]):
            raise UserError(
                f"{self.path} is not a fewbox run, and its {', '.join(names)} would be "
                "replaced. Choose a new directory for --out."
            )

    def recover(self) -> RunDirectory:
        """Roll back a swap that a kill interrupted, so that the earlier results are complete."""
        if self.path.name in (LABELLER, "model"):
            RunDirectory(self.path.parent).recover()
        if any((self.path / name / UNDO_LOG).exists() for name in (RUN_STAGING, REVIEW_STAGING)):
            with self.lock():
                pass
        return RunDirectory(self.path)

    @contextmanager
    def lock(self) -> Iterator[None]:
        try:
            with FileLock(self.path / ".lock", timeout=0):
                for name in (RUN_STAGING, REVIEW_STAGING):
                    roll_back_swap(self.path / name)
                self.state = self._read_state()
                yield
        except Timeout:
            raise UserError(
                f"Another run, or `fewbox review`, is using {self.path}. Let it finish first."
            ) from None
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            raise UserError(
                f"The disk is full. Free space for {self.path}, and run the same command to resume."
            ) from error

    @contextmanager
    def claim(
        self,
        identity: RunIdentity,
        labeller_identity: RunIdentity | None,
        inputs: Collection[Path],
        overwrite: bool,
    ) -> Iterator[RunDirectory]:
        """Check the plan, and yield the directory in which to start or resume the run."""
        with self.lock(), ExitStack() as stack:
            labeller = RunDirectory(self.path / LABELLER).recover()
            if labeller_identity:
                labeller.check_plan(inputs)
            self.check_plan(inputs, self._find_conflict(identity), overwrite)
            is_replacement = self.is_used and (
                self.state["finished"] or not self.holds_run(identity)
            )
            if labeller_identity and labeller.is_used:
                if not labeller.holds_run(labeller_identity):
                    labeller.check_plan([], labeller._find_conflict(labeller_identity), overwrite)
                    is_replacement = True
                if is_replacement:
                    stack.enter_context(labeller.lock())
            if not self.state:
                self.update_state(fingerprint=None, finished=False)
            staging = RunDirectory(self.path / RUN_STAGING)
            if not (is_replacement and staging.holds_run(identity)):
                delete_path(staging.path / STATE)  # first, so that a partial one never resumes
                delete_path(staging.path)
                staging.state = {}
            work = staging if is_replacement else self
            if not work.holds_run(identity):
                delete_path(self.path / FEATURE_CACHE)
                work.state = {"fingerprint": identity.fingerprint, "revision": identity.revision}
                work.update_state(version=STATE_VERSION, finished=False)
            for directory in (work.path, work.path / "model", work.path / "checkpoints"):
                for path in directory.glob(PARTIAL_FILES):
                    delete_path(path)
            yield work

    def commit(
        self,
        staging: Path,
        summary: dict[str, Any],
        state: dict[str, Any],
        merged: Collection[str] = (),
    ) -> list[str]:
        """Swap in the outputs in `staging`. Edited outputs are kept: returns a note for each.

        The staged outputs in `merged` already contain the user's edits.
        """
        prefixes = ["", f"{LABELLER}/"] if RunDirectory(staging / LABELLER).is_used else [""]
        stale = (*RESULTS, *TEMPORARY) if RunDirectory(staging).is_used else (EXPORT, *TEMPORARY)
        kept = {
            prefix + name: find_unused_name(self.path, prefix + name)
            for prefix in prefixes
            for name in RunDirectory(self.path / prefix).list_edited_outputs()
            if name not in merged
        }
        notes = [
            f"{self.path / name} may have been edited, and is kept as {self.path / new_name}"
            for name, new_name in kept.items()
        ]
        write_json(staging / SUMMARY, {**summary, "notes": summary["notes"] + notes}, indent=2)
        digests = {name: _compute_digest(staging / name) for name in EDITABLE if name not in merged}
        write_json(staging / STATE, {**state, "finished": True, "digests": digests}, indent=2)
        names = [prefix + name for prefix in prefixes for name in (*RESULTS, STATE)]
        added = dict.fromkeys(name for name in names if (staging / name).exists())
        swap_outputs(staging, added, [prefix + n for prefix in prefixes for n in stale], kept)
        self.state = self._read_state()
        return notes

    def list_edited_outputs(self) -> list[str]:
        """Version 1 recorded only the export's digest, so its other outputs count as edited."""
        digests = self.state.get("digests", {EXPORT: self.state.get(EXPORT)})
        existing = (name for name in EDITABLE if (self.path / name).exists())
        return [name for name in existing if _compute_digest(self.path / name) != digests.get(name)]

    def _find_conflict(self, identity: RunIdentity) -> str | None:
        if not self.is_used:
            return None
        is_same = self.state["fingerprint"] == identity.fingerprint
        is_revised = self.state.get("revision", "") != identity.revision
        if self.state["finished"]:
            is_same |= "version" not in self.state and identity.revises_version_1
            return None if is_same and is_revised else f"{self.path} holds a finished run"
        if "version" not in self.state:
            return f"{self.path} holds an unfinished run of an older fewbox, which cannot resume"
        return None if is_same else f"{self.path} holds a run with other inputs or settings"

    def _read_state(self) -> dict[str, Any]:
        try:
            state = json.loads((self.path / STATE).read_bytes())
        except FileNotFoundError, NotADirectoryError, ValueError:
            return {}
        is_valid = isinstance(state, dict) and {"fingerprint", "finished"} <= state.keys()
        return state if is_valid else {}


def require_unowned_path(out: Path) -> None:
    """Refuse `out` if it is, or is inside, a path that another run's replacement deletes."""
    for path in (resolved := out.resolve(), *resolved.parents):
        if path.name in {*OWNED} - {*EDITABLE} and RunDirectory(path.parent).state:
            raise UserError(f"{path} belongs to a run, which may delete it. Change --out.")


def _compute_digest(output: Path) -> str:
    digest = hashlib.sha256()
    for path in [output] if output.is_file() else sorted(output.rglob("[!.]*")):
        if path.is_file(follow_symlinks=False):
            digest.update(os.fsencode(path.relative_to(output)) + path.read_bytes())
    return digest.hexdigest()
