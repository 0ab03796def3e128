"""Which files and folders hold state, and each as a store."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from capsulekit.errors import SourceError
from capsulekit.shadow.user_stores import Store, last_change
from capsulekit.sources import tables
from capsulekit.sources.folder import files_by_age
from capsulekit.sources.obligations import CLOSED_WORDS, Obligation, has_word
from capsulekit.system.clock import DAY
from capsulekit.text.redact import redact

SUFFIXES = (*tables.SUFFIXES, ".log")
_QUEUE = (
    r"(?:in|out)_?box|queued?|pending|spool|to_?do|to_\w+|incoming|outgoing|un\w+ed|unsent|waiting|awaiting|new"
    r"|drafts?|retry|backlog"
)
_AFTER_A_QUEUE = rf"{CLOSED_WORDS}|archived?|cur"
_NOT_STATE = re.compile(
    r"/(?:readme|licen[cs]e|changelog|contributing|code_of_conduct|security|requirements|robots|package|composer|tsconfig"
    r"|jsconfig|docker-compose|compose|mkdocs|openapi|manifest|pull_request_template|\.)[^/]*$|lock\.\w+$|/\.(?:github|claude|codex|gemini)/"
)
_LIKE_STATE = re.compile(
    r"state|status|todo|task|queue|pending|inbox|outbox|request|ticket|order|handoff|progress|notes|data"
)
_CODE = (".py", ".js", ".ts", ".tsx", ".go", ".rs", ".java", ".rb", ".c", ".h", ".html", ".css", ".php")


def promise(path: str, age: float, neighbours: int) -> float:
    """How likely the file is to hold live state, from its name, age and company alone. Zero rules it out."""
    lowered = path.lower()
    if _NOT_STATE.search(lowered) and not _LIKE_STATE.search(lowered.rpartition("/")[2]):
        return 0
    return (1 + 2 * bool(_LIKE_STATE.search(lowered))) * (1 + (age < 14 * DAY)) / (lowered.count("/") + neighbours / 10)


def file_store(place: str, path: Path) -> Store:
    changed_at, is_log = path.stat().st_mtime, path.suffix.lower() not in tables.SUFFIXES
    is_prose = path.suffix.lower() in (".md", ".markdown", ".txt")
    table = tables.Table([], []) if is_log else tables.table_in(path)
    obligation = table.obligation()
    if is_log or (is_prose and not obligation):
        section: dict[str, str | int] = {"title": f"Latest in {path.name}"[:200], "source": "file", "path": place}
        return Store(redact(place), "text", place, path, changed_at, section=section)
    rows = table.rows if len(table.rows) <= 400 else table.rows[:100] + table.rows[-300:]
    store = Store(
        location=redact(place),
        kind="records",
        place=place,
        path=path,
        changed_at=last_change(table.columns, rows, changed_at),
        columns=table.columns,
        rows=rows,
        obligation=obligation,
    )
    store.open_count = sum(map(store.is_open, table.rows))
    store.is_prose = is_prose and not _is_a_list(path, len(table.rows))
    title = f"{path.name}: open and latest closed" if obligation else f"Latest in {path.name}"
    store.section = {"title": title[:200], "source": "records", "path": place}
    return store


def _is_a_list(path: Path, entries: int) -> bool:
    """A plan, a guide or an essay may have tick boxes too, among much else."""
    lines = [line for line in path.read_text("utf-8-sig").splitlines() if line.strip() and line[0] != "#"]
    is_named_so = has_word(path.stem, r"state|status|to_?do|task|queue|pending|inbox|outbox|handoff|backlog|follow_?up")
    return is_named_so or entries >= 0.6 * len(lines)


def is_queue(folder: Path, files: Sequence[str], folders: Collection[Path]) -> bool:
    if any(file.endswith(_CODE) for file in files) or has_word(folder.name, _AFTER_A_QUEUE):
        return False
    if has_word(folder.name, _QUEUE):
        return len(files) > 1 or not files[0].endswith((".db", ".sqlite", ".jsonl", ".csv"))
    is_alike = len({Path(file).suffix for file in files}) == 1
    return is_alike and (
        files[0].endswith(".eml")
        or (has_word(folder.name, "job|task|request|ticket|order|mail") and len(files) > 1)
        or any(folder / name in folders for name in ("done", "processed", "sent"))
    )


def queue(place: str, folder: Path) -> Store:
    """Every file in it waits; those in a folder such as "done" beside or inside it are closed."""
    near = sorted(each for parent in (folder, folder.parent) for each in parent.iterdir() if each.is_dir())
    done = next((each for each in near if re.fullmatch(_AFTER_A_QUEUE, each.name.lower())), None)
    waiting, left = files_by_age(folder), files_by_age(done)[-100:] if done else []
    if not waiting and not left:
        raise SourceError("it holds only hidden files")
    rows = [(name, "done") for _, name in left] + [(name, "open") for _, name in waiting[:300]]
    confidence = 0.95 if done or has_word(folder.name, _QUEUE) else 0.6
    section: dict[str, str | int] = {"title": f"Waiting in {place}"[:200], "source": "folder", "path": place}
    if done:
        section["done"] = str((Path(place) if done.parent == folder else Path(place).parent) / done.name)
    changed_at, obligation = max(waiting + left)[0], Obligation(1, frozenset({"open"}), False, confidence)
    return Store(
        location=redact(place),
        kind="queue",
        place=place,
        path=folder,
        changed_at=changed_at,
        columns=("file", "status"),
        rows=rows,
        obligation=obligation,
        open_count=len(waiting),
        section=section,
    )


def folders_of(store: Store, home: Path) -> list[Path]:
    return [(home / str(store.section[key])).resolve() for key in ("path", "done") if key in store.section]
