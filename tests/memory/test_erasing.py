import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import Session, Site, chat, exchange, on_both_stores, sqlite_only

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


def holders(folder, word):
    files = (file for root in (folder, Path.home(), Path(os.environ["XDG_STATE_HOME"])) for file in root.rglob("*"))
    return [file for file in files if file.is_file() and word in file.read_bytes().lower()]


def test_a_session_is_forgotten_by_the_short_id_that_a_handoff_prints(site, terminal):
    window = terminal()
    window.turn("I owe Wrenfield money.", "Repay it in May.")
    (session,) = site.workspace.sessions().sessions
    assert site.workspace.forget(session.session[:13]).transcripts == [session.session]


def test_one_turn_is_erased_and_the_history_that_still_holds_it_does_not_bring_it_back(site):
    talk, history = site.workspace.conversation("monday"), exchange("Plan my week.", "Tuesday is free.")
    history += exchange("I owe Wrenfield money.", "Repay it in May.\nRemember (fact): The user owes Wrenfield.")
    ref = talk.add(history).ref
    site.workspace.consolidate()
    site.wake()
    assert site.workspace.forget(ref).messages == 2
    talk.add([*history, *exchange("Book the dentist.", "Booked.")])
    assert site.said("user") == ["Plan my week.", "Book the dentist."]
    assert b"wrenfield" not in everywhere(site)
    assert ("Tuesday is free." in site.wake(), "dentist" in site.wake()) == (True, True)


def test_a_forgotten_memory_leaves_handoffs_and_its_distilled_twin_and_can_be_taught_anew(site):
    typed, line = (
        "We decided to move to Wrenfield. The van is blue.",
        "Remember (decision): The family moves to Wrenfield.",
    )
    [memory] = site.workspace.conversation("monday").add(exchange(typed, line)).memories
    site.workspace.consolidate()
    site.workspace.forget(memory.capsule_id)
    site.workspace.consolidate()
    talk = site.workspace.conversation("tuesday")
    given = talk.start().text + talk.hint("When do we move to Wrenfield?").text
    assert ("Wrenfield" in given, "The van is blue." in given) == (False, True)
    assert site.cited("monday#line_1").text == typed
    assert talk.add(exchange("Hello.", line)).memories == []
    assert len(talk.add(exchange("We do move to Wrenfield.", line)).memories) == 1


@sqlite_only
@pytest.mark.parametrize("verb", ["forget", "redact"])
def test_erasing_what_all_projects_were_given_reaches_each_of_them(site, tmp_path, verb):
    other = Site(tmp_path / "other")
    memory = site.workspace.remember("My doctor is Wrenfield", everywhere=True, pin=True)
    other.workspace.handoff()
    other.workspace.note("next", "Call the yard")
    assert "Wrenfield" in other.wake()
    other.workspace.handoff()
    getattr(site.workspace, verb)(memory.capsule_id if verb == "forget" else "Wrenfield")
    assert holders(tmp_path, b"wrenfield") == []


@sqlite_only
def test_erasing_reaches_a_store_that_was_set_aside_and_text_written_into_a_generated_file(site):
    memory = site.workspace.remember("My doctor is Wrenfield", pin=True)
    site.wake()
    site.workspace.close()
    site.write(".capsule/set-aside/old/store.db", (site.home / ".capsule/store.db").read_bytes())
    site.write(".capsule.md", (site.home / ".capsule.md").read_text() + "Buy milk\n")
    site.workspace.forget(memory.capsule_id)
    assert (holders(site.home, b"wrenfield"), len(holders(site.home, b"buy milk"))) == ([], 1)


def test_forgetting_reaches_a_project_that_had_the_memory_only_as_a_hint(tmp_path):
    one, other = Site(tmp_path / "one"), Site(tmp_path / "other")
    other.configure(recall={"model": "none"})
    memory = one.workspace.remember("The key for deploy_tool is under the plum tree", everywhere=True)
    other.workspace.hint("Where is the key for deploy_tool?", "s")
    assert "plum tree" in other.workspace.given("s")[0].text
    one.workspace.forget(memory.capsule_id)
    assert b"plum tree" not in other.stored_bytes()


def test_private_text_stays_out_of_notes_memories_and_keys(site):
    hidden = f"<private>{LEAK}</private>"
    site.workspace.note("next", f"Call {hidden}", why=hidden)
    site.workspace.remember(f"The client is {hidden}.", key=hidden)
    assert [site.workspace.once(f"call:{hidden}", lambda: "").ran for _ in range(2)] == [True, False]
    assert "is not closed" in site.run("note", "next", "Why is <private> logged?", status=2).stderr
    assert ("Call [private]" in site.wake(), b"zanzibar" in everywhere(site)) == (True, False)


def test_a_forgotten_fact_is_quoted_neither_beside_a_rule_nor_from_a_later_session(site):
    lines = "Remember (fact): The user sees a cardiologist in Leeds.\nRemember (rule): Keep Mondays free."
    typed = "I see a cardiologist in Leeds, so keep my Mondays free."
    fact, rule = site.workspace.conversation("one").add(exchange(typed, lines)).memories
    site.workspace.conversation("two").add(exchange("Plans?", "You see your cardiologist in Leeds. Then rest."))
    assert "cardiologist" in rule.users_words
    site.workspace.forget(fact.capsule_id)
    given = site.wake() + site.workspace.hint("When is the cardiologist in Leeds?").text
    assert ("Mondays free" in given, "Then rest" in given, "cardiologist" in given) == (True, True, False)


def test_a_forgotten_turn_comes_back_neither_as_a_title_nor_by_its_own_ending(site, tmp_path):
    session = Session(tmp_path).user("Tidy the shed.").agent("Done.").user(f"I owe {LEAK} money.")
    session.add("ai-title", "", aiTitle=f"Debt to {LEAK}")
    site.workspace.handoff(session.path)
    site.workspace.forget(f"{session.id}#line_3")
    session.agent(f"Repay {LEAK} in May.").user("Book the dentist.").add("ai-title", "", aiTitle=f"Debt to {LEAK}")
    assert "Book the dentist." in site.workspace.handoff(session.path).text
    assert b"zanzibar" not in everywhere(site)


@sqlite_only
def test_that_the_only_session_was_forgotten_outlasts_the_store(site, tmp_path):
    session = Session(tmp_path).user(f"I owe {LEAK} money.")
    site.workspace.handoff(session.path)
    site.workspace.forget(session.id)
    shutil.rmtree(site.home / ".capsule")
    site.workspace.restore()
    assert site.workspace.ingest(session.path, embed=False).messages == 0


def test_erasing_reaches_the_draft_that_a_killed_writer_has_left(site):
    memory = site.workspace.remember(f"The vault takes {LEAK}")
    kill = f"""
import os, pathlib, capsulekit
pathlib.Path.replace = lambda draft, path: os._exit(9) if "{LEAK}" in draft.read_text() else os.replace(draft, path)
capsulekit.open().wake()
"""
    assert subprocess.run([sys.executable, "-c", kill], cwd=site.home).returncode == 9
    assert any(LEAK in draft.read_text() for draft in site.home.rglob("*.tmp"))
    site.workspace.forget(memory.capsule_id)
    assert not any(LEAK in draft.read_text() for draft in site.home.rglob("*.tmp"))
