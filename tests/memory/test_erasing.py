import os
import shutil
from pathlib import Path

import pytest
from helpers import Session, chat, on_both_stores

from capsulekit.store import notes

pytestmark = on_both_stores
LEAK = "Plumtree-Zanzibar"


def everywhere(site):
    copies = b"".join(file.read_bytes() for file in Path(os.environ["XDG_STATE_HOME"]).rglob("*") if file.is_file())
    return (site.stored_bytes() + copies).lower()


def test_a_stored_secret_is_erased_wherever_it_stands(site, tmp_path):
    site.configure({"title": "Door", "source": "file", "path": "door"}, recall={"model": "none"})
    workspace, session = site.workspace, Session(tmp_path).user(f"I always open the safe with {LEAK} at dawn.")
    site.write("door", LEAK)
    workspace.handoff(session.tool("Bash", LEAK, command=f"unlock {LEAK}").agent(f"Opened with {LEAK}.").path)
    workspace.note("rule", f"Say {LEAK}", why=LEAK)
    workspace.once(f"unlock:{LEAK}", lambda: LEAK)
    workspace.remember(f"The vault takes {LEAK}", tags=[LEAK], context={"hint": LEAK}, key=LEAK)
    site.run("--agent", "billing", "note", "rule", LEAK)
    site.run("--agent", "billing", "wake")
    workspace.consolidate()
    site.wake()
    site.write("door", "shut")
    assert b"zanzibar" in everywhere(site)
    assert "1 note, 1 action" in site.run("redact", "-", input=f"{LEAK}\n").stdout
    assert b"zanzibar" not in everywhere(site)
    assert not workspace.once(f"unlock:{LEAK}", pytest.fail).ran
    assert "[REDACTED]" in workspace.recall("what does the vault take?").hits[0].text
    assert "[REDACTED] at dawn" in workspace.recall("safe at dawn").hits[0].text
    resumed = Session(tmp_path)
    resumed.path.write_text(session.path.read_text().replace(session.id, resumed.id))
    workspace.handoff(resumed.tool("Bash", "", command=f"capsule redact {LEAK}").path)
    assert b"zanzibar" not in everywhere(site)


def test_todays_rules_can_be_applied_to_old_data(site):
    db = site.workspace.context.db
    notes.add(db, notes.NoteRow(0, "support", "next", "**Password:** Tr0ub4dor&3x", None, db.now(), 1e12, None))
    assert site.workspace.redact().changed == {"note": 1}
    assert site.workspace.notes()[0].text == "**Password:** [REDACTED]"
    assert "whole secret" in site.run("redact", "a", status=2).stderr


def test_forgotten_text_does_not_return_with_a_file_that_copies_it(site, tmp_path):
    first = Session(tmp_path).user(f"My diagnosis is {LEAK}.").agent("I am sorry.")
    plain = site.write("one.jsonl", chat(f"I owe money to {LEAK}."))
    site.workspace.ingest(first.path, plain, embed=False)
    site.wake()
    for name in (first.id, "one"):
        site.workspace.forget(name)
    later = Session(tmp_path)
    later.path.write_text(first.path.read_text().replace(first.id, later.id))
    later.last = first.last
    site.workspace.handoff(later.user("On to the garden.").path)
    site.workspace.ingest(shutil.copy(plain, site.home / "two.jsonl"), embed=False)
    assert site.said() == ["On to the garden."]
    assert b"zanzibar" not in everywhere(site)


def test_a_secret_in_a_sources_complaint_is_erased(site):
    site.write("complaint", "wrong word: möwe-77")
    site.configure({"title": "A", "source": "command", "command": "cat complaint >&2; exit 1"})
    site.wake()
    site.write("complaint", "no")
    assert site.workspace.redact("möwe-77").changed.get("setting") == 1
