"""`restore`: closes a gap in the ledger, by merging what is missing into the store in use or by doing without it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from capsulekit.config.context import Context
from capsulekit.errors import BadInput, LedgerIncomplete, StoreError
from capsulekit.ledger.gaps import Cause, Gap, explained, gap_in, mark_acted_on
from capsulekit.store import journal, snapshots
from capsulekit.store.sqlite import SQLite
from capsulekit.system.clock import stamp
from capsulekit.system.files import make_private_folder
from capsulekit.transfer.export import export
from capsulekit.transfer.merge import merge_export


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
        work.warnings += [explained(context, gap)] if (gap := gap_in(context)) else []
    elif (gap := gap_in(context)) and afresh and gap.cause is not Cause.UNAPPROVED:
        _accept(context)
        work.steps.append(f"Going on with {context.db.place} as it is. Earlier actions may run again.")
    elif gap:
        work.fill(gap)
    snapshots.take_if_due(context.db, context.paths, in_a_hurry=False)
    return Restored(work.steps, dict(work.new), work.warnings)


def merge_stores(context: Context, paths: Sequence[Path]) -> None:
    for path in paths:
        _Restoring(context).take_file(path)


def fill_gap_after_import(context: Context) -> list[str]:
    """The export stands for a store that is gone, and the copies add what came after it. Returns warnings."""
    work, gap = _Restoring(context), gap_in(context)
    if gap and gap.cause is Cause.VANISHED:
        work.take_journal()
    if gap and gap.cause in (Cause.VANISHED, Cause.REPLACED):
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
        else:
            raise LedgerIncomplete(f"there is no copy to restore. {explained(self._context, gap)}")

    def take_file(self, path: Path) -> None:
        with self._scratch() as copy:
            snapshots.copy(path, copy.path)
            self._merge(copy)

    def take_journal(self) -> None:
        safe = self._context.paths.safe
        about = journal.read_about(safe) if safe else None
        if safe is None or about is None:  # another process has restored it meanwhile
            return
        with self._scratch() as copy:
            snapshot = self._first_sound(snapshots.of_store(safe, about.born), copy.path)
            with copy.writing():
                journal.replay(safe, copy)
            self._merge(copy)
        self.steps.append("Restored the ledger, the notes and the written memories from the journal.")
        if snapshot:
            self.steps.append(f"Restored all else as of {stamp(snapshot.stat().st_mtime)}, from {snapshot}.")
        else:
            self.warnings.append(
                "there is no snapshot, so transcripts and what was distilled from them are not restored."
            )
        self.warnings.append(
            f"an action is missing only if it ran where {safe} could not be written, as in a sandbox, and no hook or "
            "wake came after it. Record any such with `capsule ledger done KEY`."
        )

    def _first_sound(self, candidates: list[Path], scratch: Path) -> Path | None:
        for snapshot in candidates:
            try:
                snapshots.copy(snapshot, scratch)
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
    def _scratch(self) -> Iterator[SQLite]:
        cache = make_private_folder(self._context.paths.cache)
        with TemporaryDirectory(dir=cache) as name, closing(SQLite(Path(name, "copy.db"))) as store:
            yield store


def _accept(context: Context) -> None:
    """The store in use is the whole truth from now on."""
    journal.discard(context.paths)
    mark_acted_on(context)
    journal.keep(context.db, context.paths)
