"""Every place where text can rest: the tables of a store, the files beside it, and other stores. Erasing walks them."""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from capsulekit.config.context import Context, Opener
from capsulekit.config.finding import all_workspaces, named_paths
from capsulekit.config.paths import AUDIENCES, CAPSULE_FILE, CONFIG_FILE, HANDOFF_FILE, STATE_FOLDER, STORE_FILE
from capsulekit.errors import NoWorkspace
from capsulekit.ledger.keys import masked_key
from capsulekit.memory.writing import reword
from capsulekit.store import backlog, memories, passages, tables, wakes
from capsulekit.store.memories import MemoryRow
from capsulekit.store.settings import GIVEN_TO
from capsulekit.store.sqlite import SQLite
from capsulekit.store.tables import Columns
from capsulekit.system import faults
from capsulekit.system.files import remove
from capsulekit.system.worktrees import in_linked_worktrees
from capsulekit.text.redact import MASK, within
from capsulekit.wake.generated_files import keep_if_foreign
from capsulekit.wake.sections.troubles import LAST_KNOWN

Clean = Callable[[str], str]


class _Place(NamedTuple):
    kind: str
    table: str
    key: tuple[str, ...]
    texts: tuple[str, ...]
    json: tuple[str, ...] = ()
    is_dropped: bool = False  # in place of being changed, since its text is part of its primary key


_NO_TEXT = ("origin", "author", "pinned_by", "state", "replaced_by", "capsule_id", "agent", "fingerprint")
_TEXTS_OF_A_MEMORY = tuple(
    name for name, kind in MemoryRow.__annotations__.items() if kind in (str, str | None) and name not in _NO_TEXT
)
_PLACES = (
    _Place("message", "messages", ("id",), ("text", "speaker", "quotable")),
    _Place("note", "notes", ("id",), ("text", "why")),
    _Place("action", "actions", ("key",), ("key", "detail")),
    _Place("action_event", "action_events", ("id",), ("key", "detail")),
    _Place("memory", "memories", ("id",), _TEXTS_OF_A_MEMORY, ("context",)),
    _Place("tag", "tags", ("memory_id", "tag"), ("tag",), is_dropped=True),
    _Place("transcript", "transcripts", ("id",), ("title",), ("progress",)),
    _Place("handoff", "digests", ("agent", "session"), (), ("summary",)),
    _Place("session", "sessions", ("agent", "session"), ("branch", "earlier_branches", "head", "folder", "worktree")),
    _Place("reading", "readings", ("agent", "section"), (), ("reading",)),
    _Place("incident", "incidents", ("agent", "location", "lost"), ("lost", "fact", "place"), is_dropped=True),
    _Place("agent", "agents", ("agent",), ("failure", "runner_command")),
    _Place("loop", "loops", ("id",), ("failure", "errors")),
    _Place("alert", "alerts", ("channel", "problem"), ("text",)),
    _Place("setting", "settings", ("name", "agent"), (), ("value",)),
)


def stores_of(context: Context) -> Iterator[Context]:
    """The one in use, those that it has taken the place of, and those of its audiences."""
    paths = context.paths
    yield context
    in_worktrees = (folder / STATE_FOLDER / STORE_FILE for folder in in_linked_worktrees(paths.project))
    for path in dict.fromkeys((paths.store, *paths.state.glob(f"set-aside/*/{STORE_FILE}"), *in_worktrees)):
        if path.is_file() and str(path) != context.db.place:
            with closing(SQLite(path)) as db:
                yield context._replace(db=db, paths=paths._replace(safe=None))
    for config in paths.state.glob(f"{AUDIENCES}/*/{CONFIG_FILE}"):
        with closing(Opener(paths.of_audience(config.parent.name), None, 30)) as opener:
            yield opener.last_valid_context()


def readers_of(everywhere: Context) -> Iterator[Opener]:
    """The workspaces that may have been given the memories for all projects."""
    homes = (paths.home for paths in all_workspaces() if paths.main != everywhere.paths.main)
    for home in dict.fromkeys((*homes, *map(Path, GIVEN_TO.get(everywhere.db)))):
        with suppress(NoWorkspace), closing(Opener(named_paths(home)._replace(is_apart=True), None, 30)) as opener:
            yield opener


def clean_tables(context: Context, clean: Clean) -> Counter[str]:
    """Counts the changed records by kind."""
    db, changed = context.db, Counter[str]()
    for place in _PLACES:
        columns = list(dict.fromkeys((*place.key, *place.texts, *place.json)))
        for row in (row for page in tables.pages(db, place.table, columns, place.key) for row in page):
            if _changes(place, row, clean):
                with db.writing():
                    _rewrite(context, place, {name: row[name] for name in place.key}, clean)
                changed[place.kind] += 1
    return changed


def clear_derived(context: Context, clean: Clean) -> None:
    """What a wake makes anew is deleted. Logs, and text that someone wrote into a generated file, are cleaned."""
    paths = context.paths
    wakes.clear(context.db)
    own = [paths.state, *paths.state.glob("agents/*")]
    for folder in {paths.home, paths.main, *in_linked_worktrees(paths.project), *own}:
        for file in (folder / CAPSULE_FILE, folder / HANDOFF_FILE):
            keep_if_foreign(file)
            remove(file)
            for copy in folder.glob(f"{file.name}.*.bak"):
                _clean_file(copy, clean)
    for folder in own:
        remove(folder / LAST_KNOWN)
    _clean_file(paths.state / faults.LOG, clean)
    context.scrub()


def _clean_file(file: Path, clean: Clean) -> None:
    text = file.read_text("utf-8", errors="replace") if file.is_file() else ""
    if (cleaned := clean(text)) != text:
        file.write_text(cleaned, "utf-8")


def _changes(place: _Place, row: Columns, clean: Clean) -> Columns:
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
        tables.update(db, place.table, changes, where)
        if place.table == "messages":
            _index_message_again(context, where["id"])
        elif place.table == "memories":
            [memory] = memories.with_ids(db, [where["id"]])
            reword(context, memory, memory.essence)


def _index_message_again(context: Context, message_id: int) -> None:
    db = context.db
    if passage := passages.first_of(db, message_id):
        assert passage.agent
        passages.remove(db, "message_id = ? AND memory_id IS NULL", message_id)
        backlog.take(db, passage.agent, backlog.Step.DISTIL, [message_id])
        backlog.add(db, passage.agent, backlog.Step.INDEX, [message_id])
