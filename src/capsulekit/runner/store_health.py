"""The store's part of `capsule doctor`."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import psutil

from capsulekit.ledger.gaps import explained, gaps
from capsulekit.runner.diagnosis import Diagnosis
from capsulekit.store import snapshots
from capsulekit.store.context import Context
from capsulekit.store.migrations import born
from capsulekit.store.sqlite import OLDEST_VERSION, SQLite
from capsulekit.system.clock import ago

_OVER_A_NETWORK = (
    "nfs",
    "cifs",
    "smb",
    "afp",
    "afs",
    "9p",
    "ceph",
    "lustre",
    "gluster",
    "dav",
    "sshfs",
    "rclone",
    "s3fs",
)


def diagnose_store(context: Context) -> Iterator[Diagnosis]:
    db = context.db
    if isinstance(db, SQLite):
        yield _library()
        if kind := network_file_system(context.paths.state):
            state = (
                f"WARNING: {context.paths.state} is on a network file system ({kind}), where SQLite's locks can fail"
            )
            yield Diagnosis("folder", True, state, "Move the project to a local disk, or use PostgreSQL.")
    with db.writing():
        pass
    if damage := db.damage():
        fix = f"Move it aside, then run `{context.command('restore')}` or `capsule import` your last export."
        yield Diagnosis("store", False, damage, fix)
    else:
        yield Diagnosis("store", True, f"{db.place} is sound and writable")
    for gap in gaps(context):
        yield Diagnosis("store", False, gap.cause.value.capitalize(), explained(context, gap))
    if isinstance(db, SQLite):
        yield _copies(context)


def network_file_system(folder: Path) -> str | None:
    mounts = [mount for mount in psutil.disk_partitions(all=True) if folder.resolve().is_relative_to(mount.mountpoint)]
    kind = max(reversed(mounts), key=lambda mount: len(mount.mountpoint)).fstype if mounts else ""
    return kind if any(name in kind for name in _OVER_A_NETWORK) else None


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
