"""Keeps what this release offers and writes, for every later release to be tested against.

Write its `every_key.toml` by hand afterwards.
"""

import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from importlib.metadata import version
from pathlib import Path
from unittest import mock

from surface import surface

import capsulekit

HERE = Path(__file__).resolve().parent
EXAMPLES = HERE.parents[1] / "examples"
CLIENTS = ("claude-code", "codex", "gemini", "opencode", "pi")
sys.path.append(str(EXAMPLES / "support"))


def fill(home):
    import demo

    demo.build_shop(home, 1144)
    demo.work_one_loop(home)
    with capsulekit.open(home) as workspace:
        log = shutil.copy(EXAMPLES / "ships_log/stormy_night.md", home)
        workspace.handoff(log)
        workspace.ingest(log)
        workspace.remember("The mail bridge is on port 1143", key="bridge", tags=["mail"])
        workspace.remember("The mail bridge is on port 1144", key="bridge", shared=True)
        workspace.remember("Replace the port jackline", quote="jackline chafed through")
        workspace.forget(workspace.remember("A mistake").capsule_id)
        workspace.note("rule", "Never mail the owner at night")
        workspace.claim("refund:88", lease="1ms")
        workspace.remember("The owner is called Wanda", pin=True)
        workspace.note("next", "Renew the lease", on="2099-01-01")
        talk = workspace.conversation("monday")
        talk.start()
        for said in ("Run the linter before a push.", "Do not run the linter before a push."):
            reply = f"Remember (rule, when git push): {said}"
            talk.add([{"role": "user", "content": said}, {"role": "assistant", "content": reply}])
        workspace.conversation("tuesday").hint("Who is Wanda, the owner?")
        subprocess.run([sys.executable, "-m", "capsulekit", "run", "--loops=1", "--", "true"], cwd=home, check=True)
        workspace.wake()
        workspace.shadow()
        workspace.trace("ticket 4470 was already answered", fix=True)
        workspace.consolidate()
        return "".join(workspace.export())


def keep_store(kept, home):
    with mock.patch("os.uname", return_value=os.uname_result(("Linux", "shop", "", "", os.uname().machine))):
        (kept / "export.jsonl").write_text(fill(home))
    shutil.copy(home / "capsule.toml", kept)
    copy_store(home, kept / "store.db")


def transcripts(folder):
    """Writes one transcript for each reader into the folder."""
    recorded = HERE.parent / "data"
    for pattern in (
        "claude-code/interactive/8d38*",
        "codex/headless/*-01a2ae31-81f4*",
        "gemini-cli/interactive/*58a8*",
    ):
        shutil.copy(next(recorded.glob(pattern)), folder)
    shutil.copy(EXAMPLES / "ships_log/stormy_night.md", folder)
    said = ("Which paint is on the hull?", "Two coats of epoxy.", "And the deck?", "Non-slip grey.")
    lines = (f'{{"role": "{("user", "assistant")[n % 2]}", "content": "{text}"}}\n' for n, text in enumerate(said))
    (folder / "chat.jsonl").write_text("".join(lines))
    return sorted(folder.iterdir())


def keep_part_read(kept, home):
    """A store that has read part of each transcript, and made its handoff."""
    (home / "logs").mkdir()
    with capsulekit.init(home) as workspace:
        for path in transcripts(home / "logs"):
            lines = path.read_bytes().splitlines(keepends=True)
            path.write_bytes(b"".join(lines[: len(lines) * 2 // 3]))
            workspace.handoff(path)
    copy_store(home, kept / "part_read.db")


def keep_connected(kept, home):
    """The project settings that `connect` writes."""
    (home / "capsule.toml").write_text('[[guard]]\ntool = "mcp__mail__send"\nkey = "reply:{in_reply_to}"\n')
    with tempfile.TemporaryDirectory() as user:
        for client in CLIENTS:
            command = [sys.executable, "-m", "capsulekit", "connect", client]
            environment = {"PATH": os.defpath, "HOME": user, "HF_HUB_OFFLINE": "1"}
            subprocess.run(command, cwd=home, env=environment, check=True, capture_output=True)
    shutil.copytree(home, kept / "connected", ignore=shutil.ignore_patterns(".capsule"))


def copy_store(home, target):
    with closing(sqlite3.connect(home / ".capsule/store.db")) as store:
        store.execute("VACUUM INTO ?", [str(target)])


if __name__ == "__main__":
    kept = HERE / version("capsulekit")
    kept.mkdir()
    (kept / "surface.txt").write_text("\n".join(surface()) + "\n")
    for keep in (keep_store, keep_part_read, keep_connected):
        with tempfile.TemporaryDirectory() as folder:
            keep(kept, Path(folder).resolve())
