"""`restore`: closes the gaps of the ledger, by merging what is missing into the store in use or by doing without it."""

import shutil
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from capsulekit.config.context import Context
from capsulekit.errors import BadInput, CapsuleError, LedgerIncomplete, StoreError
from capsulekit.ledger.gaps import Cause, Gap, explained, gaps, mark_acted_on
from capsulekit.store import journal, side_stores, snapshots
from capsulekit.store.sqlite import SQLite
from capsulekit.system.clock import iso, stamp
from capsulekit.system.files import make_private_folder
from capsulekit.transfer.export import export
from capsulekit.transfer.export_lines import merge_export

_MERGED_UNASKED_BYTES = 2**24  # a wake has time for a worktree's store up to this size


@dataclass(frozen=True)
class Restored:
    steps: list[str]  # what was done, in sentences; none if nothing was missing
    new: dict[str, int]  # by type of record
    warnings: list[str]


def restore(context: Context, file: Path | None, *, afresh: bool) -> Restored:
    if file and afresh:
        raise BadInput("give a file or --afresh, not both: the one takes data in, and the other does without it.")
    if file and not file.is_file():
        raise BadInput(f"{file} is not a file. Name a snapshot or a store.db, or name nothing.")
    work = _Restoring(context)
    if file:
        work.take_file(file)
        work.steps.append(f"Merged {file}.")
        work.warnings += [explained(context, gap) for gap in gaps(context)]
    else:
        for gap in gaps(context):
            if afresh:
                work.waive(gap)
            else:
                work.fill(gap)
    snapshots.take_if_due(context, in_a_hurry=False)
    return Restored(work.steps, dict(work.new), work.warnings)


def merge_small_worktree_stores(context: Context) -> None:
    """Before `git worktree remove` can delete them. One that cannot be merged stays a gap, which wake reports."""
    for path in side_stores.in_worktrees(context.paths):
        with suppress(CapsuleError, OSError):
            if path.stat().st_size <= _MERGED_UNASKED_BYTES:
                _Restoring(context).fill(Gap(Cause.IN_A_WORKTREE, str(path)))


def fill_gaps_after_import(context: Context) -> list[str]:
    """The export stands for a store that is gone, and the copies add what came after it. Returns warnings."""
    work = _Restoring(context)
    for gap in gaps(context):
        if gap.cause is Cause.VANISHED:
            work.take_journal()
        if gap.cause in (Cause.VANISHED, Cause.REPLACED):
            _accept(context)
    return work.warnings


class _Restoring:
    def __init__(self, context: Context) -> None:
        self._context = context
        self.steps: list[str] = []
        self.new: Counter[str] = Counter()
        self.warnings: list[str] = []

    def fill(self, gap: Gap) -> None:
        if gap.cause is Cause.VANISHED:
            self.take_journal()
            _accept(self._context)
        elif gap.cause is Cause.LEFT_IN_SQLITE:
            self.take_file(Path(gap.place))
            _accept(self._context)
            self.steps.append(f"Copied {gap.place} to the server. That file is no longer used.")
        elif gap.cause is Cause.IN_A_WORKTREE:
            self.take_file(Path(gap.place))
            self.steps.append(f"Merged {gap.place}, and moved that file to {self._set_aside(Path(gap.place))}.")
        else:
            raise LedgerIncomplete(f"there is no copy to restore. {explained(self._context, gap)}")

    def waive(self, gap: Gap) -> None:
        if gap.cause is Cause.IN_A_WORKTREE:
            self.steps.append(f"Moved {gap.place} to {self._set_aside(Path(gap.place))}, without merging it.")
        else:
            _accept(self._context)
            self.steps.append(f"Going on with {self._context.db.place} as it is. Earlier actions may run again.")

    def take_file(self, path: Path) -> None:
        with self._scratch() as (folder, copy):
            side_stores.copy(path, folder)
            self._merge(copy)

    def take_journal(self) -> None:
        safe = self._context.paths.safe
        about = journal.read_about(safe) if safe else None
        if safe is None or about is None:  # another process has restored it meanwhile
            return
        with self._scratch() as (folder, copy):
            snapshot = self._first_sound(snapshots.of_store(safe, about.born), folder)
            with copy.writing():
                journal.replay_actions(safe, copy)
                journal.replay_notes(safe, copy)
            self._merge(copy)
        self.steps.append("Restored the ledger, and the rules, priority and open steps, from the journal.")
        if snapshot:
            self.steps.append(f"Restored all else as of {stamp(snapshot.stat().st_mtime)}, from {snapshot}.")
        else:
            self.warnings.append("there is no snapshot, so memories, transcripts and other notes are not restored.")
        self.warnings.append(
            f"an action is missing only if it ran where {safe} could not be written, as in a sandbox, and no hook or "
            "wake came after it. Record any such with `capsule ledger done KEY`."
        )

    def _first_sound(self, candidates: list[Path], folder: Path) -> Path | None:
        for snapshot in candidates:
            try:
                side_stores.copy(snapshot, folder)
            except StoreError as error:
                self.warnings.append(f"a snapshot was passed over: {error}")
            else:
                return snapshot
        return None

    def _merge(self, copy: SQLite) -> None:
        lines = enumerate(export(copy), 1)
        header_line, _ = next(lines)
        imported = merge_export(self._context, lines, header_line, may_leave_out=True)
        self.new.update(imported.new)
        self.warnings += imported.warnings

    @contextmanager
    def _scratch(self) -> Iterator[tuple[Path, SQLite]]:
        cache = make_private_folder(self._context.paths.cache)
        with TemporaryDirectory(dir=cache) as name, closing(SQLite(Path(name))) as store:
            yield Path(name), store

    def _set_aside(self, store: Path) -> Path:
        name = f"{store.parent.parent.name}-{iso(time.time()).replace(':', '')}"
        folder = make_private_folder(self._context.paths.state / side_stores.SET_ASIDE)
        folder = Path(mkdtemp(prefix=f"{name}-", dir=folder))
        for file in sorted(store.parent.glob(f"{store.name}*")):
            shutil.move(file, folder)
        return folder


def _accept(context: Context) -> None:
    """The store in use is the whole truth from now on."""
    journal.discard(context.paths)
    mark_acted_on(context)
    journal.keep(context, with_notes=True)
