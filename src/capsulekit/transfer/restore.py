"""`restore`: closes a gap in the ledger, by merging what is missing into the store in use or by doing without it."""

from collections.abc import Iterator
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
    if file:
        restored = merge_store(context, file, f"Merged {file}.")
        restored.warnings.extend(explained(context, gap) for gap in [gap_in(context)] if gap)
    elif gap := gap_in(context):
        restored = _fill(context, gap, afresh=afresh)
        _accept(context)
    else:
        restored = Restored([], {}, [])
    snapshots.take_if_due(context.db, context.paths, in_a_hurry=False)
    return restored


def merge_store(context: Context, path: Path, *steps: str) -> Restored:
    with _scratch(context) as copy:
        snapshots.copy(path, copy.path, checked=True)
        return _merge(context, copy, list(steps), [])


def fill_gap_after_import(context: Context) -> list[str]:
    """The export stands for a store that is gone, and the copies add what came after it. Returns warnings."""
    gap = gap_in(context)
    warnings = _merge_copies(context).warnings if gap and gap.cause is Cause.VANISHED else []
    if gap and gap.cause in (Cause.VANISHED, Cause.REPLACED):
        _accept(context)
    return warnings


def _fill(context: Context, gap: Gap, *, afresh: bool) -> Restored:
    if afresh and gap.cause is not Cause.UNAPPROVED:
        return Restored([f"Going on with {context.db.place} as it is. Earlier actions may run again."], {}, [])
    if gap.cause is Cause.VANISHED:
        return _merge_copies(context)
    if gap.cause is Cause.LEFT_IN_SQLITE:
        return merge_store(context, Path(gap.place), f"Copied {gap.place} to the server. That file is no longer used.")
    raise LedgerIncomplete(f"there is no copy to restore. {explained(context, gap)}")


def _merge_copies(context: Context) -> Restored:
    """The latest sound snapshot, brought up to date from the journal."""
    safe = context.paths.safe
    about = journal.read_about(safe) if safe else None
    if safe is None or about is None:  # another process has restored it meanwhile
        return Restored([], {}, [])
    steps, warnings = ["Restored the ledger, the notes and the written memories from the journal."], []
    with _scratch(context) as copy:
        for snapshot in snapshots.of_store(safe, about.born):
            try:
                snapshots.copy(snapshot, copy.path, checked=True)
            except StoreError as error:
                warnings.append(f"a snapshot was passed over: {error}")
            else:
                steps.append(f"Restored all else as of {stamp(snapshot.stat().st_mtime)}, from {snapshot}.")
                break
        else:
            warnings.append("there is no snapshot, so transcripts and what was distilled from them are not restored.")
        warnings.append(
            f"an action is missing only if it ran where {safe} could not be written, as in a sandbox, and no hook or "
            "wake came after it. Record any such with `capsule ledger done KEY`."
        )
        with copy.writing():
            journal.replay(safe, copy)
        return _merge(context, copy, steps, warnings)


def _merge(context: Context, copy: SQLite, steps: list[str], warnings: list[str]) -> Restored:
    lines = enumerate(export(copy), 1)
    header_line, _ = next(lines)
    imported = merge_export(context, lines, header_line, may_leave_out=True)
    return Restored(steps, imported.new, [*warnings, *imported.warnings])


@contextmanager
def _scratch(context: Context) -> Iterator[SQLite]:
    cache = make_private_folder(context.paths.cache)
    with TemporaryDirectory(dir=cache) as name, closing(SQLite(Path(name, "copy.db"))) as store:
        yield store


def _accept(context: Context) -> None:
    """The store in use is the whole truth from now on."""
    journal.discard(context.paths)
    mark_acted_on(context)
    journal.keep(context.db, context.paths)
