"""`redact`: masks a secret that is already stored, wherever it stands."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from capsulekit.config.context import Context
from capsulekit.config.paths import CAPSULE_FILE, HANDOFF_FILE, STORE_FILE
from capsulekit.errors import BadInput, LedgerIncomplete
from capsulekit.ledger.gaps import Cause, explained, gaps
from capsulekit.ledger.keys import masked_key
from capsulekit.memory.storing import fingerprint, index_again
from capsulekit.runner.upkeep import scrub
from capsulekit.store import backlog, digests, passages, side_stores, tables, wakes
from capsulekit.store.sqlite import SQLite
from capsulekit.store.tables import Columns
from capsulekit.system import faults
from capsulekit.system.worktrees import in_linked_worktrees
from capsulekit.text.redact import MASK, redact, within

_SHORTEST = 4

Clean = Callable[[str], str]


@dataclass(frozen=True)
class Redacted:
    changed: dict[str, int]  # how many records, by kind
    warnings: list[str]  # files that may still hold it


class _Place(NamedTuple):
    kind: str
    table: str
    key: tuple[str, ...]
    texts: tuple[str, ...]
    json: tuple[str, ...] = ()
    is_dropped: bool = False  # in place of being changed, since its text is part of its primary key


_PLACES = (
    _Place("message", "messages", ("id",), ("text", "speaker")),
    _Place("note", "notes", ("id",), ("text", "why")),
    _Place("action", "actions", ("key",), ("key", "detail")),
    _Place("action_event", "action_events", ("id",), ("key", "detail")),
    _Place("memory", "memories", ("id",), ("essence", "trajectory", "key"), ("context",)),
    _Place("tag", "tags", ("memory_id", "tag"), ("tag",), is_dropped=True),
    _Place("transcript", "transcripts", ("id",), ("title",), ("progress",)),
    _Place("handoff", "digests", ("agent", "session"), (), ("summary",)),
    _Place("session", "sessions", ("agent", "session"), ("branch", "head", "folder", "worktree")),
    _Place("reading", "readings", ("agent", "section"), (), ("reading",)),
    _Place("incident", "incidents", ("agent", "location", "lost"), ("lost", "fact", "place"), is_dropped=True),
    _Place("agent", "agents", ("agent",), ("failure",)),
    _Place("loop", "loops", ("id",), ("failure", "errors")),
    _Place("alert", "alerts", ("channel", "problem"), ("text",)),
    _Place("setting", "settings", ("name",), ("value",)),
)


def erase_secret(stores: Sequence[Context], secret: str | None) -> Redacted:
    """With no `secret`, all that today's rules take for one. It covers every agent."""
    clean = _cleaner(secret)
    changed = sum((_erase_from(context, clean) for context in stores), Counter[str]())
    unused = (path for context in stores for path in _unused(context))
    return Redacted(dict(changed), [f"{path} is not in use and was not changed. Delete it." for path in unused])


def _erase_from(context: Context, clean: Clean) -> Counter[str]:
    for gap in gaps(context):
        if gap.cause is Cause.VANISHED:
            raise LedgerIncomplete(f"nothing was changed, since the copies would keep it. {explained(context, gap)}")
    db, changed = context.db, Counter[str]()
    for place in _PLACES:
        for page in tables.pages(
            db, place.table, list(dict.fromkeys((*place.key, *place.texts, *place.json))), place.key
        ):
            for row in page:
                if _changes(place, row, clean):
                    with db.writing():
                        _rewrite(context, place, {name: row[name] for name in place.key}, clean)
                    changed[place.kind] += 1
    with db.writing():
        wakes.clear(db)
        digests.start_all_over(db)  # they hold words cut and lowered, and are made again from the messages
    _clean_files(context, clean)
    scrub(context)
    return changed


def _cleaner(secret: str | None) -> Clean:
    if secret is None:
        return redact
    if len(secret.strip()) < _SHORTEST or secret.strip().upper() in MASK:
        raise BadInput(f"give the whole secret, of {_SHORTEST} characters or more. Nothing was changed.")
    pattern = re.compile(r"\s+".join(map(re.escape, secret.split())), re.IGNORECASE)
    return lambda text: pattern.sub(MASK, text)


def _changes(place: _Place, row: Columns, clean: Clean) -> Columns:
    if place.table == "settings" and row["value"].startswith(("{", "[")):
        place = place._replace(texts=(), json=place.texts)
    new = {name: clean(row[name]) for name in place.texts if row[name]}
    if place.table in ("actions", "action_events") and new["key"] != row["key"]:
        new["key"] = row["key"] if MASK in row["key"] else masked_key(row["key"])  # which still stops a repeat
    for name in place.json:
        value = json.loads(row[name] or "null")
        if (cleaned := within(value, clean)) != value:
            new[name] = json.dumps(cleaned, ensure_ascii=False)
    return {name: value for name, value in new.items() if value != row[name]}


def _rewrite(context: Context, place: _Place, where: Columns, clean: Clean) -> None:
    """It reads the row again, since another writer may have changed it."""
    db = context.db
    row = {name: tables.find(db, place.table, name, where) for name in (*place.texts, *place.json)}
    if place.is_dropped:
        tables.delete(db, place.table, where)
    elif changes := _changes(place, row, clean):
        if "essence" in changes:
            changes["fingerprint"] = fingerprint(changes["essence"])
        tables.update(db, place.table, changes, where)
        if place.table == "messages":
            _index_message_again(context, where["id"])
        elif place.table == "memories":
            index_again(context, where["id"])


def _index_message_again(context: Context, message_id: int) -> None:
    db = context.db
    if passage := passages.first_of(db, message_id):
        assert passage.agent
        passages.remove(db, "message_id = ? AND memory_id IS NULL", message_id)
        backlog.take(db, passage.agent, backlog.Step.DISTIL, [message_id])
        backlog.add(db, passage.agent, backlog.Step.INDEX, [message_id])


def _clean_files(context: Context, clean: Clean) -> None:
    paths = context.paths
    folders = {
        paths.home,
        paths.main,
        paths.state,
        *in_linked_worktrees(paths.project),
        *paths.state.glob("agents/*"),
    }
    for folder in folders:
        generated = [folder / CAPSULE_FILE, folder / HANDOFF_FILE]
        copies = [copy for file in generated for copy in folder.glob(f"{file.name}.*.bak")]
        own = [folder / faults.LOG, folder / "noted.json"] if folder.is_relative_to(paths.state) else []
        for file in filter(Path.is_file, (*generated, *copies, *own)):
            text = file.read_text("utf-8", errors="replace")
            if (cleaned := clean(text)) == text:
                continue
            if file in generated:
                file.unlink()  # the next wake makes it anew
            else:
                file.write_text(cleaned, "utf-8")


def _unused(context: Context) -> Iterator[Path]:
    paths = context.paths
    yield from side_stores.in_worktrees(paths)
    yield from sorted(paths.state.glob(f"{side_stores.SET_ASIDE}/*/{STORE_FILE}"))
    if not isinstance(context.db, SQLite) and (paths.state / STORE_FILE).exists():
        yield paths.state / STORE_FILE
