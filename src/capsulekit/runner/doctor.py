"""`capsule doctor`: is each part in working order, and if not, what to do."""

import os
import re
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import psutil

from capsulekit.config.context import Context
from capsulekit.errors import CapsuleError
from capsulekit.index import model_files
from capsulekit.index.nearest import bring_up_to_date
from capsulekit.ledger.gaps import explained, gap_in
from capsulekit.runner.status import status
from capsulekit.store import backlog, passages, snapshots, vectors
from capsulekit.store.backlog import Step
from capsulekit.store.migrations import born
from capsulekit.store.sqlite import OLDEST_VERSION, SQLite
from capsulekit.system import faults
from capsulekit.system.clock import ago
from capsulekit.text import embedder
from capsulekit.text.lines import count, one_line

_OVER_A_NETWORK = "nfs|cifs|smb|afp|afs|9p|ceph|lustre|gluster|dav|sshfs|rclone|s3fs"


@dataclass(frozen=True)
class Diagnosis:
    part: str
    ok: bool
    state: str
    fix: str = ""


def examine(context: Context, hooks: Iterable[Diagnosis]) -> list[Diagnosis]:
    """`hooks` is what the clients say of themselves."""
    checks = {
        "store": _store(context),
        "index": _index(context),
        "model": _model(context),
        "hooks": hooks,
        "faults": _faults(context),
        "agents": _agents(context),
    }
    found: list[Diagnosis] = []
    for part, diagnoses in checks.items():
        try:
            found.extend(diagnoses)
        except CapsuleError as error:
            found.append(Diagnosis(part, False, one_line(str(error), 500)))
    return found


def _index(context: Context) -> Iterator[Diagnosis]:
    db = context.db
    waiting = sum(backlog.count(db, context.agent, step) for step in Step)
    if context.config.recall.model != "none":
        waiting += passages.count_not_embedded(db)
    fix = f"`{context.command('consolidate')}` finishes that now." if waiting else ""
    yield Diagnosis("index", True, f"{count(passages.count(db), 'passage')}; {waiting:,} waiting for a step", fix)


def _model(context: Context) -> Iterator[Diagnosis]:
    name = context.config.recall.model
    if name.lower() == "none":
        yield Diagnosis("model", True, "none is configured, so recall works on words alone")
    elif (files := model_files.present(context)) is None:
        fix = f"`{context.command('consolidate')}` downloads it."
        yield Diagnosis("model", True, f"{name} is not downloaded yet", fix)
    else:
        model = embedder.load(files)
        if vectors.model(context.db) == model.identity:
            bring_up_to_date(context, model)
        yield Diagnosis("model", True, f"{name} works, with {model.dimensions} dimensions")


def _faults(context: Context) -> Iterator[Diagnosis]:
    recent = faults.of_the_last_day(context.paths.state)
    state = f"{count(len(recent), 'fault')} in the last day"
    if recent:
        fix = f"All are in {context.paths.state / faults.LOG}; delete it once they are dealt with."
        yield Diagnosis("faults", False, f"{state}; the latest: {recent[-1]}", fix)
    else:
        yield Diagnosis("faults", True, state)


def _agents(context: Context) -> Iterator[Diagnosis]:
    for problem in status(context, context.config.agent.names).problems:
        if problem.agent:  # the others have their lines above
            yield Diagnosis("agents", False, problem.text)


def _store(context: Context) -> Iterator[Diagnosis]:
    db, folder = context.db, context.paths.state
    if isinstance(db, SQLite):
        yield _library()
        if kind := network_file_system(folder):
            state = f"WARNING: {folder} is on a network file system ({kind}), where SQLite's locks can fail"
            yield Diagnosis("folder", True, state, "Move the project to a local disk, or use PostgreSQL.")
    with db.writing():
        pass
    if damage := db.damage():
        fix = f"Move it aside, then run `{context.command('restore')}` or `capsule import` your last export."
        yield Diagnosis("store", False, damage, fix)
    else:
        yield Diagnosis("store", True, f"{db.place} is sound and writable")
    for gap in filter(None, [gap_in(context)]):
        yield Diagnosis("store", False, gap.cause.value.capitalize(), explained(context, gap))
    if isinstance(db, SQLite):
        yield _copies(context)


def network_file_system(folder: Path) -> str | None:
    mounts = [mount for mount in psutil.disk_partitions(all=True) if folder.resolve().is_relative_to(mount.mountpoint)]
    kind = max(reversed(mounts), key=lambda mount: len(mount.mountpoint)).fstype if mounts else ""
    return kind if re.search(_OVER_A_NETWORK, kind) else None


def _library() -> Diagnosis:
    version, needed = sqlite3.sqlite_version, ".".join(map(str, OLDEST_VERSION))
    fix = f"Use a Python whose SQLite is {needed} or later, and has FTS5."
    if sqlite3.sqlite_version_info < OLDEST_VERSION:
        return Diagnosis("sqlite", False, f"version {version} is too old", fix)
    with closing(sqlite3.connect(":memory:")) as probe:
        if not probe.execute("SELECT sqlite_compileoption_used('ENABLE_FTS5')").fetchone()[0]:
            return Diagnosis("sqlite", False, f"version {version} was built without FTS5", fix)
    return Diagnosis("sqlite", True, f"version {version} with FTS5; {needed} is needed")


def _copies(context: Context) -> Diagnosis:
    safe = context.paths.safe
    nearest = next(folder for folder in (safe, *safe.parents) if os.path.lexists(folder)) if safe else None
    if safe is None or nearest is None or not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        state = "none can be kept, so a deleted store would not be noticed"
        return Diagnosis("copies", True, state, "Set XDG_STATE_HOME to a folder that can be written.")
    if kept := snapshots.of_store(safe, born(context.db)):
        return Diagnosis("copies", True, f"in {safe}; the latest is from {ago(kept[0].stat().st_mtime, time.time())}")
    return Diagnosis("copies", True, "there is no snapshot yet", f"`{context.command('consolidate')}` takes one.")
