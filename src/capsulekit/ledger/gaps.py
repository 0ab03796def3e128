"""Signs that the store in use lacks part of the ledger. While one stands, no action is claimed."""

import json
from contextlib import suppress
from enum import Enum
from pathlib import Path
from typing import NamedTuple

from capsulekit.config.context import Context
from capsulekit.config.finding import rivals_of
from capsulekit.config.paths import STATE_FOLDER, URL_VARIABLE
from capsulekit.errors import CapsuleError, LedgerIncomplete
from capsulekit.store import actions, journal, snapshots, tables
from capsulekit.store.actions import ActionRow
from capsulekit.store.migrations import born
from capsulekit.store.sqlite import SQLite
from capsulekit.system.files import make_private_folder, replace
from capsulekit.system.owners import new_token


class Cause(Enum):
    """Each with its headline."""

    VANISHED = "THE STORE HAS VANISHED"
    LEFT_IN_SQLITE = "THE SQLITE STORE WAS LEFT BEHIND"
    REPLACED = "THE STORE HAS CHANGED"
    NO_URL = "THE STORE'S URL IS MISSING"
    UNAPPROVED = "THE STORE IS NOT APPROVED"


class Gap(NamedTuple):
    cause: Cause
    place: str  # where the missing part is, or was


class _ActedOn(NamedTuple):
    born: float
    place: str
    is_local: bool


def require_whole(context: Context) -> None:
    """Call it inside `writing`, before a claim."""
    if gap := gap_in(context):
        raise LedgerIncomplete(f"no action may run, since it might repeat one. {explained(context, gap)}")
    mark_acted_on(context)


def doubted(context: Context, key: str, row: ActionRow | None) -> ActionRow | None:
    """The key's row, put in doubt if another ledger of this project has later word of it. Call it inside `writing`."""
    for rival in rivals_of(context.paths):
        for file in filter(Path.is_file, (rival.store, *([rival.safe / journal.FILE] if rival.safe else ()))):
            acted = None if file == context.paths.store else snapshots.last_acted(file, key)
            if acted and (row is None or (row.state in ("released", "done") and acted > row.changed_at)):
                why, now = f"another ledger of this project, {file}, has it", context.db.now()
                doubt = ActionRow(key, "in_doubt", context.agent, now, why, new_token(), None, None, 0)
                return actions.change(context.db, row, doubt)
    return row


def mark_acted_on(context: Context) -> None:
    """From now on, any other store in this one's place is a gap."""
    db, before = context.db, _acted_on(context)
    if before and before.born == born(db):
        return
    is_local = isinstance(db, SQLite)
    with suppress(CapsuleError, OSError):  # a read-only folder can still use a server
        make_private_folder(context.paths.state)
        replace(_mark(context), json.dumps(_ActedOn(born(db), db.place, is_local)))
        if not is_local:
            journal.discard(context.paths)
        if context.paths.safe:  # which tells that the user works with this workspace
            context.paths.safe.mkdir(mode=0o700, parents=True, exist_ok=True)


def explained(context: Context, gap: Gap) -> str:
    if gap.cause is Cause.UNAPPROVED:
        return f"[store] in {gap.place} is not approved. The user has to read it, and run `capsule connect` there."
    restore, afresh = f"`{context.command('restore')}`", f"`{context.command('restore', '--afresh')}`"
    state = {
        Cause.VANISHED: f"The store {gap.place} was deleted or set back, as by `git clean`. {restore} brings it back.",
        Cause.LEFT_IN_SQLITE: f"Actions or rules are still in {gap.place}. {restore} moves them to the server.",
        Cause.REPLACED: (
            f"Earlier actions were recorded in another store, {gap.place}. Go back to that one, or `capsule import` "
            "an export of it."
        ),
        Cause.NO_URL: f"[store] names a workspace on a server, and no URL is given. Set {URL_VARIABLE} or [store] url.",
    }
    return f"{state[gap.cause]} If the user wants to do without what it holds, {afresh} says so."


def gap_in(context: Context) -> Gap | None:
    db, paths, before = context.db, context.paths, _acted_on(context)
    file, is_same = paths.store, before is not None and before.born == born(db)
    if "store" in context.unapproved or (paths.waiting and (paths.waiting.parent / STATE_FOLDER / "remote").exists()):
        return Gap(Cause.UNAPPROVED, str(paths.waiting or paths.config))
    if isinstance(db, SQLite):
        if journal.is_ahead(paths, db):
            return Gap(Cause.VANISHED, str(file))
        if before is None and context.names_a_server and not tables.last_id(db, "action_events"):
            return Gap(Cause.NO_URL, "")
    elif not is_same and (before is None or before.is_local):
        if file.is_file():
            return Gap(Cause.LEFT_IN_SQLITE, str(file)) if _knows_more(context, file) else None
        if journal.is_ahead(paths, None):
            return Gap(Cause.VANISHED, str(file))
    return Gap(Cause.REPLACED, before.place) if before and not is_same else None


def _knows_more(context: Context, path: Path) -> bool:
    try:
        return snapshots.knows_more(path, context.db)
    except CapsuleError:  # nobody knows what it holds; `restore` says what is wrong with it
        return True


def _acted_on(context: Context) -> _ActedOn | None:
    with suppress(FileNotFoundError, NotADirectoryError, ValueError, TypeError):  # it is written at the next claim
        return _ActedOn(*json.loads(_mark(context).read_bytes()))
    return None


def _mark(context: Context) -> Path:
    return context.paths.state / "acted-on.json"
