"""Whole-process `capsule wake` with git, one SQL query and three ports; then again with 100,000 old notes."""

import socket
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

from harness import CAPSULE, against_baseline, elapsed, peak_megabytes

import capsulekit
from capsulekit.memory.notes import KINDS
from capsulekit.store import notes

TICKETS = """
[[section]]
title = "Tickets"
source = "sql"
database = "shop.db"
query = "SELECT * FROM tickets"
"""


def build(home: Path, port: int) -> capsulekit.Workspace:
    git = ["git", "-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.com"]
    subprocess.run([*git, "init", "--quiet"], cwd=home, check=True)
    for number in range(10):
        subprocess.run([*git, "commit", "--quiet", "--allow-empty", f"--message=Change {number}"], cwd=home, check=True)
    with closing(sqlite3.connect(home / "shop.db")) as shop, shop:
        shop.execute("CREATE TABLE tickets (id, subject)")
        shop.executemany("INSERT INTO tickets VALUES (?, 'Where is my parcel?')", [(n,) for n in range(100)])
    workspace = capsulekit.init(home)
    ports = "".join(f'[[section]]\ntitle = "Service {n}"\nsource = "port"\nport = {port}\n' for n in range(3))
    with (home / "capsule.toml").open("a") as config:
        config.write(TICKETS + ports)
    for kind in KINDS:
        workspace.note(kind, f"A current {kind} note", why="a reason")
    return workspace


def report(label: str, workspace: capsulekit.Workspace) -> None:
    workspace.close()
    command = (CAPSULE, "wake")
    timing = against_baseline(lambda: elapsed(command, workspace.home))
    print(f"{label}: {timing}, {peak_megabytes(command, workspace.home):.0f} MB")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0), backlog=1024) as service:
        workspace = build(Path(folder), service.getsockname()[1])
        report("wake", workspace)
        db = workspace.context.db
        with db.writing():
            for number in range(100_000):
                kind, text = KINDS[number % len(KINDS)], f"Old note {number}"
                notes.add(db, notes.NoteRow(0, workspace.agent, kind, text, None, number, number + 1))
        report("wake with 100,000 old notes", workspace)


if __name__ == "__main__":
    main()
