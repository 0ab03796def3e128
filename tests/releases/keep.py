"""Keeps a store written by this release, from the support example, for every later release to open."""

import os
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from importlib.metadata import version
from pathlib import Path
from unittest import mock

import capsulekit

HERE = Path(__file__).resolve().parent
EXAMPLES = HERE.parents[1] / "examples"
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
        workspace.wake()
        workspace.shadow()
        workspace.trace("ticket 4470 was already answered", fix=True)
        workspace.consolidate()
        return "".join(workspace.export())


if __name__ == "__main__":
    kept = HERE / version("capsulekit")
    kept.mkdir()
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch("os.uname", return_value=os.uname_result(("Linux", "shop", "", "", os.uname().machine))),
    ):
        (kept / "export.jsonl").write_text(fill(Path(folder)))
        shutil.copy(Path(folder, "capsule.toml"), kept)
        with closing(sqlite3.connect(Path(folder, ".capsule/store.db"))) as store:
            store.execute("VACUUM INTO ?", [str(kept / "store.db")])
